package sim

// happening is a kind of event.
type happening uint8

const (
	resume happening = iota // a rank goes on
	depart                  // a write reaches its sender's NIC
	enter                   // its first bit reaches the receiver's
)

type event struct {
	time float64
	// order breaks ties in favour of the event that was added first.
	order uint64
	what  happening
	who   int32 // a rank, or a write's route
	write
}

// write is what one system call sends.
type write struct {
	messages, bytes int32
	// end is the earliest that its last bit can be on the wire.
	end float64
}

func (e *event) before(other *event) bool {
	return e.time < other.time || e.time == other.time && e.order < other.order
}

// agenda is a heap of events. Unlike container/heap it does not allocate for each.
type agenda struct {
	events []event
	added  uint64
}

// has reports whether any event comes before a time.
func (a *agenda) has(before float64) bool { return len(a.events) > 0 && a.events[0].time < before }

func (a *agenda) add(e event) {
	a.added++
	e.order = a.added
	i := len(a.events)
	for a.events = append(a.events, e); i > 0 && e.before(&a.events[(i-1)/2]); i = (i - 1) / 2 {
		a.events[i] = a.events[(i-1)/2]
	}
	a.events[i] = e
}

func (a *agenda) next() event {
	first, n := a.events[0], len(a.events)-1
	last, i := a.events[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && a.events[child+1].before(&a.events[child]) {
			child++
		}
		if !a.events[child].before(&last) {
			break
		}
		a.events[i] = a.events[child]
	}
	a.events[i], a.events = last, a.events[:n]
	return first
}
