package sim

import (
	"math"
	"math/bits"
)

// eventKind is a kind of event.
type eventKind uint8

const (
	resume eventKind = iota // A rank continues.
	depart                  // A rank's write reaches its NIC.
	enter                   // A write's first bit goes from the sender's NIC to the receiver's.
)

// whoBits hold the number of a rank or a NIC.
const whoBits = 16

// event is two words that sort as one number. when holds the bits of a time, which is not negative.
// label holds, from the top, a serial number that breaks ties, the event's kind, and its rank or NIC.
type event struct{ when, label uint64 }

func (e event) time() float64   { return math.Float64frombits(e.when) }
func (e event) what() eventKind { return eventKind(e.label >> whoBits & 3) }
func (e event) who() int        { return int(e.label & (1<<whoBits - 1)) }

// before returns 1 if e comes first and 0 otherwise, so that the heap need not branch on it.
func (e event) before(other event) int {
	_, borrow := bits.Sub64(e.label, other.label, 0)
	_, borrow = bits.Sub64(e.when, other.when, borrow)
	return int(borrow)
}

// eventQueue is a heap of events. Unlike container/heap it does not allocate for each event.
type eventQueue struct {
	events []event
	made   uint64
}

// has reports whether any event comes before a time.
func (a *eventQueue) has(before float64) bool {
	return len(a.events) > 0 && a.events[0].time() < before
}

func (a *eventQueue) event(time float64, what eventKind, who int) event {
	a.made++
	return event{math.Float64bits(time), (a.made<<2|uint64(what))<<whoBits | uint64(who)}
}

func (a *eventQueue) add(e event) {
	a.events = append(a.events, e)
	raise(a.events, len(a.events)-1, e)
}

// raise puts an event in the gap at i, or as far above it as the heap's order demands.
func raise(heap []event, i int, e event) {
	for ; i > 0 && e.before(heap[(i-1)/2]) == 1; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = e
}

// next removes and returns the earliest event.
func (a *eventQueue) next() event {
	heap := a.events
	n := len(heap) - 1
	gap := 0
	first := heap[0]
	for child := 1; child < n; child = 2*gap + 1 {
		child += heap[child+1].before(heap[child])
		heap[gap] = heap[child]
		gap = child
	}
	raise(heap, gap, heap[n])
	a.events = heap[:n]
	return first
}

// write is what one system call sends.
type write struct {
	messages, bytes int32
	// end is the earliest that its last bit can be on the wire.
	end float64
}

// transit is a write on its way.
type transit struct {
	event
	write
	route int32
}

// writeQueue has the writes that leave one rank or NIC, in order of time. Only the
// first has an event in the heap, which keeps the heap small.
type writeQueue struct {
	writes []transit
	first  int
}

func (a *eventQueue) enqueueWrite(l *writeQueue, t transit) {
	if len(l.writes) == 0 {
		a.add(t.event)
	}
	l.writes = append(l.writes, t)
}

func (a *eventQueue) dequeueWrite(l *writeQueue) transit {
	t := l.writes[l.first]
	l.first++
	if 2*l.first >= len(l.writes) {
		kept := copy(l.writes, l.writes[l.first:])
		l.writes = l.writes[:kept]
		l.first = 0
	}
	if len(l.writes) > 0 {
		a.add(l.writes[l.first].event)
	}
	return t
}
