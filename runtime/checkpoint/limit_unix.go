//go:build unix

package checkpoint

import "golang.org/x/sys/unix"

// fileSizeLimit returns the size beyond which this process cannot write a file, if there is one.
func fileSizeLimit() (bytes uint64, limited bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	return limit.Cur, err == nil && limit.Cur != unix.RLIM_INFINITY
}
