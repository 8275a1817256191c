package comm

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Alloc returns zeroed memory that neighbours can map, or nil for a count of 0.
// It is safe from any goroutine.
func (c *Comm) Alloc(count, size int) (unsafe.Pointer, error) {
	switch err := c.usable(); {
	case err != nil:
		return nil, err
	case count < 0:
		return nil, fault.New(errcode.InvalidArgument, "the count is %d", count)
	case count > math.MaxInt/size:
		return nil, fault.New(errcode.OutOfMemory, "%d elements do not fit in any address space", count)
	case count == 0:
		return nil, nil
	}
	c.observer.Log.Infof(logs.Alloc, "%d B of shared memory", count*size)
	return shm.Alloc(count * size)
}

// Free ends the memory that Alloc returned at p.
func Free(p unsafe.Pointer) error { return shm.Free(p) }
