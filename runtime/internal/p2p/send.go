package p2p

import (
	"cmp"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/transport"
)

// postSend queues a send.
func (m *Matcher) postSend(o *op) {
	if o.peer == m.Rank {
		m.sendToSelf(o)
		return
	}
	p := &m.peers[o.peer]
	obstacle := cmp.Or(m.Group.PeerExit(o.peer), p.tornSend)
	switch {
	case obstacle == nil:
		p.out.sends.push(o)
		m.activate(p)
	case m.survivesExits():
		m.fail(o, obstacle.InCall(o))
	default:
		m.fatal = obstacle.InCall(o)
	}
}

// sendToSelf is eager at any size and has no limit, since no other rank could take the message.
func (m *Matcher) sendToSelf(o *op) {
	k := o.key()
	if receive := m.matchPosted(k, o.contents); receive != nil {
		copy(receive.buffer(), o.buffer())
		m.finish(receive)
	} else if m.fatal == nil {
		copy(m.unexpected.add(k, o.contents, o.bytes, 0).data, o.buffer())
	}
	if m.fatal == nil {
		m.finish(o)
	}
}

// sendChoice is how a send of so many bytes travels, and the most bytes in one of its pieces.
type sendChoice struct {
	bytes, capacity int
	mode            transport.Mode
}

func (m *Matcher) choose(p *peer, bytes int) *sendChoice {
	choice := &p.out.choice
	if choice.bytes != bytes {
		mode := transport.Mode{Protocol: m.Communicator.Protocol(p.rank, bytes)}
		*choice = sendChoice{bytes, p.pieceBytes(mode, bytes), mode}
	}
	return choice
}

// push sends a rank its next frame, and reports whether anything has moved.
func (m *Matcher) push(p *peer) (moved bool) {
	// A connection gets one frame at a time, so that no more than that is ever copied aside.
	if !m.isFlushed(p) {
		return false
	}
	out := &p.out
	if out.flushing == nil && !m.sendNext(p) {
		return false
	}
	out.blockedSince = 0
	if o := out.flushing; o != nil && m.isFlushed(p) {
		out.flushing = nil
		m.finish(o)
	}
	return true
}

// sendNext sends the most urgent frame, and reports whether the link has taken it. Data that has a receive goes
// before new messages, for which the receiver might have no room.
func (m *Matcher) sendNext(p *peer) (sent bool) {
	switch out := &p.out; {
	case len(out.clears) > 0:
		return m.sendClear(p)
	case out.cleared.first != nil:
		return m.sendPiece(p, &out.cleared, dataFrame)
	case out.sends.first.bytes > m.EagerLimit:
		return m.sendRequest(p, out.sends.first)
	default:
		return m.sendPiece(p, &out.sends, eagerFrame)
	}
}

func (m *Matcher) sendClear(p *peer) bool {
	clears := p.out.clears
	m.signature = sign(clearFrame, contents{data: clears[0]}, 0, emptyProtocol)
	if !m.sendFrame(p, transport.Mode{Protocol: emptyProtocol}, nil, 0) {
		return false
	}
	p.out.clears = clears[1:]
	if len(clears) == 1 {
		p.out.clears = clears[:0] // The next one reuses the memory.
	}
	return true
}

func (m *Matcher) sendRequest(p *peer, o *op) bool {
	m.signature = sign(requestFrame, o.contents, o.tag, emptyProtocol)
	if !m.sendFrame(p, transport.Mode{Protocol: emptyProtocol}, nil, 0) {
		return false
	}
	out := &p.out
	out.sends.pop()
	if out.announced == nil {
		out.announced = map[uint64]*op{}
	}
	out.announced[out.requests] = o
	out.requests++
	return true
}

// takeClear lets the send with that number go on.
func (p *peer) takeClear(number uint64) {
	if o := p.out.announced[number]; o != nil {
		delete(p.out.announced, number)
		p.out.cleared.push(o)
	}
}

// sendPiece sends the next piece of a queue's first send.
func (m *Matcher) sendPiece(p *peer, q *queue, kind frameKind) bool {
	o := q.first
	choice := m.choose(p, o.bytes)
	m.signature = sign(kind, o.contents, o.tag, choice.mode.Protocol)
	bytes := min(o.bytes-o.sent, choice.capacity)
	m.Leader.BeginCall(o.bytes)
	if !m.sendFrame(p, choice.mode, unsafe.Add(o.data, o.sent), bytes) {
		return false
	}
	o.sent += bytes
	o.batch.moved = true
	if o.sent == o.bytes {
		q.pop()
		p.out.flushing = o
	}
	return true
}

// sendFrame sends a frame with m.signature, and reports whether the link had room.
func (m *Matcher) sendFrame(p *peer, mode transport.Mode, data unsafe.Pointer, bytes int) bool {
	sent, err := p.link.Send(&m.signature, mode, data, bytes)
	m.noteError(err, sendSide)
	return sent
}

// isFlushed reports whether all that was sent to a peer would outlive this process.
func (m *Matcher) isFlushed(p *peer) bool {
	if p.connection == nil {
		return true
	}
	flushed, err := p.connection.Flush()
	m.noteError(err, sendSide)
	return flushed
}
