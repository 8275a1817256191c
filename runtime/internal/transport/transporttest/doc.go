// Package transporttest is for tests. It has an in-memory transport, and the suite that every transport must pass.
package transporttest
