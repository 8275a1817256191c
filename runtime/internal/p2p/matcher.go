package p2p

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Group is what a Matcher needs of its communicator's members. *membership.Group implements it.
type Group interface {
	ErrorFlag() bool
	AsyncError() *fault.Error
	Exits() int
	PeerExit(rank int) *fault.Error
	PeerDeath(rank int) *fault.Error
	ConnectAll()
	Recovers() bool
	AskToDrain(rank int)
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

// Communicator is what else a Matcher needs of its communicator.
type Communicator interface {
	// OpenLinks is called once, when the links are first needed.
	OpenLinks() transport.Set
	// Protocol chooses how to send a message of so many bytes to a rank.
	Protocol(rank, bytes int) tuning.Protocol
	// CallsEnded returns a number that changes whenever a call of this rank ends, on any communicator.
	CallsEnded() uint64
}

// Config is what a Matcher works with.
type Config struct {
	Rank, Size   int
	Communicator Communicator
	Group        Group
	Timeouts     Timeouts
	Status       StatusPoll
	// EagerLimit is the size of the longest eager message, and UnexpectedMax the most memory that unexpected messages may take.
	EagerLimit, UnexpectedMax int
	Leader                    *team.Leader
	Stats                     *observe.CallStats
	// Relax is that of the progress loop.
	Relax func() (away time.Duration)
}

// Matcher is one rank's end of all sends and receives on a communicator.
// Only the progress loop's driver may use its methods, unless they say otherwise.
type Matcher struct {
	Config
	// opened is set once links and peers are. closing is set by BeginClose.
	opened, closing atomic.Bool
	links           transport.Set
	peers           []peer // By rank.
	// hasConnections says that some link may hold a message back.
	hasConnections bool

	batches []*Batch // The pending ones, in no order.
	// operations counts those of the batches that have not ended, and sends those of them that are sends.
	operations, sends int
	endedBatches      uint64
	// active lists the ranks that an operation or a drain request depends on, and perhaps some that none does any more.
	active []*peer
	// posted has the receives that have no message yet. anySource counts those that take one from any rank.
	posted     table[op]
	anySource  int
	unexpected unexpectedMessages
	// firstPolled is the rank that a receive from any rank looks at first. It goes round, so that no sender starves.
	firstPolled int
	// draining counts the drain requests that are being served. lastInspected is where DrainFull has got to.
	draining, lastInspected int

	// waitedAlone is the wait of a receive that TryAlone has given up. It counts for the next batch.
	waitedAlone time.Duration
	signature   plan.Signature // Of the frame being sent.
	// linkErr and fatal wait for Check. fatal fails the communicator even with recovery on.
	linkErr     error
	linkErrSide side
	fatal       *fault.Error
	checks      checkState
	shown       shownState
}

// Init prepares a zero matcher. It takes no memory until it is first used.
func (m *Matcher) Init(config Config) {
	m.Config = config
	m.emptyTables()
}

func (m *Matcher) emptyTables() {
	m.posted = newReceiveTable[op]()
	m.unexpected = unexpectedMessages{table: newMessageTable[message]()}
}

// IsOpen reports whether the matcher has been used. It is safe from any goroutine.
func (m *Matcher) IsOpen() bool { return m.opened.Load() }

func (m *Matcher) open() {
	if m.peers != nil {
		return
	}
	m.links = m.Communicator.OpenLinks()
	m.links.UseTeam(m.Leader)
	m.peers = make([]peer, m.Size)
	for rank := range m.peers {
		p := &m.peers[rank]
		p.init(rank, m.links.To(rank))
		m.hasConnections = m.hasConnections || p.connection != nil
	}
	m.opened.Store(true)
}

// Admit makes a batch pending. It must have at least one operation.
func (m *Matcher) Admit(b *Batch) {
	m.open()
	b.index, b.left, b.err, b.moved = len(m.batches), len(b.ops), nil, true
	m.batches = append(m.batches, b)
	ops := b.ops // The batch may end, and be reused, with its last operation.
	m.operations += len(ops)
	for i := range ops {
		o := &ops[i]
		o.batch, o.awaited, o.state = b, o.peer, unposted
		if o.kind == tuning.Send {
			o.state = sending
			m.sends++
		}
	}
	m.recordStart(b)
	if m.waitedAlone > 0 {
		m.AddWait(m.waitedAlone)
		m.waitedAlone = 0
	}
	if m.fatal == nil {
		m.fatal = m.Group.AsyncError()
	}
	if m.fatal == nil && b.Context.Err() != nil {
		m.refuse(b, diagnose.Blame{}.ContextError(b.Context, m.Rank).InCall(&ops[0]))
		return
	}
	for i := 0; m.fatal == nil && i < len(ops); i++ {
		if o := &ops[i]; o.kind == tuning.Send {
			m.postSend(o)
		} else {
			m.postReceive(o)
		}
	}
}

// refuse ends a batch whose context has ended before it began. A peer may be waiting for a send, so that fails the communicator.
func (m *Matcher) refuse(b *Batch, err *fault.Error) {
	if b.has(sending) {
		m.fatal = err
		return
	}
	for i, ops := 0, b.ops; i < len(ops); i++ {
		m.fail(&ops[i], err)
	}
}

// activate has a rank polled.
func (m *Matcher) activate(p *peer) {
	if !p.active {
		p.active = true
		m.active = append(m.active, p)
	}
}

func (m *Matcher) isIdle() bool { return len(m.batches) == 0 && m.draining == 0 }

func (m *Matcher) hasError() bool { return m.fatal != nil || m.linkErr != nil }

// Advance implements progress.Task. It moves at most one frame to and from each rank.
func (m *Matcher) Advance(spins int) progress.Status {
	if m.checks.due && !m.isIdle() {
		return progress.NeedsCheck
	}
	for ; !m.isIdle() && !m.hasError(); spins-- {
		endedBefore := m.endedBatches
		moved := m.poll() || m.endedBatches != endedBefore
		if !moved && spins == 0 {
			moved = m.DrainFull() || m.cancelForClose()
		}
		switch {
		case m.isIdle() || m.hasError():
		case moved && m.isCheckDue():
			return progress.NeedsCheck
		case moved:
			return progress.Moved
		case spins == 0:
			return progress.Blocked
		default:
			if away := m.Relax(); away > 0 {
				m.AddWait(away)
				spins = 1
			}
		}
	}
	if m.isIdle() {
		return progress.Idle
	}
	return progress.NeedsCheck
}

// poll polls each rank that an operation or a drain request depends on, and reports whether anything has moved.
func (m *Matcher) poll() (moved bool) {
	for _, p := range m.active {
		if p.hasOutput() {
			moved = m.push(p) || moved
		}
		if m.anySource == 0 && p.isWanted() {
			moved = m.pull(p) || moved
		}
	}
	if m.anySource > 0 {
		moved = m.pullFromAll() || moved
	}
	kept := 0
	for _, p := range m.active {
		p.active = p.hasOutput() || p.isWanted()
		if p.active {
			m.active[kept] = p
			kept++
		}
	}
	m.active = m.active[:kept]
	if m.hasConnections && len(m.batches) > 0 && m.linkErr == nil {
		flushed, err := m.links.Progress()
		m.noteError(err, sendSide)
		moved = moved || flushed
	}
	return moved
}

// isWanted reports whether the rank's link is to be read, even if no receive takes a message from any rank.
func (p *peer) isWanted() bool { return p.isAwaited() || p.drain.end != nil }

func (m *Matcher) pullFromAll() (moved bool) {
	for i := range m.peers {
		p := &m.peers[(m.firstPolled+i)%len(m.peers)]
		if p.link != nil && (m.anySource > 0 || p.isWanted()) {
			moved = m.pull(p) || moved
		}
	}
	if moved {
		m.firstPolled = (m.firstPolled + 1) % len(m.peers)
	}
	return moved
}

// Links implements progress.Task.
func (m *Matcher) Links() transport.Set { return m.links }

// pending yields each operation that has not ended. None may end meanwhile.
func (m *Matcher) pending(yield func(*op) bool) {
	for _, b := range m.batches {
		for o := range b.unended {
			if !yield(o) {
				return
			}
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

// side is one of a link's two directions.
type side uint8

const (
	receiveSide side = iota
	sendSide
)

// noteError keeps a link's error for Check. One that is dropped comes again at the next poll.
func (m *Matcher) noteError(err error, s side) {
	if err != nil && m.linkErr == nil {
		m.linkErr, m.linkErrSide = err, s
	}
}
