//go:build unix

package filesize

import (
	"math"
	"syscall"
)

// Limit returns the size in bytes up to which this process may write a file, or math.MaxInt64 if there is no
// limit.
func Limit() int64 {
	var l syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &l) != nil {
		return math.MaxInt64
	}
	return int64(min(l.Cur, math.MaxInt64))
}
