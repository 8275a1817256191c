package sim

import (
	"math"
	"math/bits"
)

// happening is a kind of event.
type happening uint8

const (
	resume happening = iota // a rank goes on
	depart                  // a rank's write reaches its NIC
	enter                   // a write's first bit goes from a NIC to the receiver's
)

// whoBits hold the number of a rank or a NIC.
const whoBits = 16

// event is two words that sort as one number: the bits of a time that is not
// negative, and then the order of adding, what happens, and to whom.
type event struct{ when, label uint64 }

func (e event) time() float64   { return math.Float64frombits(e.when) }
func (e event) what() happening { return happening(e.label >> whoBits & 3) }
func (e event) who() int        { return int(e.label & (1<<whoBits - 1)) }

// before is 1 or 0, so that the heap need not branch on it.
func (e event) before(other event) int {
	_, borrow := bits.Sub64(e.label, other.label, 0)
	_, borrow = bits.Sub64(e.when, other.when, borrow)
	return int(borrow)
}

// agenda is a heap of events. Unlike container/heap it does not allocate for each.
type agenda struct {
	events []event
	made   uint64
}

// has reports whether any event comes before a time.
func (a *agenda) has(before float64) bool { return len(a.events) > 0 && a.events[0].time() < before }

func (a *agenda) event(time float64, what happening, who int) event {
	a.made++
	return event{math.Float64bits(time), (a.made<<2|uint64(what))<<whoBits | uint64(who)}
}

func (a *agenda) add(e event) {
	a.events = append(a.events, e)
	raise(a.events, len(a.events)-1, e)
}

// raise puts an event in the gap at i, or above it.
func raise(heap []event, i int, e event) {
	for ; i > 0 && e.before(heap[(i-1)/2]) == 1; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = e
}

func (a *agenda) next() event {
	heap, n, gap := a.events, len(a.events)-1, 0
	first := heap[0]
	for child := 1; child < n; child = 2*gap + 1 {
		child += heap[child+1].before(heap[child])
		heap[gap], gap = heap[child], child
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

// line has the writes that leave one rank or NIC, in order of time. Only the
// first is on the agenda, which so stays small.
type line struct {
	writes []transit
	first  int
}

func (a *agenda) join(l *line, t transit) {
	if len(l.writes) == 0 {
		a.add(t.event)
	}
	l.writes = append(l.writes, t)
}

func (a *agenda) leave(l *line) transit {
	t := l.writes[l.first]
	if l.first++; 2*l.first >= len(l.writes) {
		l.writes, l.first = l.writes[:copy(l.writes, l.writes[l.first:])], 0
	}
	if len(l.writes) > 0 {
		a.add(l.writes[l.first].event)
	}
	return t
}
