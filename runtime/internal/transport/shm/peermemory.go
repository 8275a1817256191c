package shm

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Export implements transport.PeerMemory. Only memory from Alloc can be shared.
func (e *Endpoint) Export(buffer unsafe.Pointer, bytes int) transport.Handle {
	b, offset, ok := Find(buffer, bytes)
	if !ok {
		return transport.Handle{}
	}
	e.exports = append(e.exports, b)
	if e.export(b, userBuffer, e.config.Peers) != nil {
		return transport.Handle{} // The call can still copy.
	}
	return transport.Handle{Block: b.id, Offset: uint64(offset)}
}

// Import implements transport.PeerMemory.
func (e *Endpoint) Import(rank int, h transport.Handle, bytes int) (unsafe.Pointer, error) {
	region, err := e.findImport(rank, h, bytes)
	switch {
	case err != nil && err.Code == errcode.Internal:
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", transport.ErrNotImported, err)
	case region == nil:
		return nil, nil
	}
	e.imports = append(e.imports, region)
	return region.At(int(h.Offset)), nil
}

// Release implements transport.PeerMemory.
func (e *Endpoint) Release() {
	for _, r := range e.exports {
		r.Release()
	}
	for _, r := range e.imports {
		r.Release()
	}
	e.exports, e.imports = e.exports[:0], e.imports[:0]
}

// SetWriting implements transport.PeerMemory.
func (e *Endpoint) SetWriting(on bool) { e.own.Status().SetWriting(on) }

// FailedPeer implements transport.PeerMemory.
func (e *Endpoint) FailedPeer() int {
	for index, s := range e.segments {
		if s.Status().Failed() {
			return e.members[index]
		}
	}
	return -1
}

// exportOf returns the region that holds a buffer which the call in progress has exported, or nil.
func (e *Endpoint) exportOf(buffer unsafe.Pointer) *Region {
	for _, r := range e.exports {
		if uintptr(buffer)-uintptr(r.At(0)) < uintptr(r.Size()) {
			return r
		}
	}
	return nil
}

// IsShared implements transport.PeerMemory.
func (e *Endpoint) IsShared(buffer unsafe.Pointer, bytes int) bool {
	r := e.exportOf(buffer)
	blocks.Lock()
	defer blocks.Unlock()
	return r != nil && r.isShared(buffer, bytes)
}

// Revoke implements transport.PeerMemory. A peer that is stopped in the middle of a write
// would go on when it wakes, so the pages are then taken from it.
func (e *Endpoint) Revoke(buffer unsafe.Pointer, bytes int) {
	r := e.exportOf(buffer)
	if e.awaitWriters() || r == nil || r.unshare(buffer, bytes) == nil {
		return
	}
	for !e.awaitWriters() {
		continue // Only waiting is safe now.
	}
}

// awaitWriters gives the peers a moment to finish with this rank's buffers, and reports whether all have.
// Only a peer that is stopped needs longer.
func (e *Endpoint) awaitWriters() bool {
	finished := func() bool {
		e.transport.mu.Lock()
		defer e.transport.mu.Unlock()
		return !e.anyActivePeer(func(index int) bool { return e.segments[index].Status().Writing() })
	}
	stopwatch.Poll(tuning.PeerWriteTime.Duration(), finished)
	return finished()
}
