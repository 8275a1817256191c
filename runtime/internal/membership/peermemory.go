package membership

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// PeerMemory returns direct access to the members' buffers, or nil if not all are local.
func (g *Group) PeerMemory() transport.PeerMemory {
	if g.spread {
		return nil
	}
	return &peerMemory{group: g}
}

type peerMemory struct {
	group        *Group
	pinned       []*shm.Region
	lastExported *shm.Region
}

func (m *peerMemory) Export(buffer unsafe.Pointer, bytes int) transport.Handle {
	b, offset, ok := shm.Find(buffer, bytes)
	if !ok {
		return transport.Handle{}
	}
	m.pinned, m.lastExported = append(m.pinned, b.Region), b.Region
	if m.group.Lend(b) != nil {
		return transport.Handle{}
	}
	return transport.Handle{Block: b.ID, Offset: uint64(offset)}
}

func (m *peerMemory) Import(rank int, h transport.Handle, bytes int) (unsafe.Pointer, error) {
	r, err := m.group.borrow(rank, h.Block)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrNotImported, err.InCall(m.group.sig.Name()))
	}
	if r == nil {
		return nil, nil
	}
	m.pinned = append(m.pinned, r)
	if size := uint64(r.Size()); h.Offset >= size || uint64(bytes) > size-h.Offset {
		return nil, fault.New(errcode.Internal, "rank %d offered memory outside its block", rank).Blaming(rank)
	}
	return r.At(int(h.Offset)), nil
}

func (m *peerMemory) Release() {
	for _, r := range m.pinned {
		r.Release()
	}
	m.pinned, m.lastExported = m.pinned[:0], nil
}

func (m *peerMemory) SetWriting(on bool) { m.group.SetWriting(on) }
func (m *peerMemory) FailedPeer() int    { return m.group.Withdrawn() }

func (m *peerMemory) IsShared(buffer unsafe.Pointer, bytes int) bool {
	return m.lastExported.IsShared(buffer, bytes)
}

func (m *peerMemory) Revoke(buffer unsafe.Pointer, bytes int) {
	if m.group.AwaitWriters() || buffer == nil || m.lastExported.Unshare(buffer, bytes) == nil {
		return
	}
	for !m.group.AwaitWriters() {
		continue // Only waiting is safe now.
	}
}
