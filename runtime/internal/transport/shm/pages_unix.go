//go:build unix && (!linux || portable)

package shm

import (
	"os"

	"golang.org/x/sys/unix"
)

// mapPages returns zeroed memory outside Go's heap, where a lack of it would be fatal.
func mapPages(size int) ([]byte, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return bytes, os.NewSyscallError("mmap", err)
}

func unmapPages(bytes []byte) { _ = unix.Munmap(bytes) }
