//go:build linux

// Package manual checks the README and the pages under docs: their links,
// the names that they use, and the programs that they show.
package manual
