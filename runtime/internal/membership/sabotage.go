package membership

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
)

// sabotage imitates failures for ranks that share a test's process. All of it is safe from any goroutine.
type sabotage struct {
	frozen sync.RWMutex          // held while the rank is to seem stopped
	deaf   atomic.Pointer[[]int] // the peers whose notices are dropped
}

func (s *sabotage) awaitThaw() {
	s.frozen.RLock()
	defer s.frozen.RUnlock()
}

func (s *sabotage) hears(peer int) bool {
	deaf := s.deaf.Load()
	return deaf == nil || !slices.Contains(*deaf, peer)
}

// Freeze stops the session's listeners and its heartbeat while during runs.
func (g *Group) Freeze(during func()) {
	g.session.sabotage.frozen.Lock()
	defer g.session.sabotage.frozen.Unlock()
	during()
}

// Deafen has the session drop all that these peers tell it.
func (g *Group) Deafen(peers []int) { g.session.sabotage.deaf.Store(&peers) }

// Crash fails the session's groups and ends its connections without a word, as the exit of its process would.
func (g *Group) Crash() {
	s := g.session
	s.doom(errcode.Aborted)
	s.ballot.close()
	s.hangUp()
	for _, c := range s.contacts {
		if c != nil {
			c.dismiss() // at once, since the session has ended
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		for _, ls := range g.links {
			for _, rank := range g.members {
				ls.Sever(rank)
			}
		}
	}
}
