package shm

import (
	"errors"
	"maps"
	"net"
	"slices"
	"syscall"

	"github.com/goccl/goccl/runtime/internal/control"
)

// A rank exports a block by sending its descriptor to a local peer, which imports it by mapping it.
// The peer keeps the mapping until the owner deregisters the block.

// blockMessage exports or deregisters a block, or asks its owner to export it again.
type blockMessage struct {
	ID         uint64    `json:"id"`
	Deregister bool      `json:"deregister,omitempty"`
	Again      bool      `json:"again,omitempty"`
	Size       int       `json:"size,omitempty"`
	Kind       blockKind `json:"kind,omitempty"`
}

type blockKind int

const (
	userBuffer blockKind = iota
	poolBlock
	firstPoolBlock
)

// firstBlockID stands for the id of the first block of a pool, which a peer need not know.
const firstBlockID = 0

// importedBlock is the outcome of an import. The zero value is a block that has not arrived.
type importedBlock struct {
	region *Region
	err    error
	kind   blockKind
}

func (p *peerState) find(id uint64) importedBlock {
	if id == firstBlockID {
		id = p.firstID
	}
	return p.imported[id]
}

func (p *peerState) drop(id uint64) {
	if region := p.imported[id].region; region != nil {
		region.Release()
	}
	delete(p.imported, id)
}

// export sends a block to a peer that does not have it yet. A peer that has gone does not need it.
func (t *Transport) export(peer int, b *Region, kind blockKind) error {
	t.mu.Lock()
	exported := t.peers[peer].exported
	done := exported[b.id]
	t.mu.Unlock()
	if done {
		return nil
	}
	err := t.control.SendFile(peer, blockMessage{ID: b.id, Size: b.Size(), Kind: kind}, b.file)
	if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	exported[b.id] = true
	return nil
}

// importBlock maps a block that a peer has sent, and wakes whoever may be waiting for it.
func (t *Transport) importBlock(peer int, m blockMessage, file control.File) {
	region, err := attach(file, m.Size)
	t.mu.Lock()
	p := &t.peers[peer]
	// Two communicators may export one block at once. Only one of the imports has to succeed.
	if err == nil || p.imported[m.ID].region == nil {
		p.drop(m.ID)
		p.imported[m.ID] = importedBlock{region, err, m.Kind}
	}
	if m.Kind == firstPoolBlock {
		p.firstID = m.ID
	}
	t.notify()
	endpoints := slices.Collect(maps.Values(t.open))
	t.mu.Unlock()
	for _, e := range endpoints {
		e.config.Owner.Wake()
	}
}

// peerBlock names a block of a peer, which is given by its world rank.
type peerBlock struct {
	peer int
	id   uint64
}

// retryImport asks for a block that could not be imported, and reports whether it has. A block of the pool serves many
// communicators, and a lack of descriptors that has ended must not fail later ones. So each endpoint asks once. It needs the transport's lock.
func (e *Endpoint) retryImport(b peerBlock) bool {
	t := e.transport
	p := &t.peers[b.peer]
	if p.imported[b.id].kind != poolBlock || p.gone || e.closedBy[b.peer] || slices.Contains(e.retried, b) {
		return false
	}
	e.retried = append(e.retried, b)
	p.drop(b.id)
	t.control.Post(b.peer, blockMessage{ID: b.id, Again: true})
	return true
}

// exportAgain answers retryImport. It may wait for the peer, whose call ends by its timeout if that fails.
func (t *Transport) exportAgain(peer int, id uint64) {
	block := t.retainBlock(id)
	if block == nil {
		return
	}
	defer block.Release()
	_ = t.control.SendFile(peer, blockMessage{ID: id, Size: block.Size(), Kind: poolBlock}, block.file)
	if again := t.retainBlock(id); again != nil {
		again.Release()
	} else {
		t.control.Post(peer, blockMessage{ID: id, Deregister: true}) // The pool has freed it meanwhile.
	}
}

// retainBlock returns a block of the pool for the caller to release, or nil if that has been freed.
func (t *Transport) retainBlock(id uint64) *Region {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.pool.arenas {
		if a.block.id == id {
			a.block.Retain()
			return a.block
		}
	}
	return nil
}

// kindOf returns the kind of a block of the pool.
func (t *Transport) kindOf(b *Region) blockKind {
	if b == t.firstBlock {
		return firstPoolBlock
	}
	return poolBlock
}

// deregister has the peers unmap blocks that this rank has freed.
func (t *Transport) deregister(ids ...uint64) {
	for _, id := range ids {
		for _, peer := range t.forgetExports(id) {
			t.control.Post(peer, blockMessage{ID: id, Deregister: true})
		}
	}
}

// forgetExports returns the peers that have been sent a block.
func (t *Transport) forgetExports(id uint64) (peers []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for peer, p := range t.peers {
		if p.exported[id] {
			delete(p.exported, id)
			peers = append(peers, peer)
		}
	}
	return peers
}
