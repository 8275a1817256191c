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

// firstBlock stands for the id of the first block of a pool, which a peer need not know.
const firstBlock = 0

// blockKey names a block that has passed between this rank and a peer, given by world rank.
type blockKey struct {
	peer int
	id   uint64
}

// importedBlock is the outcome of an import. The zero value is a block that has not arrived.
type importedBlock struct {
	region *Region
	err    error
	kind   blockKind
}

// peerBlocks records the blocks that this rank has exported, and holds a reference to those that it has imported.
type peerBlocks struct {
	exported map[blockKey]bool
	imported map[blockKey]importedBlock
	firstID  map[int]uint64 // by world rank
}

func newPeerBlocks() peerBlocks {
	return peerBlocks{exported: map[blockKey]bool{}, imported: map[blockKey]importedBlock{}, firstID: map[int]uint64{}}
}

func (b *peerBlocks) find(peer int, id uint64) importedBlock {
	if id == firstBlock {
		id = b.firstID[peer]
	}
	return b.imported[blockKey{peer, id}]
}

func (b *peerBlocks) drop(peer int, id uint64) {
	if region := b.imported[blockKey{peer, id}].region; region != nil {
		region.Release()
	}
	delete(b.imported, blockKey{peer, id})
}

// dropBuffers unmaps the buffers of a peer that has gone. Its pool stays, since a split that it has finished may yet need that.
func (b *peerBlocks) dropBuffers(peer int) {
	for key, block := range b.imported {
		if key.peer == peer && block.kind == userBuffer && block.region != nil {
			b.drop(peer, key.id)
		}
	}
}

func (b *peerBlocks) dropAll() {
	for key := range b.imported {
		b.drop(key.peer, key.id)
	}
}

// export sends a block to a peer that does not have it yet. A peer that has gone does not need it.
func (t *Transport) export(peer int, b Block, kind blockKind) error {
	key := blockKey{peer, b.ID}
	t.mu.Lock()
	done := t.blocks.exported[key]
	t.mu.Unlock()
	if done {
		return nil
	}
	err := t.control.SendFile(peer, blockMessage{ID: b.ID, Size: b.Size(), Kind: kind}, b.File())
	if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.blocks.exported[key] = true
	return nil
}

// importBlock maps a block that a peer has sent, and wakes whoever may be waiting for it.
func (t *Transport) importBlock(peer int, m blockMessage, file control.File) {
	region, err := Attach(file, m.Size)
	t.mu.Lock()
	t.blocks.drop(peer, m.ID) // Two communicators may export one block at once.
	t.blocks.imported[blockKey{peer, m.ID}] = importedBlock{region, err, m.Kind}
	if m.Kind == firstPoolBlock {
		t.blocks.firstID[peer] = m.ID
	}
	t.notify()
	endpoints := slices.Collect(maps.Values(t.open))
	t.mu.Unlock()
	for _, e := range endpoints {
		e.config.Owner.Wake()
	}
}

// deregister has the peers unmap a block that this rank has freed.
func (t *Transport) deregister(id uint64) {
	var peers []int
	t.mu.Lock()
	for peer := range t.local {
		if key := (blockKey{peer, id}); t.blocks.exported[key] {
			delete(t.blocks.exported, key)
			peers = append(peers, peer)
		}
	}
	t.mu.Unlock()
	for _, peer := range peers {
		t.control.Post(peer, blockMessage{ID: id, Deregister: true})
	}
}
