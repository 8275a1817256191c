package p2p

import (
	"errors"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// pull takes the next frame from a rank, and reports whether one had come.
func (m *Matcher) pull(p *peer) (moved bool) {
	if m.fatal != nil || p.tornReceive != nil {
		return false
	}
	moved, err := m.receiveFrame(p)
	if err == nil {
		if moved {
			p.drain.moved, p.heardAt = true, m.checks.clock
		}
		p.exhausted = !moved && p.exitSeen && p.connection == nil
		return moved
	}
	// The end of a link is no error to a receive that any other rank can still satisfy.
	if _, lost := errors.AsType[*transport.Lost](err); lost && !p.isAwaited() {
		p.exhausted = true
	} else {
		m.noteError(err, receiveSide)
	}
	return false
}

func (m *Matcher) receiveFrame(p *peer) (received bool, err error) {
	in := &p.in
	if !in.inFrame {
		signature, err := p.link.Next()
		if signature == nil {
			return false, err
		}
		in.frame = *signature
		if !m.acceptFrame(p) {
			return false, nil
		}
		in.inFrame = true
	}
	switch in.frame.Algorithm() { //nolint:exhaustive // It is a frame's kind, and the other two are empty.
	case eagerFrame:
		received, err = m.receivePiece(p, &in.eager)
	case dataFrame:
		received, err = m.receivePiece(p, &in.long)
	default:
		received, err = m.receiveData(p, transport.Mode{Protocol: emptyProtocol}, nil, 0)
	}
	in.inFrame = !received
	return received, err
}

// acceptFrame acts on the signature of a new frame. If it reports false, the frame must stay in the link.
func (m *Matcher) acceptFrame(p *peer) bool {
	in := &p.in
	switch kind := in.frame.Algorithm(); {
	case kind == eagerFrame && in.eager.exists(), kind == dataFrame && in.long.exists():
	case kind == eagerFrame, kind == requestFrame:
		return m.beginMessage(p)
	case kind == clearFrame:
		p.takeClear(in.frame.Data)
	case kind == dataFrame && in.cleared.first != nil:
		in.long = transfer{receive: in.cleared.first, data: in.cleared.first.buffer()}
	default:
		m.fatal = fault.New(errcode.Internal, "rank %d sent rank %d a frame that it had not asked for", p.rank, m.Rank).Blaming(p.rank)
		return false
	}
	return true
}

// beginMessage gives a new message to a posted receive, or makes it an unexpected one. It reports false if it could do neither.
func (m *Matcher) beginMessage(p *peer) bool {
	in := &p.in
	k, c := key{int32(p.rank), int32(in.frame.Seq())}, contentsOf(&in.frame)
	isRequest, bytes := in.frame.Algorithm() == requestFrame, c.bytes()
	if isRequest {
		bytes = 0
	}
	o := m.matchPosted(k, c)
	wasRefused := in.refused
	in.refused = o == nil && !m.hasRoom(p, messageCost+bytes)
	if in.refused != wasRefused {
		m.showFullBuffer()
	}
	switch {
	case m.fatal != nil || in.refused:
		return false
	case o != nil && isRequest:
		m.clearToSend(p, o, in.requests)
	case o != nil:
		in.eager = transfer{receive: o, data: o.buffer()}
		// A receive from any rank has now come to depend on this one.
		m.activate(p)
	case isRequest:
		msg := m.unexpected.add(k, c, bytes, messageCost)
		msg.isRequest, msg.number = true, in.requests
	default:
		msg := m.unexpected.add(k, c, bytes, messageCost+bytes)
		in.eager = transfer{message: msg, data: msg.data}
	}
	if isRequest {
		in.requests++
	}
	return true
}

// receivePiece takes the data of the present frame, which is the next piece of t. With the last it finishes t's receive.
func (m *Matcher) receivePiece(p *peer, t *transfer) (received bool, err error) {
	mode := transport.Mode{Protocol: p.in.frame.Protocol()}
	rest := t.data[t.received:]
	piece := rest[:min(len(rest), p.pieceBytes(mode, len(t.data)))]
	if received, err = m.receiveData(p, mode, piece, len(t.data)); !received {
		return false, err
	}
	t.received += len(piece)
	o := t.receive
	if o != nil {
		o.batch.moved = true
	}
	if t.received < len(t.data) {
		return true, nil
	}
	*t = transfer{}
	if t == &p.in.long {
		p.in.cleared.pop()
	}
	if o != nil {
		m.finish(o)
	}
	return true, nil
}

// receiveData takes the present frame out of the link. Its data fills piece, which is part of a message of so many bytes.
func (m *Matcher) receiveData(p *peer, mode transport.Mode, piece []byte, bytes int) (received bool, err error) {
	dst := unsafe.Pointer(unsafe.SliceData(piece))
	m.Leader.BeginCall(bytes)
	if p.receiver != nil {
		return p.receiver.Receive(&p.in.frame, dst, len(piece))
	}
	src, err := p.link.Peek(&p.in.frame, mode, len(piece))
	if src == nil {
		return false, err
	}
	if int64(bytes) < tuning.StreamFrom.Value() {
		m.Leader.Copy(memops.Copy, dst, src, len(piece))
	} else {
		m.Leader.Copy(memops.Stream, dst, src, len(piece))
	}
	p.link.Release(mode)
	return true, nil
}
