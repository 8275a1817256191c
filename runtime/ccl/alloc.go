package ccl

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/element"
)

// Alloc returns n zeroed elements in memory that the other ranks on this host can map. It is a
// local call, and is safe from any goroutine. T must hold no pointers.
//
// If all ranks share a host and pass such buffers, a collective of GOCCL_DIRECT_FROM bytes or
// more works directly on its peers' buffers, which saves a copy. That holds for AllReduce,
// AllGather, ReduceScatter, Broadcast and out-of-place AllToAll, but not for their V and
// Scaled forms, nor for a reduction by a [Func]. An all-reduce of floats still copies if the ranks are bound to
// several caches or NUMA nodes, so that its result has the same bits as with other memory.
//
// The memory is outside Go's heap and holds a file descriptor, so allocate a few large buffers
// and slice them. It works with any communicator, and stays valid until [Free], even after
// Close.
//
// If a call fails while a stopped peer is writing to the buffer, the call takes those pages
// out of shared memory, so that the peer cannot change them later. That delays the error by a
// second, and fails any other communicator's call on those pages. They keep their address, and
// later calls copy them.
func Alloc[T any](c *Comm, n int) ([]T, error) {
	if err := element.Of[T]().Unmovable; err != nil {
		return nil, public(err, "alloc")
	}
	p, err := c.unwrap().Alloc(n, sizeOf[T]())
	if err != nil {
		return nil, public(err, "alloc")
	}
	if sizeOf[T]() == 0 {
		return make([]T, n), nil
	}
	return unsafe.Slice((*T)(p), n), nil
}

// Free releases the memory that Alloc returned as buf. No slice of it may be used
// afterwards. A buffer with no capacity is ignored.
func Free[T any](buf []T) error {
	if cap(buf) == 0 || sizeOf[T]() == 0 {
		return nil
	}
	return public(comm.Free(address(buf)), "free")
}
