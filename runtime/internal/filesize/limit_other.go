//go:build !unix

package filesize

import "math"

// Limit returns math.MaxInt64, since this system has no limit for a process.
func Limit() int64 { return math.MaxInt64 }
