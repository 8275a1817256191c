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
	switch {
	case !p.hasSends() && !p.isAwaited():
		return false
	case p.isAwaited() && p.tornReceive != nil:
		exit = p.tornReceive
	case exit == nil:
		return false
	case p.out.flushing != nil && (m.isFlushed(p) || m.linkErr != nil):
		return true
	case p.isAwaited() && !p.exhausted:
		// The rank's last messages come first.
		return p.noteExit()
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
		if !p.hasEnded() {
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
	lost, isLost := errors.AsType[*transport.Lost](m.linkErr)
	if !isLost {
		m.fatal, m.linkErr = fault.From(m.linkErr), nil
		return
	}
	m.linkErr, m.checks.pollAgain = nil, true
	err := m.Status.ExplainLoss(lost, m.nameFor(lost.Peer))
	if m.linkErrSide == sendSide && m.survivesExits() && m.Group.PeerExit(lost.Peer) != nil {
		m.loseSends(&m.peers[lost.Peer], err)
	} else {
		m.losePeer(lost.Peer, err)
	}
}

// loseSends fails the sends to a rank that has exited. What that rank has sent can still be received.
func (m *Matcher) loseSends(p *peer, err *fault.Error) {
	p.dropOutput()
	for _, o := range m.dependentOn(p.rank) {
		if o.state == sending {
			m.fail(o, err)
		}
	}
}

func (m *Matcher) dependentOn(rank int) (ops []*op) {
	for o := range m.pending {
		if o.awaited == rank {
			ops = append(ops, o)
		}
	}
	return ops
}

func (p *peer) dropOutput() { p.out = outbound{requests: p.out.requests, choice: p.out.choice} }

// survivesExits reports whether the loss of a rank leaves the communicator usable.
func (m *Matcher) survivesExits() bool { return m.Group.Recovers() && m.Group.AsyncError() == nil }

// losePeer fails the communicator or, with recovery on, only the operations for a rank or for call.AnySource.
func (m *Matcher) losePeer(rank int, err *fault.Error) {
	lost := m.dependentOn(rank)
	// After a failed system call here, the peer would go on waiting for a rank that cannot connect.
	if !m.survivesExits() && !m.areLeftOver(lost, rank) || err.Code == errcode.System {
		m.fatal = err
		return
	}
	if rank != call.AnySource {
		m.forgetTraffic(&m.peers[rank], err)
	}
	for _, o := range lost {
		// A receive from any rank learns of a death in reportDeath, after the rank's whole messages.
		if o.peer != rank && m.Group.PeerDeath(rank) != nil {
			m.repost(o)
		} else {
			m.fail(o, err)
		}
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
	p.dropOutput()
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
