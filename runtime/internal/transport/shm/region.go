// Package shm moves data between ranks on one host through shared memory.
//
// In each communicator a rank owns a segment of its pool, which its local peers map.
// A segment holds the rank's status page and its inboxes (layout.go). The pool's blocks, and users' buffers from Alloc,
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
// its last user. It starts with one reference.
type Region struct {
	bytes []byte
	file  control.File // nil if attached, or not Available
	refs  atomic.Int32
	// unshared lists the pages that this process has taken back from its peers. The lock of blocks guards it.
	unshared []pageRange
}

// NewRegion reserves size zeroed bytes up front and seals their length, so
// that no later access can fault.
func NewRegion(size int) (*Region, error) {
	r, err := newRegion(size)
	if err != nil {
		return nil, fault.From(err).In("reserving %d bytes of shared memory", size)
	}
	return r, nil
}

// File is what to send to peers. Only a region's creator has it.
func (r *Region) File() control.File { return r.file }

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
