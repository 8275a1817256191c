//go:build !linux

package topo

func allowedCPUs() []int { return nil }
