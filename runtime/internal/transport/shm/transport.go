package shm

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Transport implements transport.Transport and transport.VotePages for a rank's local peers.
type Transport struct {
	poolSize func() PoolSize

	// Start writes these.
	control    transport.Control
	rank       int
	firstBlock *Region // of the pool
	step       int64   // as in PoolSize

	mu       sync.Mutex
	pool     *pool
	shortage error       // why there is no pool
	peers    []peerState // by world rank
	open     map[uint64]*Endpoint
	closed   map[uint64]*Endpoint // those whose segments peers may still be using
	changed  chan struct{}        // closed and replaced when a block arrives or a peer leaves
	// sweeper calls sweep, and is nil before Start and after Close. sweepDue says that it is running.
	sweeper  *time.Timer
	sweepDue bool
}

// peerState is what this rank knows of another. The transport's lock guards it, except for local, which never changes.
type peerState struct {
	local bool
	// gone is set by any report of the peer's exit, and terminated only by proof of it.
	gone, terminated bool

	// These are by the block's id, and are nil for a remote peer. Each import holds a reference to its region.
	exported map[uint64]bool
	imported map[uint64]importedBlock
	firstID  uint64 // that of the first block of the peer's pool
}

// New reserves the pool at once, so that a rank which comes early has done that when the last arrives.
// poolSize is asked again by Start, since the ranks may have agreed on another. Start also reports a lack of memory.
func New(poolSize func() PoolSize) *Transport {
	t := &Transport{poolSize: poolSize, open: map[uint64]*Endpoint{}, closed: map[uint64]*Endpoint{}, changed: make(chan struct{})}
	t.pool, t.shortage = newPool(poolSize())
	return t
}

// Class implements transport.Transport.
func (*Transport) Class() tuning.Link { return tuning.SHM }

// Descriptor implements transport.Transport. The rendezvous itself finds out which ranks are local.
func (*Transport) Descriptor() []byte { return nil }

// Start implements transport.Transport.
func (t *Transport) Start(c transport.Control, rank int, peers []transport.Peer) error {
	if size := t.poolSize(); t.pool == nil || size != t.pool.size {
		t.pool.close()
		t.pool, t.shortage = newPool(size)
	}
	if t.shortage != nil {
		return t.shortage
	}
	t.control, t.rank, t.firstBlock, t.step = c, rank, t.pool.first(), t.pool.size.Step
	t.sweeper = time.AfterFunc(time.Hour, t.sweep)
	t.sweeper.Stop()
	t.peers = make([]peerState, len(peers))
	for i, p := range peers {
		if p.Local {
			t.peers[i] = peerState{local: true, exported: map[uint64]bool{}, imported: map[uint64]importedBlock{}}
		}
	}
	addExporter(t)
	return nil
}

// Reaches implements transport.Transport.
func (t *Transport) Reaches(peer int) bool { return t.peers[peer].local }

// Open implements transport.Transport.
func (t *Transport) Open(config transport.Config) transport.Endpoint {
	self, _ := slices.BinarySearch(config.Peers, config.Rank)
	members := slices.Concat(config.Peers[:self], []int{config.Rank}, config.Peers[self:])
	e := &Endpoint{transport: t, config: config, members: members, self: self}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[config.ID] = e
	return e
}

// VotePage implements transport.VotePages. The page ends the first block of its owner's pool.
func (t *Transport) VotePage(worldRank int) *transport.VotePage {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.firstBlock
	if worldRank != t.rank {
		first = t.peers[worldRank].find(firstBlockID).region
	}
	if first == nil {
		return nil
	}
	return (*transport.VotePage)(first.At(first.Size() - pageSize))
}

// Receive implements transport.Transport.
func (t *Transport) Receive(m control.Message) {
	var body blockMessage
	switch {
	case m.Fenced || !t.Reaches(m.From) || !m.Decode(&body):
		m.Discard()
	case body.Again:
		t.control.Go(func(context.Context) { t.exportAgain(m.From, body.ID) })
	case body.Deregister:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.peers[m.From].drop(body.ID)
	default:
		t.importBlock(m.From, body, m.File)
	}
}

// PeerClosed implements transport.Transport.
func (t *Transport) PeerClosed(peer int, id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := cmp.Or(t.open[id], t.closed[id]); e != nil {
		if e.closedBy == nil {
			e.closedBy = map[int]bool{}
		}
		e.closedBy[peer] = true
	}
	t.notify()
	t.reclaim()
}

// PeerGone implements transport.Transport.
func (t *Transport) PeerGone(peer int, how transport.Exit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &t.peers[peer]
	p.gone = true
	p.terminated = p.terminated || how == transport.Terminated
	// The peer's pool stays mapped, since it holds what the peer has sent, and a split that it has finished may yet need it.
	for id, block := range p.imported {
		if block.kind == userBuffer && block.region != nil {
			p.drop(id)
		}
	}
	t.notify()
	t.reclaim()
}

// notify needs t.mu.
func (t *Transport) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// Close implements transport.Transport. Peers keep what they have mapped.
func (t *Transport) Close() {
	removeExporter(t)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		for id := range p.imported {
			p.drop(id)
		}
	}
	if t.sweeper != nil {
		t.sweeper.Stop()
		t.sweeper = nil
	}
	for _, e := range t.closed {
		e.held = nil
	}
	clear(t.closed)
	t.pool.close()
}
