package ccl

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/internal/comm"
)

// Alloc returns n zeroed elements that ranks on this host can use without a
// copy. A large collective avoids the copy if dst and src lie in such memory on all
// ranks. The call is local and safe from any goroutine.
//
// The memory is outside Go's heap and holds a file descriptor, so allocate a
// few large buffers and slice them. It works with any communicator, and stays
// valid until Free, even after Close.
func Alloc[T Element](c *Comm, n int) ([]T, error) {
	p, err := c.unwrap().Alloc(n, dtype.Of[T]().Size())
	if err != nil {
		return nil, public(err, "alloc")
	}
	return unsafe.Slice((*T)(p), n), nil
}

// Free releases the memory that Alloc returned as buf. No slice of it may be used
// afterwards. A buffer with no capacity is ignored.
func Free[T Element](buf []T) error {
	if cap(buf) == 0 {
		return nil
	}
	return public(comm.Free(address(buf)), "free")
}
