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
	// The peer's messages may use the second half of the buffer while Matcher.endedBatches is less than this.
	reserveUntil uint64
}

// hasRoom reports whether an unexpected message of that cost may be taken in from a rank. One always may.
func (m *Matcher) hasRoom(p *peer, cost int) bool {
	limit := m.UnexpectedMax / 2
	if m.endedBatches < p.drain.reserveUntil {
		limit = m.UnexpectedMax
	}
	return m.unexpected.bytes+cost <= limit || m.unexpected.bytes == 0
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

// checkRoom is for an operation that the program has come back for. If its message may lie behind one that has been refused,
// checkRoom lets that rank use the whole buffer. If that has not helped either, it fails a receive, and reports that.
func (m *Matcher) checkRoom(o *op) (failed bool) {
	peers := m.peers
	if o.awaited != call.AnySource {
		peers = peers[o.awaited:][:1]
	}
	for i := range peers {
		p := &peers[i]
		switch {
		case !p.in.refused:
		case m.endedBatches >= p.drain.reserveUntil:
			p.drain.reserveUntil = m.endedBatches + 1
			m.checks.pollAgain = true
		case o.state == posted && min(m.checks.clock-m.checks.fullSince, o.batch.stalled) >= tuning.UnexpectedTime.Duration():
			err := fault.New(errcode.OutOfMemory, "rank %d holds %d unreceived messages, which fill the %d bytes of %s, and rank %d has sent more: receive those first, or raise the limit",
				m.Rank, m.unexpected.count, m.UnexpectedMax, param.UnexpectedMax, p.rank)
			m.fail(o, err.Blaming(m.Rank).InCall(o))
			return true
		}
	}
	return false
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
