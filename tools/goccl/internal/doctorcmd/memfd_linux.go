package doctorcmd

import (
	"errors"

	"golang.org/x/sys/unix"
)

func checkMemfd() finding {
	fd, err := unix.MemfdCreate("goccl", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err == nil {
		_ = unix.Close(fd)
		return memfdCheck.ok("ranks can share memory")
	}
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
		return memfdCheck.problem(levelWarning, "allow memfd_create in the sandbox's seccomp profile",
			"memfd_create is forbidden (%v), so the ranks of a host use TCP, which is many times slower", err)
	}
	return memfdCheck.problem(levelError, "raise the limits on memory and descriptors", "memfd_create fails: %v", err)
}
