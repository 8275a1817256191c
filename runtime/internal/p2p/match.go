package p2p

import (
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// postReceive gives a new receive the oldest unexpected message that it matches, or has it wait.
func (m *Matcher) postReceive(o *op) {
	if msg := m.unexpected.find(o.key()); msg != nil {
		if m.offer(o, msg.entry.key, msg.contents) {
			m.takeUnexpected(o, msg)
		}
		return
	}
	o.state = posted
	m.posted.add(&o.entry, o, o.key())
	*m.postedCount(o)++
	if o.peer == call.AnySource {
		// Other ranks' messages must not put off the news of a death.
		m.checks.due = m.mayHaveDeathToReport()
		return
	}
	if o.peer == m.Rank {
		return
	}
	p := &m.peers[o.peer]
	m.activate(p)
	if p.connection != nil {
		p.connection.Connect()
	}
}

// repost has a receive from any rank wait again, after the sender of its message has gone without finishing that.
func (m *Matcher) repost(o *op) {
	o.state, o.awaited, o.contents, o.bytes = unposted, call.AnySource, o.room, o.room.bytes()
	m.postReceive(o)
}

func (m *Matcher) unpost(o *op) {
	m.posted.remove(&o.entry)
	*m.postedCount(o)--
}

// postedCount returns the count that a posted receive is part of.
func (m *Matcher) postedCount(o *op) *int {
	if o.peer == call.AnySource {
		return &m.anySource
	}
	return &m.peers[o.peer].posted
}

// matchPosted offers a new message to the posted receives that match it, oldest first, and returns the one that takes it, or nil.
func (m *Matcher) matchPosted(k key, c contents) *op {
	for m.fatal == nil {
		switch o := m.posted.find(k); {
		case o == nil:
			return nil
		case o.batch.Context.Err() != nil:
			// The context has ended since the last scan, and the program may no longer be expecting a message.
			m.fail(o, m.blame(o).ContextError(o.batch.Context, m.Rank).InCall(o))
		case m.offer(o, k, c):
			return o
		}
	}
	return nil
}

// offer reports whether a receive takes a message that it matches. If not, the receive has ended or
// the communicator is about to fail. A probe, or a receive that allows a shorter message and finds a longer, leaves it for the next.
func (m *Matcher) offer(o *op, k key, c contents) (takes bool) {
	switch {
	case o.takes(c):
		if o.state == posted {
			m.unpost(o)
		}
		o.report(k, c)
		o.room = o.contents
		o.state, o.awaited, o.contents, o.bytes = matched, int(k.source), c, c.bytes()
		o.batch.moved = true
		m.noteReceiving(&m.peers[k.source])
		return true
	case o.match == call.Probe:
		o.report(k, c)
		m.finish(o)
	case o.match == call.UpTo && c.hasTypeOf(o.contents):
		o.report(k, c)
		err := fault.New(errcode.Mismatch, "rank %d sent %v, rank %d has room for %v: receive the message again with a longer buffer", k.source, c, m.Rank, o.contents)
		m.fail(o, err.Blaming(int(k.source), m.Rank).InCall(o))
	case o.match == call.UpTo:
		m.fatal = diagnose.SendMismatch(int(k.source), m.Rank, c.String(), "at most "+o.contents.String()).InCall(o)
	default:
		m.fatal = diagnose.SendMismatch(int(k.source), m.Rank, c.String(), o.contents.String()).InCall(o)
	}
	return false
}

// takeUnexpected moves what has come of a message to the buffer of its receive, where the rest will go.
func (m *Matcher) takeUnexpected(o *op, msg *message) {
	p := &m.peers[o.awaited]
	switch eager := &p.in.eager; {
	case msg.isRequest:
		m.clearToSend(p, o, msg.number)
	case msg == eager.message:
		// The link may have written part of the next piece.
		copy(o.buffer(), msg.data)
		eager.receive, eager.message, eager.data = o, nil, o.buffer()
		m.activate(p)
	default:
		copy(o.buffer(), msg.data)
		m.finish(o)
	}
	m.unexpected.remove(msg)
}

// clearToSend answers the request with that number, which a receive has matched.
func (m *Matcher) clearToSend(p *peer, o *op, number uint64) {
	p.in.cleared.push(o)
	if m.Group.PeerExit(p.rank) == nil {
		p.out.clears = append(p.out.clears, number)
	}
	m.activate(p)
}
