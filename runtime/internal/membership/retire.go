package membership

import (
	"maps"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// retiree is the segment of a closed group, which members may still be using.
type retiree struct {
	group   uint64
	segment shm.Segment
	// users maps the peers that have not said that they have closed to their seats.
	users map[int]int
}

// take returns a segment from the pool.
func (s *Session) take(l *shm.Layout) (shm.Segment, error) {
	s.reclaim()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool.Take(l)
}

// Room returns an error unless the pool could give another segment.
func (g *Group) Room(l *shm.Layout) error {
	s := g.session
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.pool.Groom(l)
	return err
}

// groomPause, for each rank, lets the others finish the call that has ended a recovery.
const groomPause = 4 * time.Millisecond

// Groom does what it can of the next recovery's work on a team: it clears a
// segment, and maps the pages that the first call is likely to touch.
func (g *Group) Groom(l shm.Layout) {
	s := g.session
	s.reclaim()
	s.mu.Lock()
	next, err := s.pool.Groom(&l)
	// Neighbours' pools have mostly seen the same communicators come and go.
	likely := make([]shm.Segment, len(g.peers))
	g.mu.Lock()
	for rank, segment := range g.segments {
		if err == nil && g.attached && segment.Region != nil && segment.Size() >= next.Offset+l.Size() {
			segment.Retain()
			likely[rank] = shm.Segment{Block: segment.Block, Offset: next.Offset}
		}
	}
	g.mu.Unlock()
	s.mu.Unlock()
	l.Warm(likely, g.rank)
	shm.ReleaseAll(likely)
}

// GroomSoon is Groom in the background.
func (g *Group) GroomSoon(l shm.Layout) {
	g.session.spawn(func() {
		select {
		case <-time.After(groomPause * time.Duration(len(g.members))):
			g.Groom(l)
		case <-g.session.running.Done():
		}
	})
}

// reclaim returns to the pool the segments that all their members have left.
func (s *Session) reclaim() {
	var freed []uint64
	s.mu.Lock()
	s.retired = slices.DeleteFunc(s.retired, func(r retiree) bool {
		for peer, seat := range r.users {
			if !s.ended[peer] && !r.segment.Left(seat) {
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
	g.unlink()
	s.mu.Lock()
	delete(s.groups, g.id)
	g.resign()
	if g.segment.Region != nil {
		r := retiree{g.id, g.segment, map[int]int{}}
		seat := 0
		for _, rank := range g.members {
			peer := g.peers[rank]
			if s.contacts[peer] != nil {
				continue
			}
			if inUse && rank != g.rank && !g.hasLeft(rank) {
				r.users[peer] = seat
			}
			seat++
		}
		s.retired = append(s.retired, r)
	}
	last := len(s.groups) == 0
	s.mu.Unlock()
	if !last {
		s.watch.nudge()
		s.reclaim()
		return
	}
	if end := s.settings.Load().End; end != nil {
		defer end()
	}
	lastVote := s.ballot.close()
	bye := notice{Bye: &lastVote}
	if s.mu.Lock(); s.settings.Load().Recovery {
		bye.Exits = maps.Clone(s.exits) // this rank may be the last that knows
	}
	s.mu.Unlock()
	for _, c := range s.contacts {
		if c != nil {
			c.post(bye)
		}
	}
	s.awaitPosts()
	s.hangUp()
	s.goroutines.Wait()
	s.loans.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = nil
	s.pool.Close()
}

// hangUp closes the session's door and its control connections.
func (s *Session) hangUp() {
	s.spawning.Lock()
	over := s.running.Err() != nil
	s.end()
	s.spawning.Unlock()
	if s.network != nil && !over {
		s.network.Door.Close()
	}
	for _, c := range s.conns {
		if c != nil {
			c.Close()
		}
	}
}
