package p2p

import (
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// The driver writes the meter, as does a caller that finds none.

func (o *Op) kind() tuning.Collective {
	if o.Send {
		return tuning.Send
	}
	return tuning.Recv
}

func (o *Op) callWord() uint64 {
	peer := o.Peer
	if peer == AnySource {
		peer = observe.AnyPeer
	}
	return plan.CallWord(0, peer, o.kind(), 0, 0)
}

func (o *Op) entry() observe.Entry {
	return observe.Entry{Data: plan.DataWord(o.Count, o.Type, 0), Call: o.callWord(), Bytes: o.bytes()}
}

func (e *Endpoint) startSpan(b *Batch) { e.meter.StartSpan(&b.span, b.Ops[0].kind(), b.Ops[0].bytes()) }

// endSpan gives each of a batch's ops the time of all.
func (e *Endpoint) endSpan(b *Batch, failed bool) {
	took, waited := e.meter.StopSpan(&b.span)
	for i := range b.Ops {
		op := &b.Ops[i]
		e.meter.RecordP2P(plan.DataWord(op.Count, op.Type, 0), op.callWord(), op.bytes(), took, waited, failed)
	}
	if !e.meter.Tracing() {
		return
	}
	first := b.Ops[0]
	bytes, both := 0, tuning.Algorithm(0)
	for i := range b.Ops {
		op := &b.Ops[i]
		if bytes += op.bytes(); op.Send != first.Send {
			both = observe.SendRecv
		}
		if op.Peer != first.Peer {
			first.Peer = AnySource
		}
	}
	all := first.entry()
	all.Bytes, all.Call = bytes, all.Call|plan.CallWord(0, 0, 0, both, 0)
	e.meter.Trace(&b.span, &all, took, failed)
}

// showPending tells the flight recorder of the ops that have stood still, and the group of the ranks that hold up the caller.
func (e *Endpoint) showPending() {
	const most = 64
	var list []observe.Pending
	var awaited []int
	for op, rank := range e.pending {
		b := op.batch
		if b.stood < time.Duration(tuning.CompareTime.Value())/2 || len(list) == most {
			continue
		}
		list = append(list, observe.Pending{Entry: op.entry(), Since: observe.Now() - b.stood})
		if b.Awaited == nil || b.Awaited.Load() {
			awaited = append(awaited, e.suspects(rank)...)
		}
	}
	e.meter.SetPending(list)
	e.group.SetAwaited(transport.PointToPoint, awaited)
}

func (e *Endpoint) hidePending() {
	e.meter.SetPending(nil)
	e.group.SetAwaited(transport.PointToPoint, nil)
}
