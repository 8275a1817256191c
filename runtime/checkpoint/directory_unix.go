//go:build unix

package checkpoint

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lock returns the directory, locked until unlock or the end of the process.
func lock(root *os.Root) (*os.File, error) {
	self, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(self.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = self.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, inUse("flock", err)
		}
		return nil, os.NewSyscallError("flock", err)
	}
	return self, nil
}

func unlock(self *os.File) error {
	// A child between fork and exec shares the lock, so closing alone may not end it.
	_ = unix.Flock(int(self.Fd()), unix.LOCK_UN)
	return self.Close()
}

func syncDirectory(self *os.File) error { return self.Sync() }
