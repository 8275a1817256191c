//go:build !linux

package benchcmd

func hostMemory() (total uint64, ok bool) { return 0, false }
