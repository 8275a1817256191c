package p2p

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// isCheckDue follows a poll that has moved something. The loop checks only a task that is blocked, so
// this keeps steady traffic from hiding a failure, an ended context, or a batch that has stalled.
func (m *Matcher) isCheckDue() bool {
	const movesPerClock, period = 16, 10 * time.Millisecond
	m.moves++
	if m.Group.AsyncError() != nil || m.batches[m.moves%uint(len(m.batches))].Context.Err() != nil {
		return true
	}
	return m.moves%movesPerClock == 0 && observe.Now()-m.lastCheck > period
}

// Check implements progress.Task.
func (m *Matcher) Check() time.Duration {
	m.lastCheck = observe.Now()
	limit := tuning.CompareTime.Duration()
	switch {
	case m.fatal != nil:
	case m.linkErr != nil:
		m.handleLinkError()
	default:
		limit, m.fatal = m.checkBatches(limit)
		if m.fatal == nil && !m.checkExits() {
			m.reportStalls()
			return max(limit, time.Microsecond)
		}
	}
	if m.fatal != nil {
		m.failAll()
	}
	return 0
}

// checkBatches returns an error if the communicator has failed, or a batch's context or time has run out.
// Otherwise it shortens limit to when one may.
func (m *Matcher) checkBatches(limit time.Duration) (time.Duration, *fault.Error) {
	for _, b := range m.batches {
		if err := m.Group.AsyncError(); err != nil {
			return 0, err
		}
		if b.moved {
			b.moved, b.stall, b.timeout = false, stopwatch.Watch{}, membership.Timer{}
		}
		b.timeout.Stalled = b.stall.Elapsed()
		b.timeout.Waited = b.timeout.Stalled
		if err := m.checkTimeouts(b); err != nil {
			return 0, err
		}
		limit = min(limit, m.Timeouts.Remaining(b.Context, &b.timeout))
	}
	return limit, nil
}

func (m *Matcher) checkTimeouts(b *Batch) *fault.Error {
	if m.Timeouts.Remaining(b.Context, &b.timeout) > 0 {
		return nil
	}
	for o, rank := range m.pending {
		if o.batch != b {
			continue
		}
		blame := func(bool) diagnose.Blame {
			return diagnose.Blame{Ranks: m.suspects(rank), Omission: diagnose.Unmatched}
		}
		return m.Timeouts.Check(b.Context, &b.timeout, membership.Call{Name: o, Blame: blame})
	}
	return nil
}

// checkExits ends the operations that wait only for ranks that have gone. It reports whether anything has changed.
func (m *Matcher) checkExits() (changed bool) {
	for o, rank := range m.pending {
		var err *fault.Error
		if rank == call.AnySource {
			changed, err = m.checkAllSenders(o)
		} else {
			changed, err = m.checkPeer(o, rank)
		}
		if err != nil {
			m.losePeer(rank, err)
		}
		if changed || err != nil {
			return true
		}
	}
	return false
}

// checkPeer returns an error if an operation can never end. pollAgain says that one more poll will tell.
func (m *Matcher) checkPeer(o *op, rank int) (pollAgain bool, _ *fault.Error) {
	p, exit := &m.peers[rank], m.Group.PeerExit(rank)
	switch {
	case o.kind == tuning.Recv && p.tornReceive != nil:
		return false, p.tornReceive.InCall(o)
	case exit == nil:
		return false, nil
	case o.flushing && (m.isFlushed(p) || m.linkErr != nil):
		return true, nil
	case o.kind == tuning.Recv && !p.drained:
		return m.noteExit(p), nil
	}
	return false, exit.InCall(o)
}

// noteExit has the next poll of a rank that has exited find out whether it has left a message. It reports whether that is news.
// A connection shows its own end, and may deliver until then.
func (m *Matcher) noteExit(p *peer) bool {
	news := !p.exitSeen && p.connection == nil
	p.exitSeen = true
	return news
}

