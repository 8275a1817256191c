//go:build !unix

package filesize

import "math"

func limit() uint64 { return math.MaxUint64 }
