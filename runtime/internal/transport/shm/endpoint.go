package shm

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Endpoint is a rank's segment in one communicator or view, and its local peers' segments.
// It implements transport.Endpoint, StatusPages, Prefaulter and PeerMemory.
type Endpoint struct {
	transport *Transport
	config    transport.Config

	// Reserve writes these two.
	layout Layout
	own    Segment

	// The transport's lock guards these. Between Attach and Detach, segments may be read without it.
	segments []Segment    // by rank; each that has a region holds a reference to it
	closedBy map[int]bool // the world ranks of the peers that have closed this endpoint
	detached bool

	// The call in progress keeps these mapped. See PeerMemory.
	exports, imports []*Region
}

var errPeerGone = errors.New("it has gone")

// Reserve implements transport.Endpoint. The address is the id of a block of the pool, and the segment's offset in it.
func (e *Endpoint) Reserve(maxLocal int) (address transport.Address, err error) {
	t := e.transport
	t.reclaim()
	t.mu.Lock()
	e.layout, err = NewLayout(maxLocal, t.pool.size.Step)
	if err == nil {
		e.own, err = t.pool.take(&e.layout)
	}
	kind := poolBlock
	if e.own.ID == t.pool.first().ID {
		kind = firstPoolBlock
	}
	t.mu.Unlock()
	if err == nil {
		err = e.exportToAll(e.own.Block, kind)
	}
	binary.LittleEndian.PutUint64(address[:], e.own.ID)
	binary.LittleEndian.PutUint64(address[8:], uint64(e.own.Offset))
	return address, err
}

func (e *Endpoint) exportToAll(b Block, kind blockKind) error {
	for _, rank := range e.config.Peers {
		if err := e.transport.export(e.config.WorldRanks[rank], b, kind); err != nil {
			return err
		}
	}
	return nil
}

// Attach implements transport.Endpoint. The zero address is the start of a pool, where the first communicator's segment is.
func (e *Endpoint) Attach(ctx context.Context, addressOf func(rank int) transport.Address) error {
	segments := make([]Segment, len(e.config.WorldRanks))
	e.own.Retain()
	segments[e.config.Rank] = e.own
	for _, rank := range e.config.Peers {
		address := addressOf(rank)
		at := transport.Handle{Block: binary.LittleEndian.Uint64(address[:]), Offset: binary.LittleEndian.Uint64(address[8:])}
		region, err := e.awaitImport(ctx, rank, at)
		if err != nil {
			releaseAll(segments)
			return err
		}
		segments[rank] = Segment{Block{region, at.Block}, int(at.Offset)}
	}
	e.transport.mu.Lock()
	defer e.transport.mu.Unlock()
	e.segments = segments
	return nil
}

// awaitImport returns the block of a peer's segment, for the caller to release. The peer has exported it before it named it.
func (e *Endpoint) awaitImport(ctx context.Context, rank int, at transport.Handle) (*Region, error) {
	t, peer := e.transport, e.config.WorldRanks[rank]
	for {
		t.mu.Lock()
		changed := t.changed
		gone := t.peers[peer] != peerState{} || e.closedBy[peer]
		t.mu.Unlock()
		region, err := e.findImport(rank, at, e.layout.Size())
		switch {
		case err != nil:
			return nil, err
		case region != nil:
			return region, nil
		case gone:
			return nil, &transport.Lost{Peer: rank, Cause: errPeerGone}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, &transport.Lost{Peer: rank, Cause: ctx.Err()}
		}
	}
}

// findImport returns the block that holds some bytes of a peer, for the caller to release, or nil if it has not arrived.
func (e *Endpoint) findImport(rank int, at transport.Handle, bytes int) (*Region, *fault.Error) {
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.blocks.find(e.config.WorldRanks[rank], at.Block)
	if b.err != nil {
		return nil, fault.From(b.err).In("rank %d cannot attach the memory of rank %d", e.config.Rank, rank).Blaming(e.config.Rank)
	}
	if b.region == nil {
		return nil, nil
	}
	if size := uint64(b.region.Size()); at.Offset >= size || uint64(bytes) > size-at.Offset {
		return nil, fault.New(errcode.Internal, "rank %d offered memory outside its block", rank).Blaming(rank)
	}
	b.region.Retain()
	return b.region, nil
}

// Links implements transport.Endpoint.
func (e *Endpoint) Links(c transport.Channel, counters *observe.LinkCounters) transport.Links {
	return NewLinks(&e.layout, c, e.segments, e.config.Rank, counters)
}

// Wake implements transport.Endpoint.
func (e *Endpoint) Wake() { e.own.Status().wakeAll() }

// OwnStatus implements transport.StatusPages.
func (e *Endpoint) OwnStatus() transport.OwnStatus { return e.own.Status() }

// Status implements transport.StatusPages.
func (e *Endpoint) Status(rank int) transport.Status {
	if e.segments[rank].Region == nil {
		return nil
	}
	return e.segments[rank].Status()
}

// Prefault implements transport.Prefaulter. It clears the pool's next segment, and maps the pages that a first call is likely to touch.
func (e *Endpoint) Prefault() error {
	t := e.transport
	t.reclaim()
	t.mu.Lock()
	next, err := t.pool.prepare(&e.layout)
	// The peers' pools have mostly seen the same communicators come and go, so their next segments are at the same offset.
	likely := make([]Segment, len(e.config.WorldRanks))
	for rank, s := range e.segments {
		if err == nil && s.Region != nil && s.Size() >= next.Offset+e.layout.Size() {
			s.Retain()
			likely[rank] = Segment{s.Block, next.Offset}
		}
	}
	t.mu.Unlock()
	e.layout.prefault(likely, e.config.Rank)
	releaseAll(likely)
	return err
}

// localIndex returns a member's position among this rank and its local peers.
func (e *Endpoint) localIndex(rank int) int {
	index, _ := slices.BinarySearch(e.config.Peers, rank)
	if rank > e.config.Rank {
		index++
	}
	return index
}

// Detach implements transport.Endpoint.
func (e *Endpoint) Detach() {
	e.transport.mu.Lock()
	segments := e.segments
	e.segments, e.detached = nil, true
	e.transport.mu.Unlock()
	for _, s := range segments {
		if s.Region != nil {
			s.setDetached(e.localIndex(e.config.Rank))
			s.Release()
		}
	}
}

// hasLeft reports whether a peer has closed the endpoint or ended its connection. A fenced peer has not. It needs the transport's lock.
func (e *Endpoint) hasLeft(rank int) bool {
	peer := e.config.WorldRanks[rank]
	state := e.transport.peers[peer]
	return e.closedBy[peer] || state.disconnected || state.terminated
}

// Close implements transport.Endpoint. A stopped peer that wakes up may still write to
// the segment, so the pool gets it back only when every peer has left it.
func (e *Endpoint) Close() {
	t := e.transport
	t.mu.Lock()
	delete(t.open, e.config.ID)
	if e.own.Region != nil {
		users := map[int]int{}
		for _, rank := range e.config.Peers {
			if e.detached && !e.hasLeft(rank) {
				users[e.config.WorldRanks[rank]] = e.localIndex(rank)
			}
		}
		t.deferred = append(t.deferred, deferredFree{e.config.ID, e.own, users})
	}
	t.mu.Unlock()
	t.reclaim()
}
