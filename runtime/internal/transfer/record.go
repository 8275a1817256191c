package transfer

import (
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/trace"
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
		peer = trace.AnyPeer
	}
	return plan.CallWord(0, peer, o.kind(), 0, 0)
}

func (o *Op) entry() trace.Entry {
	return trace.Entry{Data: plan.DataWord(o.Count, o.Type, 0), Call: o.callWord(), Bytes: o.bytes()}
}

func (e *Endpoint) startSpan(b *Batch) { e.meter.Start(&b.span, b.Ops[0].kind(), b.Ops[0].bytes()) }

// endSpan gives each of a batch's ops the time of all.
func (e *Endpoint) endSpan(b *Batch, failed bool) {
	took, waited := e.meter.Stop(&b.span)
	for i := range b.Ops {
		op := &b.Ops[i]
		e.meter.Add(plan.DataWord(op.Count, op.Type, 0), op.callWord(), op.bytes(), took, waited, failed)
	}
	if !e.meter.Loud() {
		return
	}
	first := b.Ops[0]
	bytes, both := 0, tuning.Algorithm(0)
	for i := range b.Ops {
		op := &b.Ops[i]
		if bytes += op.bytes(); op.Send != first.Send {
			both = trace.Both
		}
		if op.Peer != first.Peer {
			first.Peer = AnySource
		}
	}
	all := first.entry()
	all.Bytes, all.Call = bytes, all.Call|plan.CallWord(0, 0, 0, both, 0)
	e.meter.Tell(&b.span, &all, took, failed)
}

// showPending tells the flight recorder of the ops that have stood still.
func (e *Endpoint) showPending() {
	const most = 64
	var list []trace.Pending
	for op := range e.pending {
		if stood := op.batch.stood; stood >= time.Duration(tuning.CompareTime.Value())/2 && len(list) < most {
			list = append(list, trace.Pending{Entry: op.entry(), Since: trace.Now() - stood})
		}
	}
	e.meter.ShowPending(list)
}
