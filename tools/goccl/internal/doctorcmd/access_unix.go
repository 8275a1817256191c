//go:build unix

package doctorcmd

import "golang.org/x/sys/unix"

// descriptorLimit is the hard limit, to which Go raises the soft one.
func descriptorLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail
	return limit.Max
}

func mayWrite(file string) error { return unix.Access(file, unix.W_OK) }

func mayCreateIn(dir string) error { return unix.Access(dir+"/", unix.W_OK|unix.X_OK) }
