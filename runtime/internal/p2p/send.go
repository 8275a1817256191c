package p2p

import (
	"cmp"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// postSend queues a send. It returns an error that must fail the communicator.
func (m *Matcher) postSend(o *op) *fault.Error {
	if o.peer == m.Rank {
		return m.sendToSelf(o)
	}
	obstacle := cmp.Or(m.Group.PeerExit(o.peer), m.peers[o.peer].tornSend)
	switch {
	case obstacle == nil:
		m.peers[o.peer].sends.push(o)
		m.activate(o.peer)
	case m.survivesExits():
		o.batch.err = obstacle.InCall(o)
		m.finish(o)
	default:
		return obstacle.InCall(o)
	}
	return nil
}

func (m *Matcher) sendToSelf(o *op) *fault.Error {
	m.sign(o, 0)
	msg, err := m.beginMessage(m.Rank, &m.signature)
	if err != nil {
		return err
	}
	msg.received = copy(msg.data, o.buffer())
	m.endMessage(msg)
	m.finish(o)
	return nil
}

// sign describes a send in m.signature. The tag takes the place of a collective's sequence number.
func (m *Matcher) sign(o *op, protocol tuning.Protocol) {
	m.signature.Data = o.elements
	m.signature.Call = plan.CallWord(uint32(o.tag), 0, tuning.Send, 0, protocol)
}

// mode returns how the pieces of a message travel.
func (p *peer) mode(protocol tuning.Protocol, bytes int) transport.Mode {
	return transport.Mode{Protocol: protocol, Bulk: bytes >= p.bulkFrom}
}

// sendChoice is how a send of so many bytes travels, and the most bytes in one of its pieces.
type sendChoice struct {
	bytes, capacity int
	mode            transport.Mode
}

func (m *Matcher) choose(p *peer, o *op) *sendChoice {
	if p.choice.bytes != o.bytes {
		mode := p.mode(m.Protocol(o.peer, o.bytes), o.bytes)
		p.choice = sendChoice{o.bytes, p.link.Capacity(mode), mode}
	}
	return &p.choice
}

// push sends the next piece of a rank's first send, and reports whether anything has moved.
func (m *Matcher) push(rank int) (moved bool) {
	p := &m.peers[rank]
	o := p.sends.first
	// A connection gets one piece at a time, so that no more than that is ever copied aside.
	if !m.isFlushed(p) {
		return false
	}
	if !o.flushing {
		if !m.sendPiece(p, o) {
			return false
		}
		o.flushing = o.sent == o.bytes
	}
	o.batch.moved = true
	if o.flushing && m.isFlushed(p) {
		p.sends.remove(o, nil)
		m.finish(o)
	}
	return true
}

func (m *Matcher) sendPiece(p *peer, o *op) bool {
	choice := m.choose(p, o)
	m.sign(o, choice.mode.Protocol)
	bytes := min(o.bytes-o.sent, choice.capacity)
	sent, err := p.link.Send(&m.signature, choice.mode, unsafe.Add(o.data, o.sent), bytes)
	m.noteError(err)
	if sent {
		o.sent += bytes
	}
	return sent
}

// isFlushed reports whether all that was sent to a peer would outlive this process.
func (m *Matcher) isFlushed(p *peer) bool {
	if p.connection == nil {
		return true
	}
	flushed, err := p.connection.Flush()
	m.noteError(err)
	return flushed
}

// noteError keeps a link's error for Check. One that is dropped comes again at the next poll.
func (m *Matcher) noteError(err error) {
	if err != nil && m.linkErr == nil {
		m.linkErr = err
	}
}
