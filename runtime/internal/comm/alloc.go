package comm

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Alloc returns zeroed memory that local peers can map, or nil for 0 bytes. size is that of an element.
// It is safe from any goroutine.
func (c *Comm) Alloc(count, size int) (unsafe.Pointer, error) {
	switch err := c.usable(); {
	case err != nil:
		return nil, err
	case count < 0:
		return nil, fault.New(errcode.InvalidArgument, "the count is %d, and must not be negative", count)
	case count > math.MaxInt/max(size, 1):
		return nil, fault.New(errcode.OutOfMemory, "%d elements do not fit in any address space", count)
	case count*size == 0:
		return nil, nil
	}
	c.observer.Log.Infof(logs.Alloc, "%d B of shared memory", count*size)
	return shm.Alloc(count * size)
}

// Free frees the memory that Alloc returned at p.
func Free(p unsafe.Pointer) error { return shm.Free(p) }

// sharedMemory implements recovery.SharedMemory.
type sharedMemory struct{}

func (sharedMemory) Alloc(bytes int) (unsafe.Pointer, error) { return shm.Alloc(bytes) }
func (sharedMemory) Free(p unsafe.Pointer) error             { return shm.Free(p) }

func (sharedMemory) Contains(p unsafe.Pointer, bytes int) bool {
	block, _, found := shm.Find(p, bytes)
	if found {
		block.Release()
	}
	return found
}
