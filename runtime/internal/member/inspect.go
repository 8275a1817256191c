package member

import (
	"fmt"
	"strings"
	"time"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/trace"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// ID is the same on all of a group's members.
func (g *Group) ID() uint64 { return g.id }

// Session returns the one that the group belongs to.
func (g *Group) Session() *Session { return g.session }

// Heartbeat returns the time between beats. It is safe from any goroutine, as are Heard, Lost and Sockets.
func (s *Session) Heartbeat() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	period := time.Hour
	for _, g := range s.groups {
		period = min(period, g.Limits().Heartbeat)
	}
	return period
}

// Heard returns the time since each watched peer last answered.
func (s *Session) Heard() map[int]time.Duration {
	w, ages := &s.watch, map[int]time.Duration{}
	w.mu.Lock()
	defer w.mu.Unlock()
	for peer, ward := range w.wards {
		ages[peer] = w.now() - ward.heard
	}
	return ages
}

// Lost says why this rank has given up on peers.
func (s *Session) Lost() map[int]string {
	lost := map[int]string{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for peer, cause := range s.gone {
		if isSilence(cause) {
			lost[peer] = cause.Error()
		} else if cause != nil {
			lost[peer] = "has exited or closed"
		}
	}
	return lost
}

// Sockets reads all that carry data.
func (s *Session) Sockets() (readings []trace.Reading) {
	s.mu.Lock()
	groups := make([]*Group, 0, len(s.groups))
	for _, g := range s.groups {
		groups = append(groups, g)
	}
	s.mu.Unlock()
	for _, g := range groups {
		for _, ls := range g.links {
			readings = ls.Inspect(readings, g.peers)
		}
	}
	return readings
}

// whereabouts says at which call the first few late ranks are, for the end of a message.
func (g *Group) whereabouts(late []int, seq uint32) string {
	const most = 3
	var places []string
	for _, rank := range late[:min(len(late), most)] {
		if s := g.standing(rank); s.Entered(seq) {
			continue
		} else if sig, found := lastCall(s, seq); found && s.Completed(sig.Seq()) {
			places = append(places, fmt.Sprintf("; the last call of rank %d was %s", rank, sig.Name()))
		} else if found {
			places = append(places, fmt.Sprintf("; rank %d is still in %s", rank, sig.Name()))
		}
	}
	return strings.Join(places, "")
}

// lastCall returns the latest call before seq that a standing remembers.
func lastCall(s standing, seq uint32) (plan.Signature, bool) {
	for back := uint32(1); back < shm.Remembered; back++ {
		if sig, found := s.Call(seq - back); found {
			return sig, true
		}
	}
	return plan.Signature{}, false
}
