package membership

import (
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// writerGrace is how long a failed rank waits for peers to stop writing to its
// buffers. Only a peer that is stopped needs longer.
const writerGrace = time.Duration(tuning.PeerWriteTime)

type loanTerms struct {
	ID   uint64 `json:"id"`
	Size int    `json:"size"`
	Pool bool   `json:"pool"`
}

type loanKey struct {
	peer int
	id   uint64
}

type loan struct {
	region *shm.Region
	err    error
	pool   bool
}

// loans are the blocks that this rank has given its peers, and has from them.
type loans struct {
	unregister func()

	mu       sync.Mutex
	lent     map[loanKey]bool
	borrowed map[loanKey]loan
}

// open starts with the first blocks of the pools, which init has swapped.
func (l *loans) open(lender shm.Lender, rank int, segments []shm.Segment) {
	l.lent, l.borrowed = map[loanKey]bool{}, map[loanKey]loan{}
	for peer, s := range segments {
		if peer != rank && s.Region != nil {
			l.lent[loanKey{peer, segments[rank].ID}] = true
			l.borrowed[loanKey{peer, s.ID}] = loan{region: s.Region, pool: true}
		}
	}
	l.unregister = shm.AddLender(lender)
}

func (l *loans) accept(peer int, terms loanTerms, file control.File) {
	region, err := shm.Attach(file, terms.Size)
	l.giveBack(peer, terms.ID) // two groups may lend one block at once
	l.mu.Lock()
	defer l.mu.Unlock()
	l.borrowed[loanKey{peer, terms.ID}] = loan{region, err, terms.Pool}
}

func (l *loans) giveBack(peer int, id uint64) {
	l.mu.Lock()
	region := l.borrowed[loanKey{peer, id}].region
	delete(l.borrowed, loanKey{peer, id})
	l.mu.Unlock()
	if region != nil {
		region.Release()
	}
}

// forget unmaps the buffers of a peer that has gone. Its pool stays, since a
// split that it has finished may yet need that.
func (l *loans) forget(peer int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, b := range l.borrowed {
		if key.peer == peer && !b.pool && b.region != nil {
			b.region.Release()
			delete(l.borrowed, key)
		}
	}
}

// close needs the listeners to have ended.
func (l *loans) close() {
	l.unregister()
	for key := range l.borrowed {
		l.giveBack(key.peer, key.id)
	}
}

// Lend sends a user's block to the neighbours that do not have it yet. One that has gone does not need it.
func (g *Group) Lend(b shm.Block) error { return g.lend(b, false) }

func (g *Group) lend(b shm.Block, pool bool) error {
	l := &g.session.loans
	for _, peer := range g.audience {
		key := loanKey{peer, b.ID}
		l.mu.Lock()
		lent := l.lent[key]
		l.mu.Unlock()
		if lent || g.session.conns[peer] == nil {
			continue
		}
		if err := g.session.conns[peer].SendFile(notice{Lend: &loanTerms{b.ID, b.Size(), pool}}, b.File()); err != nil && !hungUp(err) {
			return err
		}
		l.mu.Lock()
		l.lent[key] = true
		l.mu.Unlock()
	}
	return nil
}

func hungUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
}

// Recall implements shm.Lender.
func (s *Session) Recall(id uint64) {
	var peers []int
	s.loans.mu.Lock()
	for peer := range s.conns {
		if key := (loanKey{peer, id}); s.loans.lent[key] {
			delete(s.loans.lent, key)
			peers = append(peers, peer)
		}
	}
	s.loans.mu.Unlock()
	s.tell(peers, notice{Recall: id})
}

func (g *Group) borrow(rank int, id uint64) (*shm.Region, *fault.Error) {
	l := &g.session.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.borrowed[loanKey{g.peers[rank], id}]
	if b.err != nil {
		return nil, fault.From(b.err).In("rank %d cannot attach the memory of rank %d", g.rank, rank).Blaming(g.rank)
	}
	if b.region != nil {
		b.region.Retain()
	}
	return b.region, nil
}

// SetWriting brackets this rank's writes to its peers' buffers.
func (g *Group) SetWriting(on bool) { g.own.SetWriting(on) }

// Withdrawn returns a rank whose buffers may be back with its caller, or -1.
// Poll reports the reason soon after.
func (g *Group) Withdrawn() int {
	return slices.IndexFunc(g.statuses, func(s *shm.Status) bool { return s != nil && s.Failed() })
}

// AwaitWriters gives peers a moment to finish with this rank's buffers after Fail, and reports whether all have.
func (g *Group) AwaitWriters() bool {
	finished := func() bool {
		for rank, s := range g.statuses {
			if s != nil && s.Writing() && !g.hasLeft(rank) {
				return false
			}
		}
		return true
	}
	await(writerGrace, finished)
	return finished()
}

// exited reports whether a rank has closed the group, or is gone.
func (g *Group) exited(rank int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.departures, func(d departure) bool { return d.rank == rank && !d.told })
}

// hasLeft reports whether a rank has exited in a way that keeps it from touching the group's memory.
func (g *Group) hasLeft(rank int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.departures, func(d departure) bool { return d.rank == rank && !d.told && !d.silent })
}
