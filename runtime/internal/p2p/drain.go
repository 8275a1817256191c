package p2p

import (
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// drainState says how far a peer's messages are taken in before their receives.
type drainState struct {
	// end is set while a drain request is being served, and ends it. moved says that a frame has come since the last Check.
	end   func()
	moved bool
	// receiving says that the program has received a message from the peer since the last request.
	receiving bool
	// reserveUntil lets the peer's messages use the whole buffer until the next batch ends. It is the value that Matcher.endedBatches will then have.
	reserveUntil uint64
}

// hasRoom reports whether an unexpected message of that cost may be taken in from a rank. It always may if
// the buffer is empty, or if the rank has exited, since no more than its link holds can then come.
func (m *Matcher) hasRoom(p *peer, cost int) bool {
	limit := m.UnexpectedMax / 2
	if m.endedBatches < p.drain.reserveUntil || p.isInRendezvous() {
		limit = m.UnexpectedMax
	}
	return m.unexpected.bytes+cost <= limit || m.unexpected.bytes == 0 || m.Group.PeerExit(p.rank) != nil
}

// DrainFull looks at the next few ranks, and takes in what those with a full link have sent. It reports whether there were any.
// The matcher must be open, and may be idle.
func (m *Matcher) DrainFull() (moved bool) {
	const ranksPerCall = 16
	for range min(len(m.peers), ranksPerCall) {
		m.lastInspected++
		if m.lastInspected == len(m.peers) {
			m.lastInspected = 0
		}
		if p := &m.peers[m.lastInspected]; p.bounded != nil && p.bounded.IsFull() {
			for i := int64(0); i < tuning.Depth.Value() && m.pull(p); i++ {
				moved = true
			}
		}
	}
	return moved
}

// Drain serves the request of a rank whose link to this one has no room. It takes in that rank's messages until none has come
// for a moment, and then calls end. It leaves that to the program while the program is receiving them, which saves a copy.
func (m *Matcher) Drain(rank int, end func()) {
	m.open()
	p := &m.peers[rank]
	declines := p.drain.receiving || p.drain.end != nil || p.link == nil
	p.drain.receiving = false
	if declines {
		end()
		return
	}
	p.drain.end, p.drain.moved = end, true
	m.draining++
	m.activate(p)
}

// noteReceiving follows the match of a rank's message with a receive.
func (m *Matcher) noteReceiving(p *peer) {
	p.drain.receiving = true
	m.endDrain(p)
}

func (m *Matcher) endDrain(p *peer) {
	if end := p.drain.end; end != nil {
		p.drain.end = nil
		m.draining--
		end()
	}
}

// checkDrains ends the drain requests that have nothing left to do, and makes those of this rank.
// It reports whether any has ended.
func (m *Matcher) checkDrains(now time.Duration) (changed bool) {
	for _, p := range m.active {
		if p.drain.end != nil && !p.drain.moved {
			m.endDrain(p)
			changed = true
		}
		p.drain.moved = false
		if p.hasOutput() {
			m.askToDrain(p, now)
		}
	}
	return changed
}

// askToDrain asks a rank to drain its link if no frame has gone since the last Check, and asks again at growing intervals.
func (m *Matcher) askToDrain(p *peer, now time.Duration) {
	out := &p.out
	switch {
	case out.blockedSince == 0:
		out.blockedSince, out.nextAsk = now, now
	case now >= out.nextAsk:
		m.Group.AskToDrain(p.rank)
		out.nextAsk = now + min((now-out.blockedSince)/2, stopwatch.Tick)
	}
}

// checkRoom is for a batch that the program has come back for, while the buffer is full. If the batch is waiting behind a refused
// message, checkRoom lets that rank use the whole buffer. If that has not helped either, it fails the batch's receives, and reports that.
func (m *Matcher) checkRoom(b *Batch) (failed bool) {
	isOverdue := min(m.checks.clock-m.checks.fullSince, b.stalled) >= tuning.UnexpectedTime.Duration()
	for o := range b.unended {
		p := m.refusedPeer(o.awaited)
		if p == nil || !isOverdue || o.state == sending {
			continue
		}
		err := fault.New(errcode.OutOfMemory, "rank %d holds %d unreceived messages, which fill the %d bytes of %s, and rank %d has sent more: receive those first, or raise the limit",
			m.Rank, m.unexpected.count, m.UnexpectedMax, param.UnexpectedMax, p.rank).Blaming(m.Rank).InCall(o)
		if o.state == posted {
			m.withdraw(b, err)
		} else {
			m.fatal = err // A message that has matched cannot be put back.
		}
		return true
	}
	return false
}

// refusedPeer returns a rank whose next message does not fit even the whole buffer, or nil. It looks at the given rank, or
// at all for call.AnySource, and first lets those that it finds refused use the whole buffer.
func (m *Matcher) refusedPeer(rank int) (refused *peer) {
	peers := m.peers
	if rank != call.AnySource {
		peers = peers[rank:][:1]
	}
	for i := range peers {
		p := &peers[i]
		if p.in.refused && m.endedBatches >= p.drain.reserveUntil {
			p.drain.reserveUntil, m.checks.pollAgain = m.endedBatches+1, true
		} else if p.in.refused && !m.checks.pollAgain {
			refused = p
		}
	}
	return refused
}

// isFull reports whether a message has had to stay in its link.
func (m *Matcher) isFull() bool {
	if m.unexpected.isEmpty() {
		return false
	}
	for i := range m.peers {
		if m.peers[i].in.refused {
			return true
		}
	}
	return false
}
