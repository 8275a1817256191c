package shm

import (
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Transport implements transport.Transport and transport.VotePages for a rank's local peers.
type Transport struct {
	poolSize func() PoolSize

	// Start writes these.
	control transport.Control
	rank    int
	local   []bool // by world rank

	mu       sync.Mutex
	pool     *pool
	shortage error // why there is no pool
	blocks   peerBlocks
	peers    []peerState // by world rank
	open     map[uint64]*Endpoint
	deferred []deferredFree
	changed  chan struct{} // closed and replaced when a block arrives or a peer leaves
}

// peerState records each way in which a peer has been reported gone.
type peerState struct{ disconnected, fenced, terminated bool }

// deferredFree is the segment of a closed endpoint, which peers may still be using.
type deferredFree struct {
	id      uint64
	segment Segment
	// users maps the world ranks of the peers that have not closed the endpoint to their local indices.
	users map[int]int
}

// New reserves the pool at once, so that a rank which comes early has done that when the last arrives.
// poolSize is asked again by Start, since the ranks may have agreed on another. Start also reports a lack of memory.
func New(poolSize func() PoolSize) *Transport {
	t := &Transport{poolSize: poolSize, blocks: newPeerBlocks(), open: map[uint64]*Endpoint{}, changed: make(chan struct{})}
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
	t.control, t.rank = c, rank
	t.peers = make([]peerState, len(peers))
	for _, p := range peers {
		t.local = append(t.local, p.Local)
	}
	addExporter(t)
	return nil
}

// Reaches implements transport.Transport.
func (t *Transport) Reaches(peer int) bool { return t.local[peer] }

// Open implements transport.Transport.
func (t *Transport) Open(config transport.Config) transport.Endpoint {
	e := &Endpoint{transport: t, config: config, closedBy: map[int]bool{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[config.ID] = e
	return e
}

// VotePage implements transport.VotePages. The page ends the first block of its owner's pool.
func (t *Transport) VotePage(worldRank int) *transport.VotePage {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.pool.first().Region
	if worldRank != t.rank {
		first = t.blocks.find(worldRank, firstBlock).region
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
	case m.Fenced || !m.Decode(&body):
		m.Discard()
	case body.Deregister:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.blocks.drop(m.From, body.ID)
	default:
		t.importBlock(m.From, body, m.File)
	}
}

// PeerClosed implements transport.Transport.
func (t *Transport) PeerClosed(peer int, id uint64) {
	t.mu.Lock()
	if e := t.open[id]; e != nil {
		e.closedBy[peer] = true
	}
	for _, d := range t.deferred {
		if d.id == id {
			delete(d.users, peer)
		}
	}
	t.notify()
	t.mu.Unlock()
	t.reclaim()
}

// PeerGone implements transport.Transport.
func (t *Transport) PeerGone(peer int, how transport.Exit) {
	t.mu.Lock()
	switch state := &t.peers[peer]; how {
	case transport.Disconnected:
		state.disconnected = true
	case transport.Fenced:
		state.fenced = true
	case transport.Terminated:
		state.terminated = true
	}
	t.blocks.dropBuffers(peer)
	t.notify()
	t.mu.Unlock()
	t.reclaim()
}

// notify needs t.mu.
func (t *Transport) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// reclaim returns to the pool the segments that all their users have left.
// A closed socket proves no exit, so a user that goes without closing counts until it has terminated.
func (t *Transport) reclaim() {
	var freed []uint64
	t.mu.Lock()
	t.deferred = slices.DeleteFunc(t.deferred, func(d deferredFree) bool {
		for peer, index := range d.users {
			if !t.peers[peer].terminated && !d.segment.isDetached(index) {
				return false
			}
		}
		if id := t.pool.put(d.segment); id != 0 {
			freed = append(freed, id)
		}
		return true
	})
	t.mu.Unlock()
	for _, id := range freed {
		t.deregister(id)
	}
}

// Close implements transport.Transport. Peers keep what they have mapped.
func (t *Transport) Close() {
	removeExporter(t)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.blocks.dropAll()
	t.deferred = nil
	t.pool.close()
}
