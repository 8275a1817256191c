package p2p

import (
	"errors"
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// checkExits ends operations that depend on ranks that have gone. It reports whether anything has changed.
func (m *Matcher) checkExits() (changed bool) {
	for _, p := range m.active {
		if m.checkPeer(p) {
			return true
		}
	}
	return m.anySource > 0 && (m.reportDeath() || m.checkAllSenders())
}

// checkPeer ends the operations for a rank if they never can. It reports true if it has, or if one more poll will tell.
func (m *Matcher) checkPeer(p *peer) (changed bool) {
	exit := m.Group.PeerExit(p.rank)
	hasSends := p.out.sends.first != nil || p.out.cleared.first != nil || p.out.flushing != nil || len(p.out.announced) > 0
	switch {
	case !hasSends && !p.isAwaited():
		return false
	case p.isAwaited() && p.tornReceive != nil:
		exit = p.tornReceive
	case exit == nil:
		return false
	case p.out.flushing != nil && (m.isFlushed(p) || m.linkErr != nil):
		return true
	case p.isAwaited() && !p.exhausted && !p.in.refused:
		// The rank's last messages come first.
		return p.noteExit()
	case !hasSends && p.in.refused && p.in.cleared.first == nil:
		return false
	}
	m.losePeer(p.rank, exit.InCall(m.nameFor(p.rank)))
	return true
}

// noteExit has the next poll of a rank that has exited find out whether it has left a message. It reports whether that is news.
// A connection shows its own end, and may deliver until then.
func (p *peer) noteExit() (news bool) {
	if p.connection != nil {
		p.connection.Connect() // Its end can show only once it is connected.
	}
	news = !p.exitSeen && p.connection == nil
	p.exitSeen = true
	return news
}

// hasEnded reports whether nothing more can come from the rank.
func (p *peer) hasEnded() bool { return p.exhausted || p.tornReceive != nil }

// reportDeath is for receives from any rank, with recovery on. For each rank that dies it fails one of them, after that rank's last
// message. It picks one that the program has come back for, so that a receive that merely stays open cannot hide the death.
func (m *Matcher) reportDeath() (changed bool) {
	if !m.survivesExits() {
		return false
	}
	if !m.checks.connected {
		m.checks.connected = true
		m.Group.ConnectAll()
	}
	if !m.mayHaveDeathToReport() {
		return false
	}
	exits, settled := m.Group.Exits(), true
	for rank := range m.peers {
		p := &m.peers[rank]
		death := m.Group.PeerDeath(rank)
		if death == nil || p.deathReported {
			continue
		}
		settled = false
		if !p.hasEnded() && !p.in.refused {
			changed = p.noteExit() || changed
		} else if o := m.mostAwaitedFromAny(); o != nil {
			p.deathReported = true
			m.fail(o, death.InCall(o))
			return true
		}
	}
	if settled {
		m.checks.settledExits = exits
	}
	return changed
}

func (m *Matcher) mayHaveDeathToReport() bool {
	return m.Group.Exits() != m.checks.settledExits && m.Group.Recovers()
}

// mostAwaitedFromAny returns the oldest of the receives from any rank in which the program has the most interest, or nil if it has none in any.
func (m *Matcher) mostAwaitedFromAny() (best *op) {
	most := progress.Ignored
	for o := range m.posted.all {
		if interest := o.batch.Submitter.Interest(); o.peer == call.AnySource && interest > most {
			best, most = o, interest
		}
	}
	return best
}

// checkAllSenders fails the receives from any rank if no other rank is left. It reports true if it has, or if one more poll will tell.
func (m *Matcher) checkAllSenders() (changed bool) {
	for rank := range m.peers {
		p := &m.peers[rank]
		switch {
		case rank == m.Rank && m.Size > 1, p.hasEnded():
		case p.connection == nil && m.Group.PeerExit(rank) == nil:
			return false
		default:
			return p.noteExit()
		}
	}
	if m.fatal = m.Group.AsyncError(); m.fatal == nil {
		err := fault.New(errcode.RankFailed, "all other ranks have closed or exited").Blaming(m.suspects(call.AnySource)...)
		m.losePeer(call.AnySource, err.InCall(m.nameFor(call.AnySource)))
	}
	return true
}

// nameFor returns the name of an operation that depends on a rank.
func (m *Matcher) nameFor(rank int) any {
	for o := range m.pending {
		if o.awaited == rank {
			return o.String()
		}
	}
	return "recv from any rank"
}

func (m *Matcher) handleLinkError() {
	err := m.linkErr
	m.linkErr = nil
	if lost, isLost := errors.AsType[*transport.Lost](err); isLost {
		m.losePeer(lost.Peer, m.Status.ExplainLoss(lost, m.nameFor(lost.Peer)))
	} else {
		m.fatal = fault.From(err)
	}
}

// survivesExits reports whether the loss of a rank leaves the communicator usable.
func (m *Matcher) survivesExits() bool { return m.Group.Recovers() && m.Group.AsyncError() == nil }

// losePeer fails the communicator or, with recovery on, only the operations for a rank or for call.AnySource.
func (m *Matcher) losePeer(rank int, err *fault.Error) {
	var lost []*op
	for o := range m.pending {
		if o.awaited == rank {
			lost = append(lost, o)
		}
	}
	// After a failed system call here, the peer would go on waiting for a rank that cannot connect.
	if !m.survivesExits() && !m.areLeftOver(lost, rank) || err.Code == errcode.System {
		m.fatal = err
		return
	}
	if rank != call.AnySource {
		p := &m.peers[rank]
		p.deathReported = p.deathReported || slices.ContainsFunc(lost, func(o *op) bool { return o.peer == call.AnySource })
		m.forgetTraffic(p, err)
	}
	for _, o := range lost {
		m.fail(o, err)
	}
}

// areLeftOver reports whether the operations are only receives that have stayed open until their senders closed, as one for a
// message that stops a job early does. No other rank need fail for those.
func (m *Matcher) areLeftOver(lost []*op, rank int) bool {
	hasClosed := rank == call.AnySource || m.Group.PeerExit(rank) != nil && m.Group.PeerDeath(rank) == nil
	return hasClosed && m.Group.AsyncError() == nil && !slices.ContainsFunc(lost, func(o *op) bool {
		return o.state != posted || o.batch.Submitter.Interest() == progress.Awaited
	})
}

// forgetTraffic drops the sends to a rank, and the messages that were coming from it. A direction in which
// a message is given up halfway stays closed, because its frames would pass for those of the next.
func (m *Matcher) forgetTraffic(p *peer, cause *fault.Error) {
	in, out := &p.in, &p.out
	receiving := in.eager.exists() || in.cleared.first != nil
	sending := out.sends.first != nil && out.sends.first.sent > 0 || out.cleared.first != nil || len(out.announced) > 0
	if (receiving || sending) && p.connection != nil && m.Group.PeerExit(p.rank) == nil && m.survivesExits() {
		// The rank lives on, and must not wait for the rest of a message or for an answer to its request.
		p.connection.Break()
		receiving, sending = true, true
	}
	torn := fault.New(cause.Code, "an earlier message between ranks %d and %d was lost halfway", m.Rank, p.rank).Blaming(cause.Ranks...)
	if sending {
		p.tornSend = torn
	}
	if receiving {
		if in.eager.message != nil {
			m.unexpected.remove(in.eager.message)
		}
		p.in, p.tornReceive = inbound{}, torn
	}
	*out = outbound{requests: out.requests, choice: out.choice}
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

	for i := range m.peers {
		p := &m.peers[i]
		m.endDrain(p)
		p.posted, p.in, p.out, p.tornReceive = 0, inbound{}, outbound{}, failure
	}
	m.batches, m.operations, m.sends, m.anySource = nil, 0, 0, 0
	m.fatal, m.linkErr = nil, nil
	m.emptyTables()
	for _, b := range batches {
		if failure == told && slices.ContainsFunc(b.ops, isAboutCause) {
			b.err = cause
		} else {
			b.err = failure.ForCall(fmt.Sprint(m.describe(b).Name))
		}
		m.endBatch(b)
	}
}
