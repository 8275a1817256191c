//go:build unix

package filesize

import (
	"math"
	"syscall"
)

func limit() uint64 {
	var l syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &l) != nil {
		return math.MaxUint64
	}
	return l.Cur
}
