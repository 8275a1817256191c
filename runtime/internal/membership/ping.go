package membership

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// ping asks a peer for a pong.
type ping struct {
	Sent time.Duration `json:"sent"` // by the sender's clock
	// First marks the ping that measures a new connection. Any other may have waited for the dial.
	First bool `json:"first,omitempty"`
}

// pong answers a ping, and returns it.
type pong struct {
	ping
	// Awaits has the world ranks that the sender's calls are waiting for, in all its communicators.
	Awaits []int `json:"awaits,omitempty"`
	// Comms says in which calls it waits, and which messages it has not received.
	Comms []status.Comm `json:"comms,omitempty"`
	// RoundsAwait has those that each of its recovery rounds is waiting for, by reconfig.Config.Comm.
	RoundsAwait map[uint64][]int `json:"rounds,omitempty"`

	trip time.Duration
}

// pinger makes round trips on the control connections. A peer answers whatever its program is doing.
type pinger struct {
	session *Session
	latest  map[int]*pong // by peer; the session's lock guards it
	slowest atomic.Int64  // the longest round trip of a first ping; it is written under that lock
}

// ask pings the peers. It returns a function that gives a peer's answer to this ping or a later one, or nil.
func (p *pinger) ask(peers ...int) (answerOf func(peer int) *pong) {
	s := p.session
	sent := s.now()
	for _, peer := range peers {
		s.topic.Post(peer, message{Ping: &ping{Sent: sent}})
	}
	return func(peer int) *pong {
		s.mu.Lock()
		defer s.mu.Unlock()
		if answer := p.latest[peer]; answer != nil && answer.Sent >= sent {
			return answer
		}
		return nil
	}
}

// waiting describes this rank's own waits, as a pong does.
func (p *pinger) waiting() []status.Comm {
	if s := p.session.settings.Load(); s != nil && s.Waiting != nil {
		return s.Waiting()
	}
	return nil
}

func (p *pinger) answer(peer int, m ping) {
	s, answer := p.session, pong{ping: m, Comms: p.waiting(), RoundsAwait: map[uint64][]int{}}
	s.mu.Lock()
	for _, g := range s.groups {
		answer.Awaits = append(answer.Awaits, g.Timeouts.awaitedWorldRanks()...)
	}
	for comm, r := range s.rounds {
		// That a round is waiting for the asker tells the asker nothing.
		if awaited := slices.DeleteFunc(r.node.Awaited(), func(rank int) bool { return rank == peer }); len(awaited) > 0 {
			answer.RoundsAwait[comm] = awaited
		}
	}
	s.mu.Unlock()
	s.tell(message{Pong: &answer}, peer)
}

func (p *pinger) receive(peer int, answer *pong) {
	s := p.session
	answer.trip = s.now() - answer.Sent
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer.First {
		p.slowest.Store(max(p.slowest.Load(), int64(answer.trip)))
	}
	// The pings of two goroutines may have overtaken each other.
	if last := p.latest[peer]; last == nil || last.Sent <= answer.Sent {
		p.latest[peer] = answer
	}
	s.signalChange()
}

// stretch lengthens the time that peers have for an answer by what the slowest connection needs for a handshake.
func (p *pinger) stretch(limit time.Duration) time.Duration {
	const tripsPerHandshake = 6
	return limit + min(tripsPerHandshake*time.Duration(p.slowest.Load()), 10*limit)
}

// replyTime is how long a rank waits for a peer to answer a question. Only a peer that is stopped needs longer.
func (p *pinger) replyTime() time.Duration { return p.stretch(tuning.StatusReplyTime.Duration()) }
