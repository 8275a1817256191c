package p2p

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// message is one send as its receiver sees it. It comes in pieces that each
// carry its signature. It is held on the heap only if a receive has to get past
// it to a later one.
type message struct {
	from int
	sig  plan.Signature
	data []byte // the receive's buffer, or where it is held
	have int    // bytes
	op   *Op    // nil while it is held
}

func (m *message) tag() int { return int(m.sig.Seq()) }

func (o *Op) takes(from, tag int) bool {
	return (o.Peer == from || o.Peer == AnySource) && (o.Tag == tag || o.Tag == AnyTag)
}

func (o *Op) buffer() []byte { return unsafe.Slice((*byte)(o.Data), o.bytes()) }

// sign describes a send in e.sig.
func (e *Endpoint) sign(op *Op) transport.Mode {
	link := tuning.SHM
	if e.sockets.To(op.Peer) != nil {
		link = tuning.TCP
	}
	protocol := e.tuner.ProtocolOn(link, tuning.Send, int64(op.bytes()))
	e.sig.Data = plan.DataWord(op.Count, op.Type, 0)
	e.sig.Call = plan.CallWord(uint32(op.Tag), 0, tuning.Send, 0, protocol)
	return wayOf(protocol, op.bytes())
}

// wayOf has a message count as long once most of its pieces follow another, so that their pace shows.
func wayOf(protocol tuning.Protocol, bytes int) transport.Mode {
	return transport.Mode{Protocol: protocol, Long: int64(bytes) >= tuning.Depth.Value()*int64(tuning.SHM.Chunk())}
}

// capacity is the most bytes in one piece to or from a rank.
func (e *Endpoint) capacity(rank int, way transport.Mode) int {
	if e.sockets.To(rank) != nil {
		return tuning.TCP.Chunk()
	}
	return e.layout.Capacity(transport.PointToPoint, way)
}

// push sends the next piece of the first send. The link has room.
func (e *Endpoint) push(to int, link transport.Link) error {
	p := &e.peers[to]
	op := p.sends[0]
	op.batch.moved = true
	if !op.flushing {
		way := e.sign(op)
		rest := op.buffer()[op.sent:]
		bytes := min(len(rest), e.capacity(to, way))
		if err := link.Put(&e.sig, way, unsafe.Pointer(unsafe.SliceData(rest)), bytes); err != nil {
			return err
		}
		if op.sent += bytes; bytes < len(rest) {
			return nil
		}
	}
	if far := e.sockets.To(to); far != nil {
		if op.flushing = !far.HasRoom(); op.flushing || far.Err() != nil {
			return far.Err()
		}
	}
	p.sends = remove(p.sends, 0)
	e.finish(op)
	return nil
}

// pull takes the next piece from a link that has one.
func (e *Endpoint) pull(from int, link transport.Link) error {
	p := &e.peers[from]
	if p.incoming == nil {
		m, err := e.begin(from, link.Next())
		if err != nil {
			return err
		}
		p.incoming = m
	}
	m := p.incoming
	if m.op != nil {
		m.op.batch.moved = true
	}
	way := wayOf(m.sig.Protocol(), len(m.data))
	bytes := min(len(m.data)-m.have, e.capacity(from, way))
	if far := e.sockets.To(from); far != nil {
		if err := far.Take(&m.sig, unsafe.Pointer(unsafe.SliceData(m.data[m.have:])), bytes); err != nil {
			return err
		}
		m.have += bytes
	} else {
		data, err := link.Peek(&m.sig, way, bytes)
		if err != nil {
			return err
		}
		e.land(m, data, bytes)
		link.Release(way)
	}
	if m.have == len(m.data) {
		p.incoming = nil
		e.end(m)
	}
	return nil
}

// land appends a piece to a message.
func (e *Endpoint) land(m *message, piece unsafe.Pointer, bytes int) {
	switch {
	case bytes == 0:
	case int64(len(m.data)) < tuning.StreamFrom.Value():
		memops.Copy(unsafe.Pointer(&m.data[m.have]), piece, bytes)
	default:
		e.copier.Run(&kernels.Args{Dsts: []unsafe.Pointer{unsafe.Pointer(&m.data[m.have])}, Srcs: []unsafe.Pointer{piece}, Count: bytes, Stream: 1, Prefetch: true})
	}
	m.have += bytes
}

func (e *Endpoint) sendToSelf(op *Op) *fault.Error {
	e.sign(op)
	m, err := e.begin(e.rank, &e.sig)
	if err != nil {
		return err
	}
	m.have = copy(m.data, op.buffer())
	e.end(m)
	e.finish(op)
	return nil
}

// begin gives a new message to the first receive that takes it, or holds it.
func (e *Endpoint) begin(from int, sig *plan.Signature) (*message, *fault.Error) {
	i := slices.IndexFunc(e.recvs, func(op *Op) bool { return op.takes(from, int(sig.Seq())) })
	if i < 0 {
		m := &message{from: from, sig: *sig, data: make([]byte, sig.Count()*sig.Type().Size())}
		e.held = append(e.held, m)
		return m, nil
	}
	op := e.recvs[i]
	e.recvs = remove(e.recvs, i)
	*e.waiting(op)--
	m := &e.peers[from].direct
	m.from, m.sig, m.data, m.have = from, *sig, nil, 0
	return m, e.match(m, op)
}

// post gives a new receive the first held message that it takes, or has it wait.
func (e *Endpoint) post(op *Op) *fault.Error {
	i := slices.IndexFunc(e.held, func(m *message) bool { return op.takes(m.from, m.tag()) })
	if i < 0 {
		e.recvs = append(e.recvs, op)
		*e.waiting(op)++
		return nil
	}
	m := e.held[i]
	e.held = remove(e.held, i)
	if err := e.match(m, op); err != nil {
		return err
	}
	if m != e.peers[m.from].incoming {
		e.end(m)
	}
	return nil
}

// waiting returns the count that a receive without a message is part of.
func (e *Endpoint) waiting(op *Op) *int {
	if op.Peer == AnySource {
		return &e.anyone
	}
	return &e.peers[op.Peer].wanted
}

// match moves what has come of a message to a receive's buffer, where the rest will go.
func (e *Endpoint) match(m *message, op *Op) *fault.Error {
	if want := (plan.Signature{Data: plan.DataWord(op.Count, op.Type, 0)}); m.sig.Data != want.Data {
		return fault.New(errcode.Mismatch, "rank %d sent %s, rank %d expected %s",
			m.from, m.sig.Elements(), e.rank, want.Elements()).InCall(op).Blaming(m.from, e.rank)
	}
	copy(op.buffer(), m.data[:m.have])
	m.data, m.op = op.buffer(), op
	return nil
}

// end finishes the receive of a whole message, if it has one.
func (e *Endpoint) end(m *message) {
	op := m.op
	if op == nil {
		return
	}
	if op.From != nil {
		*op.From = Envelope{m.from, m.tag()}
	}
	m.op, m.data = nil, nil
	e.finish(op)
}
