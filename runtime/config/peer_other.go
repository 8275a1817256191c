//go:build !linux

package config

// peerPID finds no process: only Linux tells who is at a socket's other end.
func peerPID(int) (pid int, ok bool) { return 0, false }
