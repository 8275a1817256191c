package p2p

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Submitter is whoever has made a batch.
type Submitter interface {
	// PointToPointEnded hands the batch back, with the first error of its operations.
	PointToPointEnded(err error)
	// IsAwaited reports whether the program is waiting for the batch.
	IsAwaited() bool
}

// Batch is sends and receives that end together. The matcher owns it from Admit until it tells the submitter.
type Batch struct {
	Submitter Submitter
	Context   context.Context
	ops       []op

	index int // In Matcher.batches.
	left  int // The operations that have not ended.
	err   error
	span  observe.Span

	moved   bool            // A piece has moved since the last Check.
	stall   stopwatch.Watch // It runs while none does.
	timeout membership.Timer
}

// Add adds a checked send or receive.
func (b *Batch) Add(a *call.Args) {
	b.ops = append(b.ops, op{})
	b.ops[len(b.ops)-1].set(a)
}

// Len returns the number of operations.
func (b *Batch) Len() int { return len(b.ops) }

// Reset empties a batch that is not pending, and lets go of its buffers.
func (b *Batch) Reset() {
	for i := range b.ops {
		b.ops[i].data, b.ops[i].from = nil, nil
	}
	b.ops, b.Context = b.ops[:0], nil
}

// op is one send or receive.
type op struct {
	kind      tuning.Collective
	peer, tag int
	data      unsafe.Pointer
	bytes     int
	elements  uint64         // The count and the type, as a signature's Data.
	from      *call.Envelope // It may be nil.

	batch *Batch
	next  *op // In the queue that holds it.
	sent  int // Bytes.
	// flushing marks a send whose last piece a connection is still holding back.
	flushing bool
	ended    bool
}

func (o *op) set(a *call.Args) {
	o.kind, o.peer, o.tag, o.from = a.Collective, a.Peer, a.Tag, a.From
	o.data, o.bytes = a.Src.Data, a.Src.Count*a.Type.Size()
	o.elements = plan.DataWord(a.Src.Count, a.Type, 0)
}

func (o *op) String() string {
	return (&call.Args{Collective: o.kind, Peer: o.peer, Tag: o.tag}).Name()
}

func (o *op) buffer() []byte { return unsafe.Slice((*byte)(o.data), o.bytes) }

func (o *op) matches(from, tag int) bool {
	return (o.peer == from || o.peer == call.AnySource) && (o.tag == tag || o.tag == call.AnyTag)
}

// queue is a list of operations, linked by their next fields.
type queue struct{ first, last *op }

func (q *queue) push(o *op) {
	if q.first == nil {
		q.first = o
	} else {
		q.last.next = o
	}
	q.last = o
}

// remove takes out o, which follows previous, or is the first if that is nil.
func (q *queue) remove(o, previous *op) {
	if previous == nil {
		q.first = o.next
	} else {
		previous.next = o.next
	}
	if q.last == o {
		q.last = previous
	}
	o.next = nil
}

// finish ends an operation, and its batch with the last one. Neither may be used afterwards.
func (m *Matcher) finish(o *op) {
	b := o.batch
	o.ended = true
	b.left--
	if b.left > 0 {
		return
	}
	last := len(m.batches) - 1
	m.batches[b.index] = m.batches[last]
	m.batches[b.index].index = b.index
	m.batches[last] = nil
	m.batches = m.batches[:last]
	m.endBatch(b)
}

func (m *Matcher) endBatch(b *Batch) {
	m.recordBatch(b)
	if m.showsStalls {
		m.showStalls(nil, nil)
	}
	b.Submitter.PointToPointEnded(b.err)
}
