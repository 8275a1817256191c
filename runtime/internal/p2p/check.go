package p2p

import (
	"context"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// pausePerWork limits checks that may take long to a share of the time: each is followed by a pause so many times as long.
const pausePerWork = 20

// checkState is what Check keeps from one call to the next. Its points in time are by observe.Now.
type checkState struct {
	moves uint // The calls of Advance that have moved anything.
	// last is when Check last ran, and nextScan is when it may look at every batch again.
	last, nextScan time.Duration
	// clock is the reading of watch at the last scan. The batches' stalls and the full buffer are timed by it.
	watch stopwatch.Watch
	clock time.Duration
	// pollAgain says that a check has changed something, so the driver must not sleep.
	pollAgain bool
	// due asks for a Check before the next poll.
	due bool
	// settledExits is how many exits Group had when no death was left to report.
	settledExits int

	// fullSince is the clock since when the buffer of unexpected messages has been full while none was received.
	// taken is the count of received ones at the last scan.
	fullSince time.Duration
	taken     uint64
	isFull    bool
	// nextTrace is when the end of a receive's context may next be traced to its cause.
	nextTrace time.Duration

	// callsEnded is the last result of Communicator.CallsEnded, and callsEndedAt is when that was called.
	callsEnded   uint64
	callsEndedAt time.Duration
	// isWorking says that this result differed from the one before, so the rank is ending calls.
	isWorking bool
	// connected says that Group.ConnectAll has been called.
	connected bool
}

// isCheckDue follows a poll that has moved something. The loop checks only a task that is blocked, so
// this keeps steady traffic from hiding a failure, an ended context, or a batch that has stalled.
func (m *Matcher) isCheckDue() bool {
	const movesPerClock, period = 16, 10 * time.Millisecond
	m.checks.moves++
	return m.Group.AsyncError() != nil || m.checks.moves%movesPerClock == 0 && observe.Now()-m.checks.last > period
}

// Check implements progress.Task.
func (m *Matcher) Check() time.Duration {
	now, endedBefore := observe.Now(), m.endedBatches
	m.checks.last, m.checks.pollAgain, m.checks.due = now, false, false
	if !m.hasError() {
		m.fatal = m.Group.AsyncError()
	}
	var limit time.Duration
	switch {
	case m.fatal != nil:
	case m.linkErr != nil:
		m.handleLinkError()
	case m.checkDrains(now) || m.checkExits():
	default:
		limit = max(m.scan(now), time.Microsecond)
	}
	if m.fatal != nil {
		m.failAll()
	}
	if m.checks.pollAgain || m.endedBatches != endedBefore {
		return 0
	}
	return limit
}

// scan checks every batch, and returns the time until one may need that again. With many operations
// pending it pauses between scans, so that they take a fixed share of the time.
func (m *Matcher) scan(now time.Duration) (limit time.Duration) {
	const manyOperations = 64
	c := &m.checks
	if m.operations > manyOperations && now < c.nextScan {
		c.watch.Elapsed()
		return c.nextScan - now
	}
	c.clock = c.watch.Elapsed()
	c.isFull = m.isFull()
	if !c.isFull || m.unexpected.taken != c.taken {
		c.fullSince, c.taken = c.clock, m.unexpected.taken
	}
	limit = tuning.CompareTime.Duration()
	// A batch that ends gives its place to the last, which has been checked.
	for i := len(m.batches) - 1; i >= 0 && m.fatal == nil; i-- {
		limit = min(limit, m.checkBatch(m.batches[i]))
	}
	if m.fatal == nil {
		m.reportStalls()
	}
	// A scan that was preempted, or has waited for a peer, says nothing about the next.
	const mostPerOperation = 2 * time.Microsecond
	end := observe.Now()
	c.nextScan = end + pausePerWork*min(end-now, time.Duration(m.operations)*mostPerOperation)
	return limit
}

// checkBatch acts if a batch's context or time has run out, or if there is no room for the messages that it is waiting
// behind. It returns the time until the batch may need another check. The batch may have ended by then.
func (m *Matcher) checkBatch(b *Batch) time.Duration {
	if b.moved {
		b.moved, b.movedAt, b.timeout, b.excused = false, m.checks.clock, membership.Timer{}, 0
	}
	b.stalled = m.checks.clock - b.movedAt
	if !m.isWaitingFor(b) {
		b.timeout, b.excused = membership.Timer{}, b.stalled
	}
	b.timeout.Stalled = b.stalled - b.excused
	b.timeout.Waited = b.timeout.Stalled

	if b.Context.Err() != nil {
		m.giveUp(b)
		return tuning.CompareTime.Duration()
	}
	if m.checks.isFull && m.interestIn(b) != progress.Ignored && m.checkRoom(b) {
		return 0
	}
	if m.Timeouts.Remaining(b.Context, &b.timeout) <= 0 {
		// Timeouts must not see the context, which may have ended just now.
		m.fatal = m.Timeouts.Check(context.Background(), &b.timeout, m.describe(b))
	}
	return m.Timeouts.Remaining(b.Context, &b.timeout)
}

func (m *Matcher) interestIn(b *Batch) progress.Interest {
	if m.closing.Load() {
		return progress.Awaited
	}
	return b.Submitter.Interest()
}

// isWaitingFor reports whether the program may be held up by a batch, so that the timeouts run.
// A program that has a receive's channel may only be selecting on it now and then, and is not held up while it ends other calls.
func (m *Matcher) isWaitingFor(b *Batch) bool {
	interest := m.interestIn(b)
	if interest != progress.Subscribed || b.has(sending) {
		return interest >= progress.Subscribed
	}
	c := &m.checks
	if c.last-c.callsEndedAt > tuning.CompareTime.Duration()/2 {
		ended := m.Communicator.CallsEnded()
		c.isWorking, c.callsEnded, c.callsEndedAt = ended != c.callsEnded, ended, c.last
	}
	return !c.isWorking
}

// describe presents a batch to Timeouts as the first of its operations that has not ended.
func (m *Matcher) describe(b *Batch) membership.Call {
	o := &b.ops[slices.IndexFunc(b.ops, func(o op) bool { return o.state != ended })]
	return membership.Call{Name: o, Blame: func(bool) diagnose.Blame {
		blame := m.blame(o)
		blame.Note = m.noteOnUnreceived(b)
		return blame
	}}
}

func (m *Matcher) blame(o *op) diagnose.Blame {
	return diagnose.Blame{Ranks: m.suspects(o.awaited), Omission: diagnose.Unmatched}
}

// giveUp follows the end of a batch's context. It ends the receives that have no message yet. One that has a message
// goes on for as long as that keeps coming. A send cannot be taken back, and fails the communicator.
func (m *Matcher) giveUp(b *Batch) {
	switch {
	case b.has(sending), !b.has(posted) && m.hasSilentSender(b):
		m.fatal = m.Timeouts.Check(b.Context, &b.timeout, m.describe(b))
	case b.has(posted):
		err := m.contextError(b)
		// A failure that has come meanwhile says more.
		if m.fatal = m.Group.AsyncError(); m.fatal == nil {
			m.withdraw(b, err)
		}
	}
}

// hasSilentSender reports whether a batch of matched receives has used up its grace. A message that
// is queued behind others from the same rank has not, for as long as those keep coming.
func (m *Matcher) hasSilentSender(b *Batch) bool {
	for o := range b.unended {
		if min(b.stalled, m.checks.clock-m.peers[o.awaited].heardAt) >= tuning.MatchedGrace.Duration() {
			return true
		}
	}
	return false
}

// contextError asks other ranks for the cause only after a long wait, since a short deadline is
// a way to poll. Asking a stopped rank takes long and holds up all other messages, so that is done rarely.
func (m *Matcher) contextError(b *Batch) *fault.Error {
	c, start := m.describe(b), observe.Now()
	if b.timeout.Stalled < tuning.CompareTime.Duration() || start < m.checks.nextTrace {
		return c.Blame(false).ContextError(b.Context, m.Rank).InCall(c.Name)
	}
	err := m.Timeouts.Check(b.Context, &b.timeout, c)
	end := observe.Now()
	m.checks.nextTrace = end + pausePerWork*(end-start)
	return err
}

// withdraw fails the receives of a batch that have no message yet.
func (m *Matcher) withdraw(b *Batch, err *fault.Error) {
	for o := range b.unended {
		if o.state == posted {
			m.fail(o, err)
		}
	}
}

// BeginClose has the receives that have no message cancelled, once no send is pending. The sends come first, because
// their receivers may in turn be waiting for this rank's receives. It is safe from any goroutine.
func (m *Matcher) BeginClose() { m.closing.Store(true) }

// cancelForClose follows a poll in which nothing has moved. It reports whether it has cancelled anything.
func (m *Matcher) cancelForClose() bool {
	if m.sends > 0 || m.posted.isEmpty() || !m.closing.Load() {
		return false
	}
	closed := fault.New(errcode.Aborted, "rank %d closed its communicator before a message came", m.Rank).Blaming(m.Rank)
	for o := range m.posted.all {
		m.fail(o, closed.InCall(o))
	}
	return true
}
