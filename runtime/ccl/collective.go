package ccl

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/internal/comm"
)

// AllReduce combines all ranks' src element by element, and leaves the same
// bits in every rank's dst. The two have equal lengths, and are either one
// buffer or do not overlap.
//
// Integers wrap. 16- and 8-bit floats accumulate in float32 and round to
// nearest even.
func AllReduce[T Element](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	return public(c.unwrap().AllReduce(ctx, buffer(dst), buffer(src), dtype.Of[T](), op), "")
}

// Barrier returns once every rank has entered it.
func (c *Comm) Barrier(ctx context.Context) error { return public(c.unwrap().Barrier(ctx), "") }

func buffer[T Element](s []T) comm.Buffer {
	return comm.Buffer{Data: unsafe.Pointer(unsafe.SliceData(s)), Count: len(s)}
}
