//go:build !windows

package fault

import (
	"errors"
	"syscall"
)

// Is is errors.Is for a POSIX error number, which Windows reports by numbers of its own.
func Is(err error, errno syscall.Errno) bool { return errors.Is(err, errno) }
