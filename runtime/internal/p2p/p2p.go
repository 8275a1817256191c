// Package p2p matches sends with receives, and moves their data.
//
// A message travels in pieces that each carry its signature, so a receiver learns its tag, type and length from
// the first. Messages from one rank arrive in order. Each goes to the first posted receive that matches it. If none does,
// and a receive is waiting for a later message, it is copied to the heap and becomes an unexpected message.
//
// A [Matcher] is a task of the progress loop. It never waits for any one operation, so two that are both pending cannot block each other.
package p2p

import (
	"context"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Group is what a Matcher needs to know of its communicator's members. *membership.Group implements it.
type Group interface {
	ErrorFlag() bool
	AsyncError() *fault.Error
	PeerExit(rank int) *fault.Error
	Recovers() bool
	// Fail may block, so only Check calls it.
	Fail(err *fault.Error) *fault.Error
}

// Timeouts ends the wait of a batch. *membership.Timeouts implements it.
type Timeouts interface {
	SetAwaited(c transport.Channel, ranks []int)
	Remaining(ctx context.Context, timer *membership.Timer) time.Duration
	// Check may block, so only the Matcher's Check calls it.
	Check(ctx context.Context, timer *membership.Timer, call membership.Call) *fault.Error
}

// StatusPoll finds out why a link has ended, and may block. *membership.StatusPoll implements it.
type StatusPoll interface {
	ExplainLoss(l *transport.Lost, call any) *fault.Error
}

// Config is what a Matcher works with.
type Config struct {
	Rank, Size int
	Links      transport.Set
	Group      Group
	Timeouts   Timeouts
	Status     StatusPoll
	// Protocol chooses how to send a message of so many bytes to a rank.
	Protocol func(rank, bytes int) tuning.Protocol
	Tier     tuning.Tier
	Stats    *observe.CallStats
}

// Matcher is one rank's end of all sends and receives on a communicator. Only the progress loop's driver uses it.
type Matcher struct {
	Config
	// copier streams the pieces of long messages into their buffers. The next two are its working memory.
	copier   kernels.Kernel
	copyArgs kernels.Args
	streamed [2]unsafe.Pointer

	batches []*Batch // The pending ones, in no order.
	peers   []peer   // By rank.
	// hasConnections says that some link may hold a message back.
	hasConnections bool
	// active lists the ranks that a pending operation names, and perhaps some that none names any more.
	active []int
	// posted has the receives that have no message yet, in order of issue. anySource counts those that take one from any rank.
	posted    queue
	anySource int
	// firstPolled is the rank that a receive from any rank looks at first. It goes round, so that no sender starves.
	firstPolled int
	unexpected  []*message

	signature plan.Signature // Of the message being sent.
	// lastSend is the peer of the last send that TryAllAlone was given, or nil.
	lastSend *peer
	// linkErr and fatal wait for Check. fatal fails the communicator even with recovery on.
	linkErr error
	fatal   *fault.Error
	// moves counts the calls of Advance that have moved anything, and lastCheck is when Check last ran, by observe.Now.
	moves     uint
	lastCheck time.Duration
	// showsStalls says that the flight recorder has been told of stalled operations.
	showsStalls bool
}

// peer is the state of the traffic with one rank.
type peer struct {
	// link is nil at this rank. The next three are link again, if it has that ability.
	link       transport.Link
	connection transport.Connection
	receiver   transport.InPlaceReceiver
	prefetcher transport.Prefetcher
	bulkFrom   int // The size from which a message has so many pieces that their pace shows.

	// choice is that of the last send, and serves the next one if it has the same size.
	choice sendChoice

	active   bool  // It is listed in Matcher.active.
	sends    queue // In order of issue.
	posted   int   // The receives that name this rank and have no message yet.
	incoming *message
	expected message // What incoming points to, if it goes straight to a receive.

	// exitSeen is set once the rank is known to have exited, and drained once nothing more can come from it.
	exitSeen, drained bool
	// Each of these is the error of all later operations in one direction, once a message there has been given up halfway.
	tornSend, tornReceive *fault.Error
}

// New returns a matcher with nothing pending.
func New(config Config) *Matcher {
	m := &Matcher{Config: config, copier: kernels.Copy(config.Tier), peers: make([]peer, config.Size)}
	for rank := range m.peers {
		p := &m.peers[rank]
		p.link = config.Links.To(rank)
		if p.link == nil {
			continue
		}
		p.connection, _ = p.link.(transport.Connection)
		m.hasConnections = m.hasConnections || p.connection != nil
		p.receiver, _ = p.link.(transport.InPlaceReceiver)
		p.prefetcher, _ = p.link.(transport.Prefetcher)
		p.choice.bytes = -1
		p.bulkFrom = int(tuning.Depth.Value()) * p.link.Capacity(transport.Mode{Protocol: tuning.Simple})
	}
	return m
}

// Admit makes a batch pending. It must have at least one operation.
func (m *Matcher) Admit(b *Batch) {
	b.index, b.left, b.err, b.moved = len(m.batches), len(b.ops), nil, true
	m.batches = append(m.batches, b)
	ops := b.ops // The batch may end, and be reused, with its last operation.
	m.Stats.StartSpan(&b.span, ops[0].kind, ops[0].bytes)
	if m.fatal == nil {
		m.fatal = m.Group.AsyncError()
	}
	if m.fatal == nil && b.Context.Err() != nil {
		m.fatal = diagnose.Blame{}.ContextError(b.Context, m.Rank).InCall(&ops[0])
	}
	for i := 0; m.fatal == nil && i < len(ops); i++ {
		op := &ops[i]
		op.batch = b
		if op.kind == tuning.Send {
			m.fatal = m.postSend(op)
		} else {
			m.fatal = m.postReceive(op)
		}
	}
}

// activate has a rank polled.
func (m *Matcher) activate(rank int) {
	if p := &m.peers[rank]; !p.active {
		p.active = true
		m.active = append(m.active, rank)
	}
}

// Advance implements progress.Task. It moves at most one piece to and from each rank.
func (m *Matcher) Advance(spins int) progress.Status {
	for ; m.fatal == nil && m.linkErr == nil; spins-- {
		if len(m.batches) == 0 {
			return progress.Idle
		}
		moved := m.poll()
		switch {
		case m.fatal != nil || m.linkErr != nil:
		case len(m.batches) == 0:
			return progress.Idle
		case moved && m.isCheckDue():
			return progress.NeedsCheck
		case moved:
			return progress.Moved
		case spins == 0:
			return progress.Blocked
		default:
			memops.Relax()
		}
	}
	return progress.NeedsCheck
}

// poll polls each rank that an operation is waiting for, and reports whether anything has moved.
func (m *Matcher) poll() (moved bool) {
	kept := 0
	for _, rank := range m.active {
		p := &m.peers[rank]
		if p.sends.first != nil {
			moved = m.push(rank) || moved
		}
		if m.anySource == 0 && p.isAwaited() {
			moved = m.pull(rank) || moved
		}
		p.active = p.sends.first != nil || p.isAwaited()
		if p.active {
			m.active[kept] = rank
			kept++
		}
	}
	m.active = m.active[:kept]
	if m.anySource > 0 {
		moved = m.pullFromAll() || moved
	}
	if m.hasConnections && len(m.batches) > 0 && m.linkErr == nil {
		var flushed bool
		flushed, m.linkErr = m.Config.Links.Progress()
		moved = moved || flushed
	}
	return moved
}

// isAwaited reports whether a receive is waiting for this rank in particular.
func (p *peer) isAwaited() bool {
	return p.posted > 0 || p.incoming != nil && p.incoming.receive != nil
}

func (m *Matcher) pullFromAll() (moved bool) {
	for i := range m.peers {
		rank := (m.firstPolled + i) % len(m.peers)
		if p := &m.peers[rank]; p.link != nil && (m.anySource > 0 || p.isAwaited()) {
			moved = m.pull(rank) || moved
		}
	}
	if moved {
		m.firstPolled = (m.firstPolled + 1) % len(m.peers)
	}
	return moved
}

// Links implements progress.Task.
func (m *Matcher) Links() transport.Set { return m.Config.Links }

// AddWait implements progress.Task. The wait is not for any one rank.
func (m *Matcher) AddWait(d time.Duration) { m.Stats.AddWait(m.Rank, d) }

// pending calls yield for each operation that has not ended, with the rank that it waits for or call.AnySource.
func (m *Matcher) pending(yield func(*op, int) bool) {
	for _, rank := range m.active {
		p := &m.peers[rank]
		if p.incoming != nil && p.incoming.receive != nil && !yield(p.incoming.receive, rank) {
			return
		}
		for op := p.sends.first; op != nil; op = op.next {
			if !yield(op, rank) {
				return
			}
		}
	}
	for op := m.posted.first; op != nil; op = op.next {
		if !yield(op, op.peer) {
			return
		}
	}
}

// suspects lists the ranks that an operation for rank might be waiting for.
func (m *Matcher) suspects(rank int) []int {
	if rank != call.AnySource {
		return []int{rank}
	}
	var others []int
	for other := range m.peers {
		if other != m.Rank || m.Size == 1 {
			others = append(others, other)
		}
	}
	return others
}
