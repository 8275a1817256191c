// Package filesize keeps files within the process's limit on their size, which ulimit -f sets.
// The kernel answers a write past that limit with SIGXFSZ. Go programs ignore the signal, but it kills a C program.
package filesize

import (
	"fmt"
	"os"
	"syscall"
)

// Check returns an error that names the limit if a file of the given size would exceed it.
func Check(bytes int64) error {
	if limit := Limit(); bytes > limit {
		return fmt.Errorf("%w: %d bytes are over the limit of %d; raise ulimit -f", syscall.EFBIG, bytes, limit)
	}
	return nil
}

// Appender writes to the end of a file, and refuses a write that would exceed the limit.
type Appender struct{ File *os.File }

func (a Appender) Write(b []byte) (int, error) {
	info, err := a.File.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = Check(info.Size() + int64(len(b)))
	}
	if err != nil {
		return 0, err
	}
	return a.File.Write(b)
}
