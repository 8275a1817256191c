//go:build !linux || !(amd64 || arm64) || purego

package probe

// Attached reports false, since this build has no probes.
func Attached() bool { return false }

func start(uintptr, *[32]byte, int, int) {}

func end(uintptr, *[32]byte, int, int, int) {}