// checkAllSenders is checkPeer for a receive from any rank.
func (m *Matcher) checkAllSenders(o *op) (pollAgain bool, _ *fault.Error) {
	for rank := range m.peers {
		p := &m.peers[rank]
		switch {
		case rank == m.Rank && m.Size > 1, p.drained, p.tornReceive != nil:
		case p.connection != nil:
			p.connection.Connect() // Its end can show only once it is connected.
			return pollAgain, nil
		case m.Group.PeerExit(rank) == nil:
			return pollAgain, nil
		default:
			m.noteExit(p)
			pollAgain = true
		}
	}
	if pollAgain {
		return true, nil
	}
	if err := m.Group.AsyncError(); err != nil {
		return false, err
	}
	return false, fault.New(errcode.RankFailed, "all other ranks have closed or exited").InCall(o).Blaming(m.suspects(call.AnySource)...)
}

func (m *Matcher) handleLinkError() {
	err := m.linkErr
	m.linkErr = nil
	lost, isLost := errors.AsType[*transport.Lost](err)
	if !isLost {
		m.fatal = fault.From(err)
		return
	}
	var name any = "recv from any rank"
	for o, rank := range m.pending {
		if rank == lost.Peer {
			name = o
			break
		}
	}
	m.losePeer(lost.Peer, m.Status.ExplainLoss(lost, name))
}

// survivesExits reports whether the loss of a rank leaves the communicator usable.
func (m *Matcher) survivesExits() bool { return m.Group.Recovers() && m.Group.AsyncError() == nil }

// losePeer fails the communicator or, with recovery on, only the operations for a rank or for call.AnySource.
// Their batches report the error once their other operations have ended too.
func (m *Matcher) losePeer(rank int, err *fault.Error) {
	// After a failed system call here, the peer would go on waiting for a rank that cannot connect.
	if !m.survivesExits() || err.Code == errcode.System {
		m.fatal = err
		return
	}
	var lost []*op
	for o, awaited := range m.pending {
		if awaited == rank {
			lost = append(lost, o)
		}
	}
	var kept queue
	for m.posted.first != nil {
		o := m.posted.first
		m.posted.remove(o, nil)
		if o.peer == rank {
			*m.postedCount(o)--
		} else {
			kept.push(o)
		}
	}
	m.posted = kept
	if rank != call.AnySource {
		m.forgetTraffic(rank, err)
	}
	for _, o := range lost {
		o.batch.err = err
		m.finish(o)
	}
}

// forgetTraffic drops the sends to a rank, and the message that was coming from it. A direction in which
// a message is given up halfway stays closed, because its pieces would pass for those of the next.
func (m *Matcher) forgetTraffic(rank int, cause *fault.Error) {
	p := &m.peers[rank]
	if p.incoming == nil && p.sends.first == nil {
		return
	}
	torn := fault.New(cause.Code, "an earlier message between ranks %d and %d was lost halfway", m.Rank, rank).Blaming(cause.Ranks...)
	if p.incoming != nil {
		m.unexpected = slices.DeleteFunc(m.unexpected, func(msg *message) bool { return msg == p.incoming })
		p.tornReceive = torn
	}
	if o := p.sends.first; o != nil && 0 < o.sent && o.sent < o.bytes {
		p.tornSend = torn
		if p.connection != nil && m.survivesExits() {
			p.connection.EndSends()
		}
	}
	p.sends, p.incoming, p.expected = queue{}, nil, message{}
}

// failAll fails the communicator with m.fatal, and ends all that is pending.
func (m *Matcher) failAll() {
	cause, batches := m.fatal, m.batches
	isAboutCause := func(o op) bool { return cause.IsAbout(o.String()) }
	// Other ranks would take "send to rank 3" for their own call.
	told := cause
	if slices.ContainsFunc(batches, func(b *Batch) bool { return slices.ContainsFunc(b.ops, isAboutCause) }) {
		attributed := *cause
		attributed.Message, attributed.Call = fmt.Sprintf("rank %d's %s", m.Rank, cause.Message), ""
		told = &attributed
	}
	failure := m.Group.Fail(told)

	m.batches, m.posted, m.anySource, m.unexpected = nil, queue{}, 0, nil
	m.fatal, m.linkErr = nil, nil
	for rank := range m.peers {
		m.peers[rank].posted = 0
		m.forgetTraffic(rank, failure)
	}
	for _, b := range batches {
		if failure == told && slices.ContainsFunc(b.ops, isAboutCause) {
			b.err = cause
		} else {
			first := slices.IndexFunc(b.ops, func(o op) bool { return !o.ended })
			b.err = failure.ForCall(b.ops[first].String())
		}
		m.endBatch(b)
	}
}
