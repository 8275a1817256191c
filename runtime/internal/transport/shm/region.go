// Package shm moves data between ranks on one host through shared memory.
//
// In each communicator a rank owns a segment of its pool, which its local peers map.
// A segment holds the rank's status page, and says where the queues that it sends on are (layout.go). Those get their
// memory from the pool when they are first used (queue.go). The pool's blocks, and users' buffers from Alloc,
// are exported to the local peers over the control connection (export.go).
//
// Every shared word has one writer, named where the word is declared. Words
// are published with release stores and read with acquire loads.
package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Region is a mapping of nameless shared memory, which the kernel frees with
// its last user. It starts with one reference. Each holds one block: a user's buffer or part of a pool.
type Region struct {
	// id names the region to the peers that it is exported to. It is not 0 and is never reused in the process that made the region.
	id    uint64
	bytes []byte
	file  control.File // what to send to peers; nil if attached, or not Available
	refs  atomic.Int32
	// unshared lists the pages that this process has taken back from its peers. The lock of blocks guards it.
	unshared []pageRange
}

var lastID atomic.Uint64

// newRegion reserves size zeroed bytes up front and seals their length, so
// that no later access can fault.
func newRegion(size int) (*Region, error) {
	r, err := createRegion(size)
	if err != nil {
		return nil, fault.From(err).In("reserving %d bytes of shared memory", size)
	}
	r.id = lastID.Add(1)
	return r, nil
}

// Size is in bytes.
func (r *Region) Size() int { return len(r.bytes) }

// At is the address of a byte in the region.
func (r *Region) At(offset int) unsafe.Pointer { return unsafe.Pointer(&r.bytes[offset]) }

// Retain adds a reference. The caller must hold one, or a lock that keeps one alive.
func (r *Region) Retain() { r.refs.Add(1) }

// Release drops a reference, and unmaps the region with the last.
func (r *Region) Release() {
	if r.refs.Add(-1) == 0 {
		r.unmap()
	}
}
