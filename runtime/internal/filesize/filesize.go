// Package filesize keeps files within the process's limit on their size, which ulimit -f sets.
// The kernel answers a write past that limit with SIGXFSZ. Go programs ignore the signal, but it kills a C program.
package filesize

import (
	"fmt"
	"syscall"
)

// Check returns an error that names the limit, unless a file may have so many bytes.
func Check(bytes int64) error {
	if most := limit(); uint64(bytes) > most {
		return fmt.Errorf("%w: %d bytes are over the limit of %d; raise ulimit -f", syscall.EFBIG, bytes, most)
	}
	return nil
}
