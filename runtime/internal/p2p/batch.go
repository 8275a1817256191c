package p2p

import (
	"context"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
)

// Submitter is whoever has made a batch.
type Submitter interface {
	// BatchEnded hands the batch back, with the first error of its operations.
	BatchEnded(err error)
	// Interest says how far the program is waiting for the batch.
	Interest() progress.Interest
}

// Batch is sends and receives that end together. The matcher owns it from Admit until it tells the submitter.
type Batch struct {
	Submitter Submitter
	Context   context.Context
	ops       []op
	// staging has copies of the buffers that are sent while a receive replaces them.
	staging []byte

	index  int // In Matcher.batches.
	left   int // The operations that have not ended.
	err    error
	record batchRecord

	moved bool // A piece has moved since the last scan.
	// movedAt is the clock of the last scan that found that, and stalled is the time from then to the last scan.
	movedAt, stalled time.Duration
	// timeout counts only the part of the stall in which the program was waiting for the batch. excused is the rest.
	timeout membership.Timer
	excused time.Duration
}

// Add adds a checked send or receive, whose peer is not call.NoPeer.
func (b *Batch) Add(a *call.Args) {
	b.ops = append(b.ops, op{})
	o := &b.ops[len(b.ops)-1]
	o.set(a)
	if a.Replaced {
		// Earlier operations keep their part of the old array if this one makes a new.
		start := len(b.staging)
		b.staging = append(b.staging, o.buffer()...)
		o.data = unsafe.Pointer(unsafe.SliceData(b.staging[start:]))
	}
}

// Len returns the number of operations.
func (b *Batch) Len() int { return len(b.ops) }

// Reset empties a batch that is not pending, and lets go of its buffers.
func (b *Batch) Reset() {
	const mostKept = 4 << 20
	for i := range b.ops {
		o := &b.ops[i]
		o.data, o.from, o.status = nil, nil, nil
	}
	b.ops, b.staging, b.Context = b.ops[:0], b.staging[:0], nil
	if cap(b.staging) > mostKept {
		b.staging = nil
	}
}

// has reports whether an operation of the batch is in the given state.
func (b *Batch) has(state opState) bool {
	for i := range b.ops {
		if b.ops[i].state == state {
			return true
		}
	}
	return false
}

// unended yields the operations that have not ended. The caller may end the one that it has been given, and the batch with it.
func (b *Batch) unended(yield func(*op) bool) {
	for i, left := 0, b.left; left > 0; i++ {
		if o := &b.ops[i]; o.state != ended {
			left--
			if !yield(o) {
				return
			}
		}
	}
}

// opState is how far an operation has got.
type opState uint8

const (
	sending  opState = iota // A send is in this state until it ends.
	unposted                // A receive has not been offered any message yet.
	posted                  // A receive has no message yet.
	matched                 // A receive has begun to take a message.
	ended
)

// arguments are those of a send or a receive.
type arguments struct {
	kind      tuning.Collective
	match     call.Match
	peer, tag int
	data      unsafe.Pointer
	bytes     int
	contents  contents
	// These two are where a receive reports its message. Either may be nil.
	from   *call.Envelope
	status *call.MessageStatus
}

func (o *arguments) set(a *call.Args) {
	o.kind, o.match, o.peer, o.tag = a.Collective, a.Match, a.Peer, a.Tag
	o.from, o.status = a.From, a.Status
	o.data, o.bytes = a.Src.Data, a.Src.Count*a.Type.Size()
	o.contents = contents{plan.DataWord(a.Src.Count, a.Type, 0), a.Layout}
}

func (o *arguments) String() string {
	return (&call.Args{Collective: o.kind, Match: o.match, Peer: o.peer, Tag: o.tag}).Name()
}

func (o *arguments) buffer() []byte { return unsafe.Slice((*byte)(o.data), o.bytes) }

func (o *arguments) key() key { return key{int32(o.peer), int32(o.tag)} }

// takes reports whether a receive can take a message with these contents.
func (o *arguments) takes(c contents) bool {
	if o.match == call.Exact {
		return c == o.contents
	}
	return o.match == call.UpTo && c.hasTypeOf(o.contents) && c.bytes() <= o.bytes
}

// report tells the caller of a receive which message it has matched.
func (o *arguments) report(k key, c contents) {
	if o.from != nil {
		*o.from = call.Envelope{Rank: int(k.source), Tag: int(k.tag)}
	}
	if o.status != nil {
		s := c.signature()
		*o.status = call.MessageStatus{Rank: int(k.source), Tag: int(k.tag), Count: c.layout.Count(s.Count()), Bytes: c.bytes(), Type: s.Type()}
	}
}

// op is one send or receive that a matcher has, or is about to have.
type op struct {
	arguments
	state opState
	// awaited is the rank that the operation depends on. It is call.AnySource until such a receive has matched.
	awaited int
	// room is what a receive's contents were before it matched.
	room  contents
	batch *Batch
	entry entry[op] // In the posted receives.
	next  *op       // In the queue that holds it.
	sent  int       // Bytes.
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

func (q *queue) pop() {
	o := q.first
	q.first, o.next = o.next, nil
}

// fail is finish with an error, which the batch reports once its other operations have ended too.
func (m *Matcher) fail(o *op, err *fault.Error) {
	if o.batch.err == nil {
		o.batch.err = err
	}
	m.finish(o)
}

// finish ends an operation, and its batch with the last one. Neither may be used afterwards.
// The caller has taken the operation out of any queue.
func (m *Matcher) finish(o *op) {
	switch o.state {
	case sending:
		m.sends--
	case posted:
		m.unpost(o)
	case unposted, matched, ended:
	}
	o.state = ended
	m.operations--
	b := o.batch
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
	m.endedBatches++
	m.recordEnd(b)
	b.Submitter.BatchEnded(b.err)
}
