package p2p

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// callWord describes an operation as the flight recorder does, with its peer for a root.
func (o *arguments) callWord() uint64 {
	peer := o.peer
	if peer == call.AnySource {
		peer = observe.AnyPeer
	}
	return plan.CallWord(0, peer, o.kind, 0, 0)
}

func (o *arguments) recorded() observe.Entry {
	return observe.Entry{Data: o.contents.data, Call: o.callWord(), Bytes: o.bytes}
}

// recordBatch counts each operation of a batch that has ended, with the time of the whole batch. A profile gets one entry for all.
func (m *Matcher) recordBatch(b *Batch) {
	took, waited := m.Stats.StopSpan(&b.span)
	for i := range b.ops {
		o := &b.ops[i]
		m.Stats.RecordP2P(o.contents.data, o.callWord(), o.bytes, took, waited, b.err != nil)
	}
	if !m.Stats.Tracing() {
		return
	}
	summary := b.ops[0].arguments
	summary.bytes = 0
	var directions tuning.Algorithm
	for i := range b.ops {
		o := &b.ops[i]
		summary.bytes += o.bytes
		if o.kind != summary.kind {
			directions = observe.SendRecv
		}
		if o.peer != summary.peer {
			summary.peer = call.AnySource
		}
	}
	entry := summary.recorded()
	entry.Call |= plan.CallWord(0, 0, 0, directions, 0)
	m.Stats.Trace(&b.span, &entry, took, b.err != nil)
}

// reportStalls tells the flight recorder of the operations that have stalled, and the group of the ranks that hold up the program.
func (m *Matcher) reportStalls() {
	const mostReported = 64
	var stalled []observe.Pending
	var awaited []int
	for o := range m.pending {
		b := o.batch
		if b.stalled < tuning.CompareTime.Duration()/2 || len(stalled) == mostReported {
			continue
		}
		stalled = append(stalled, observe.Pending{Entry: o.recorded(), Since: observe.Now() - b.stalled})
		if b.timeout.Stalled > 0 {
			awaited = append(awaited, m.suspects(o.awaited)...)
		}
	}
	m.showStalls(stalled, awaited)
}

func (m *Matcher) showStalls(stalled []observe.Pending, awaited []int) {
	m.showsStalls = stalled != nil
	m.Stats.SetPending(stalled)
	m.Timeouts.SetAwaited(transport.PointToPoint, awaited)
}
