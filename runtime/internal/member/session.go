// Package member keeps track of ranks: who has failed or left a communicator,
// and whether that ends the call in progress.
//
// The communicators that stem from one init share a Session, with one control
// connection to each peer. In each of them, a rank tells every member, once, the
// error that failed it, and then that it has closed. A connection that ends is
// a process that has exited, or has closed them all.
package member

import (
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/control"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// postGrace is how long the end of a session waits for its last notices to be
// written. Only a peer that is stopped needs longer.
const postGrace = 100 * time.Millisecond

// notice is a message between two ranks. Failed and Closed are about Group.
type notice struct {
	Group  uint64       `json:"group,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
	Closed bool         `json:"closed,omitempty"`
	Lend   *loanTerms   `json:"lend,omitempty"`
	Recall uint64       `json:"recall,omitempty"`
}

// Session numbers ranks as init did, and calls them peers. It ends with its last group.
type Session struct {
	conns     []*control.Conn // nil at this rank
	listeners sync.WaitGroup
	loans     loans

	mu      sync.Mutex // taken before any group's
	groups  map[uint64]*Group
	gone    []bool // by peer
	pool    *shm.Pool
	retired []retiree
}

// retiree is the segment of a closed group, which members may still be using.
type retiree struct {
	group   uint64
	segment shm.Segment
	// users maps the peers that have not said that they have closed to their ranks.
	users map[int]int
}

// Start takes over what init has gathered, and returns the group of all ranks.
func Start(rank int, conns []*control.Conn, pool *shm.Pool, segments []shm.Segment) *Group {
	s := &Session{conns: conns, groups: map[uint64]*Group{}, gone: make([]bool, len(conns)), pool: pool}
	s.loans.open(s, rank, segments)
	peers := make([]int, len(conns))
	for peer := range peers {
		peers[peer] = peer
		segments[peer].Retain()
	}
	g := s.open(0, rank, peers)
	g.segment = segments[rank]
	g.Attach(segments)
	for peer := range conns {
		if peer != rank {
			s.listeners.Go(func() { s.listen(peer) })
		}
	}
	return g
}

func (s *Session) open(id uint64, rank int, peers []int) *Group {
	g := &Group{session: s, id: id, rank: rank, peers: peers}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[id] = g
	for _, peer := range peers {
		if s.gone[peer] {
			g.hear(peer, notice{})
		}
	}
	return g
}

func (s *Session) listen(peer int) {
	for {
		var n notice
		file, err := s.conns[peer].ReceiveFile(&n)
		switch {
		case err != nil:
			s.lose(peer)
			return
		case n.Lend != nil:
			s.loans.accept(peer, *n.Lend, file)
			s.ringAll()
		case n.Recall != 0:
			s.loans.giveBack(peer, n.Recall)
		default:
			s.deliver(peer, n)
		}
	}
}

func (s *Session) deliver(peer int, n notice) {
	s.mu.Lock()
	g := s.groups[n.Group]
	if g != nil {
		g.hear(peer, n)
	}
	for _, r := range s.retired {
		if r.group == n.Group && n.Closed {
			delete(r.users, peer)
		}
	}
	s.mu.Unlock()
	if g == nil {
		s.reclaim()
	}
}

func (s *Session) lose(peer int) {
	s.mu.Lock()
	s.gone[peer] = true
	for _, g := range s.groups {
		g.hear(peer, notice{})
	}
	s.mu.Unlock()
	s.loans.forget(peer)
	s.reclaim()
}

func (s *Session) ringAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		g.ring()
	}
}

// tell sends n to peers without waiting for them. One that cannot be reached has gone, which its listener reports.
func (s *Session) tell(peers []int, n notice) {
	for _, peer := range peers {
		if c := s.conns[peer]; c != nil {
			c.Post(n)
		}
	}
}

// take returns a segment from the pool.
func (s *Session) take(l *shm.Layout) (shm.Segment, error) {
	s.reclaim()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool.Take(l)
}

// reclaim returns to the pool the segments that all their members have left.
func (s *Session) reclaim() {
	var freed []uint64
	s.mu.Lock()
	s.retired = slices.DeleteFunc(s.retired, func(r retiree) bool {
		for peer, rank := range r.users {
			if !s.gone[peer] && !r.segment.Left(rank) {
				return false
			}
		}
		if id := s.pool.Return(r.segment); id != 0 {
			freed = append(freed, id)
		}
		return true
	})
	s.mu.Unlock()
	for _, id := range freed {
		s.Recall(id)
	}
}

// drop forgets a closed group. If it is in use, its members may still touch its segment.
func (s *Session) drop(g *Group, inUse bool) {
	s.mu.Lock()
	delete(s.groups, g.id)
	if g.segment.Region != nil {
		r := retiree{g.id, g.segment, map[int]int{}}
		for rank, peer := range g.peers {
			if inUse && rank != g.rank && !g.exited(rank) {
				r.users[peer] = rank
			}
		}
		s.retired = append(s.retired, r)
	}
	last := len(s.groups) == 0
	s.mu.Unlock()
	if !last {
		s.reclaim()
		return
	}
	await(postGrace, func() bool {
		return !slices.ContainsFunc(s.conns, func(c *control.Conn) bool { return c != nil && !c.Posted() })
	})
	for _, c := range s.conns {
		if c != nil {
			c.Close()
		}
	}
	s.listeners.Wait()
	s.loans.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = nil
	s.pool.Close()
}
