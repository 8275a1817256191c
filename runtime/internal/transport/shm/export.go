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

// blockMessage exports or deregisters a block.
type blockMessage struct {
	ID         uint64    `json:"id"`
	Deregister bool      `json:"deregister,omitempty"`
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
	p.drop(m.ID) // Two communicators may export one block at once.
	p.imported[m.ID] = importedBlock{region, err, m.Kind}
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
