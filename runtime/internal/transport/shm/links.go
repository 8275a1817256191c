package shm

import (
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Links implements transport.Links for a rank's local peers.
type Links struct {
	endpoint *Endpoint
	channel  transport.Channel
	layout   *Layout
	links    []*Link // Indexed by rank. It is nil at this rank and at remote ones.
	doorbell *Doorbell
	leader   *team.Leader
	// multicast is the multicast part of all outgoing queues, once one has taken it from the pool.
	multicast Segment
	// waiting is set when a link is not ready, and cleared when the rank arms its doorbell or sleeps.
	waiting bool
}

// Links implements transport.Endpoint.
func (e *Endpoint) Links(c transport.Channel, counters *observe.LinkCounters) transport.Links {
	layout := &e.layout
	ls := &Links{
		endpoint: e,
		channel:  c,
		layout:   layout,
		links:    make([]*Link, len(e.config.WorldRanks)),
		doorbell: e.own.Status().Doorbell(c),
		leader:   new(team.Leader),
	}
	all := make([]Link, len(e.config.Peers))
	for index, peer := range e.members {
		if index == e.self {
			continue
		}
		ls.links[peer] = &all[peerNumber(e.self, index)]
		*ls.links[peer] = Link{
			out:      queue{directory: layout.directory(e.own, c, e.self, index)},
			in:       queue{directory: layout.directory(e.segments[index], c, index, e.self)},
			mask:     uint64(layout.depth - 1),
			index:    index,
			peer:     peer,
			doorbell: e.segments[index].Status().Doorbell(c),
			links:    ls,
			counters: counters,
		}
		ls.links[peer].cells.init(layout, c)
	}
	return ls
}

// UseTeam implements transport.TeamUser.
func (ls *Links) UseTeam(leader *team.Leader) { ls.leader = leader }

// To implements transport.Links.
func (ls *Links) To(rank int) transport.Link {
	if ls.links[rank] == nil {
		return nil
	}
	return ls.links[rank]
}

// Progress implements transport.Links. A message is in its receiver's memory as soon as it is sent.
func (*Links) Progress() (moved bool, err error) { return false, nil }

// Unsent implements transport.Links.
func (*Links) Unsent() int { return -1 }

// Waiting implements transport.Links.
func (ls *Links) Waiting() bool { return ls.waiting }

// Arm implements transport.Links.
func (ls *Links) Arm() (pollAgain bool) {
	if atomic.SwapUint32(&ls.doorbell.armed, 1) != 0 {
		return false
	}
	ls.waiting = false
	return true
}

// Sleep implements transport.Links.
func (ls *Links) Sleep(limit time.Duration) error {
	ls.waiting = false
	futexWait(&ls.doorbell.armed, limit)
	return nil
}

// Wake implements transport.Links. The rank's segment must still be mapped.
func (ls *Links) Wake() { ls.doorbell.Wake() }
