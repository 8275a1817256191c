package p2p

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// quick is a short cut for a caller that has nothing else pending. It does a
// batch's leading ops for as long as each is one piece, with a neighbour,
// that needs at most a short spin, and returns how many it did. The driver does the rest.
func (e *Endpoint) quick(b *Batch) (done int) {
	if len(e.held) > 0 || e.group.Alarmed() || b.Context.Err() != nil {
		return 0
	}
	// A receive does not spin while a send, which its message might wait for, has yet to go.
	sends := len(b.Ops)
	for sends > 0 && !b.Ops[sends-1].Send {
		sends--
	}
	for ; done < len(b.Ops); done++ {
		op := &b.Ops[done]
		if op.Peer == e.rank || op.Peer == AnySource || e.sockets.To(op.Peer) != nil || op.Send && !e.quickSend(op) || !op.Send && !e.quickRecv(op, done >= sends) {
			break
		}
	}
	return done
}

func (e *Endpoint) quickSend(op *Op) bool {
	link, way, bytes := e.links[op.Peer], e.sign(op), op.bytes()
	return bytes <= e.layout.Capacity(transport.PointToPoint, way) && link.HasRoom() && link.Put(&e.sig, way, op.Data, bytes) == nil
}

func (e *Endpoint) quickRecv(op *Op, spin bool) bool {
	link, bytes, want := e.links[op.Peer], op.bytes(), plan.DataWord(op.Count, op.Type, 0)
	sig := link.Next()
	for turn := 0; sig == nil && spin && e.waiter.Spin(turn); turn++ {
		sig = link.Next()
	}
	if sig == nil || sig.Data != want || !op.takes(op.Peer, int(sig.Seq())) {
		return false
	}
	// Under LL128, Peek might have to wait for the lines.
	way := transport.Mode{Protocol: sig.Protocol()}
	if way.Protocol == tuning.LL128 || bytes > e.layout.Capacity(transport.PointToPoint, way) {
		return false
	}
	data, err := link.Peek(sig, way, bytes)
	if err != nil {
		return false
	}
	memops.Copy(op.Data, data, bytes)
	if op.From != nil {
		op.From.Rank, op.From.Tag = op.Peer, int(sig.Seq())
	}
	link.Release(way)
	return true
}
