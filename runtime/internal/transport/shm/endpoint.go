package shm

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Endpoint is a rank's segment in one communicator or view, and its local peers' segments.
// It implements transport.Endpoint, StatusPages, QuietCloser and PeerMemory.
type Endpoint struct {
	transport *Transport
	config    transport.Config
	// members has this rank and its local peers, ascending. A member's position there is its local index, and self is this rank's.
	members []int
	self    int

	// Reserve writes these two.
	layout Layout
	own    Segment

	// The transport's lock guards these. Between Attach and Detach, segments may be read without it.
	segments   []Segment    // by local index; each holds a reference to its block
	closedBy   map[int]bool // the world ranks of the peers that have closed this endpoint
	detached   bool
	held       []allocation // own, and the parts of the outgoing queues
	retried    []peerBlock  // see retryImport
	peerBlocks []*Region    // a reference for each part of the incoming queues

	// The call in progress keeps these mapped. See PeerMemory.
	exports, imports []*Region
}

var errPeerGone = errors.New("it has gone")

// Reserve implements transport.Endpoint. The address is the id of a block of the pool, and the segment's offset in it.
func (e *Endpoint) Reserve(maxLocal int) (address transport.Address, err error) {
	t := e.transport
	e.layout, err = NewLayout(maxLocal, t.step)
	if err != nil {
		return address, err
	}
	bytes := e.layout.segmentSize()
	if e.config.ReservesAll {
		bytes = e.layout.Size()
	}
	e.own, err = e.take(bytes, e.config.Peers...)
	if err != nil {
		return address, err
	}
	e.own.clear(e.layout.segmentSize())
	binary.LittleEndian.PutUint64(address[:], e.own.id)
	binary.LittleEndian.PutUint64(address[8:], uint64(e.own.Offset))
	return address, nil
}

// take returns memory of the pool, in a block that some peers have been sent. The endpoint holds
// it until it has closed and all peers have left it. Both channels may call take at once.
func (e *Endpoint) take(bytes int, peers ...int) (Segment, error) {
	t := e.transport
	taken, err := t.take(bytes)
	if err != nil {
		return Segment{}, err
	}
	err = e.export(taken.Region, t.kindOf(taken.Region), peers)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.pool.put(taken)
		t.reclaim()
		return Segment{}, err
	}
	e.held = append(e.held, taken)
	return taken.Segment, nil
}

func (e *Endpoint) export(block *Region, kind blockKind, peers []int) error {
	for _, rank := range peers {
		if err := e.transport.export(e.config.WorldRanks[rank], block, kind); err != nil {
			return err
		}
	}
	return nil
}

// peer returns the state of a member, which the transport's lock guards.
func (e *Endpoint) peer(rank int) *peerState { return &e.transport.peers[e.config.WorldRanks[rank]] }

// Attach implements transport.Endpoint. The zero address is the start of a pool, where the first communicator's segment is.
func (e *Endpoint) Attach(ctx context.Context, addressOf func(rank int) transport.Address) error {
	segments := make([]Segment, 0, len(e.members))
	for _, rank := range e.config.Peers {
		address := addressOf(rank)
		at := transport.Handle{Block: binary.LittleEndian.Uint64(address[:]), Offset: binary.LittleEndian.Uint64(address[8:])}
		region, err := e.awaitImport(ctx, rank, at)
		if err != nil {
			releaseAll(segments)
			return err
		}
		segments = append(segments, Segment{region, int(at.Offset)})
	}
	e.own.Retain()
	e.transport.mu.Lock()
	defer e.transport.mu.Unlock()
	e.segments = slices.Insert(segments, e.self, e.own)
	return nil
}

// awaitImport returns the block of a peer's segment, for the caller to release. The peer has exported it before it named it.
func (e *Endpoint) awaitImport(ctx context.Context, rank int, at transport.Handle) (*Region, error) {
	t, peer := e.transport, e.config.WorldRanks[rank]
	for {
		t.mu.Lock()
		changed := t.changed
		gone := t.peers[peer].gone || e.closedBy[peer]
		t.mu.Unlock()
		region, err := e.findImport(rank, at, e.layout.segmentSize())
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
	b := e.peer(rank).find(at.Block)
	if b.err != nil && e.retryImport(peerBlock{e.config.WorldRanks[rank], at.Block}) {
		return nil, nil
	}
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

// Wake implements transport.Endpoint.
func (e *Endpoint) Wake() { e.own.Status().wakeAll() }

// OwnStatus implements transport.StatusPages.
func (e *Endpoint) OwnStatus() transport.OwnStatus { return e.own.Status() }

// Status implements transport.StatusPages.
func (e *Endpoint) Status(rank int) transport.Status {
	index, isLocal := slices.BinarySearch(e.members, rank)
	if !isLocal {
		return nil
	}
	return e.segments[index].Status()
}

// Detach implements transport.Endpoint.
func (e *Endpoint) Detach() {
	e.transport.mu.Lock()
	segments, blocks := e.segments, e.peerBlocks
	e.segments, e.peerBlocks, e.detached = nil, nil, true
	e.transport.mu.Unlock()
	for _, s := range segments {
		s.setDetached(e.self)
		s.Release()
	}
	for _, b := range blocks {
		b.Release()
	}
}

// CloseQuietly implements transport.QuietCloser. Detach shows the close to the peers.
func (*Endpoint) CloseQuietly() bool { return true }

// MayBeOpen implements transport.QuietCloser.
func (e *Endpoint) MayBeOpen() (worldRanks []int) {
	e.transport.mu.Lock()
	defer e.transport.mu.Unlock()
	if e.held == nil {
		return nil // The pool has the segment back.
	}
	for index, rank := range e.members {
		if index != e.self && !e.own.isDetached(index) {
			worldRanks = append(worldRanks, e.config.WorldRanks[rank])
		}
	}
	return worldRanks
}

// anyActivePeer reports whether f holds for the local index of a peer that may still touch this rank's memory.
// A peer that is fenced or disconnected may, until it has terminated. It needs the transport's lock.
func (e *Endpoint) anyActivePeer(f func(index int) bool) bool {
	for index, rank := range e.members {
		if index != e.self && !e.closedBy[e.config.WorldRanks[rank]] && !e.peer(rank).terminated && f(index) {
			return true
		}
	}
	return false
}

// Close implements transport.Endpoint. A stopped peer that wakes up may still write to the
// segment and the queues, so the pool gets them back only when every peer has left them.
func (e *Endpoint) Close() {
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, e.config.ID)
	if e.own.Region != nil {
		t.closed[e.config.ID] = e
	}
	t.reclaim()
}
