package comm

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/p2p"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// messages is a communicator's sends and receives: the matcher, and the loop that decides which goroutine may use it.
// Its methods are safe from any goroutine.
type messages struct {
	comm    *Comm
	loop    *progress.Loop
	matcher p2p.Matcher
}

func (m *messages) init(c *Comm, config progress.Config) {
	m.comm = c
	m.loop = progress.New(config, &m.matcher)
	m.matcher.Init(p2p.Config{
		Rank:          c.rank,
		Size:          c.size,
		Communicator:  m,
		Group:         c.group,
		Timeouts:      &c.group.Timeouts,
		Status:        &c.group.Status,
		EagerLimit:    int(tuning.EagerLimit),
		UnexpectedMax: int(c.unexpectedMax),
		Leader:        m.loop.Leader(),
		Relax:         m.loop.Relax,
		Stats:         &c.record.P2P,
	})
}

// OpenLinks implements p2p.Communicator.
func (m *messages) OpenLinks() transport.Set {
	return m.comm.group.Endpoints.Links(transport.PointToPoint, &m.comm.record.P2P.LinkCounters)
}

// Protocol implements p2p.Communicator. It chooses by the link that the send takes.
func (m *messages) Protocol(rank, bytes int) tuning.Protocol {
	c := m.comm
	link := c.transports.ClassTo(c.group.WorldRanks()[rank])
	return c.tuner.ProtocolOn(link, tuning.Send, int64(bytes))
}

// CallsEnded implements p2p.Communicator.
func (m *messages) CallsEnded() uint64 { return m.comm.observer.CallsEnded() }

// run makes checked sends and receives, none of which is for call.NoPeer, and waits for them.
func (m *messages) run(ctx context.Context, calls []call.Args) error {
	done := m.tryAlone(ctx, calls)
	if done == len(calls) {
		return nil
	}
	s := m.comm.submissions.take(m.comm)
	s.ctx = ctx
	s.addMessages(calls[done:])
	return s.run()
}

// tryAlone is Matcher.TryAlone, if nothing is pending.
func (m *messages) tryAlone(ctx context.Context, calls []call.Args) (done int) {
	if !m.loop.TryAcquire() {
		return 0
	}
	done = m.matcher.TryAlone(ctx, calls, m.loop.Spins())
	m.loop.Release()
	return done
}

// assist is for a goroutine that is waiting in a collective. It advances the pending sends and receives, or else drains the full links.
func (m *messages) assist() {
	switch {
	case !m.matcher.IsOpen():
	case m.loop.TryAcquire():
		m.matcher.DrainFull()
		m.loop.Release()
	default:
		m.loop.Assist()
	}
}

// Drain implements membership.Drainer. The background worker does the draining, unless the program is in a call.
func (m *messages) Drain(rank int) { m.loop.Post(&drainRequest{messages: m, rank: rank}) }

// drainRequest is a submission that has the matcher drain one rank's link.
type drainRequest struct {
	progress.Request
	messages *messages
	rank     int
}

// Admit implements progress.Submission.
func (r *drainRequest) Admit() {
	r.messages.matcher.Drain(r.rank, func() { r.messages.loop.Complete(&r.Request) })
}

// close refuses further calls, waits for the pending sends, and cancels the receives that have no message by then.
func (m *messages) close() {
	m.matcher.BeginClose()
	m.loop.Close()
}
