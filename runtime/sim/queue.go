package sim

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// frameHeader is a message's signature and length.
const frameHeader = int(unsafe.Sizeof(plan.Signature{})) + 8

var (
	depth = int(tuning.Depth.Value())
	// window is the bytes that a socket's two ends hold between them.
	window = 2 * depth * tuning.TCP.Chunk()
	// A message below coalesceBelow waits for others, until they add up to flushFrom.
	coalesceBelow, flushFrom = int(tuning.CoalesceBelow.Value()), int(tuning.RotateFrom.Value())

	sharedLatency, loopbackLatency = float64(tuning.SHM.Latency()), float64(tuning.TCP.Latency())
)

// queue is the state of a route.
type queue struct {
	route
	number int32
	// held counts the messages that are sent and not released, and heldBytes their frames.
	held, heldBytes int32
	unwritten       write
	// arrivals has a time, which may lie ahead, for each that is past the NICs.
	arrivals []float64
	lastRead float64
}

func (q *queue) isFull() bool {
	if q.medium.isSocket() {
		return int(q.heldBytes) >= window
	}
	return int(q.held) >= depth
}

func (x *machine) send(c *core, q *queue, bytes int) {
	q.held++
	if !q.medium.isSocket() {
		x.deliver(q, 1, c.clock+sharedLatency)
		return
	}
	if q.unwritten.messages == 0 {
		c.dirty = append(c.dirty, q)
	}
	frame := int32(frameHeader + bytes)
	q.heldBytes, q.unwritten.bytes = q.heldBytes+frame, q.unwritten.bytes+frame
	if q.unwritten.messages++; bytes >= coalesceBelow || int(q.unwritten.bytes) >= flushFrom {
		x.write(c, q)
	}
}

// flush writes all that a rank has held back.
func (x *machine) flush(c *core) {
	for _, q := range c.dirty {
		if q.unwritten.messages > 0 {
			x.write(c, q)
		}
	}
	c.dirty = c.dirty[:0]
}

// write is one system call. The wire starts while the core still copies.
func (x *machine) write(c *core, q *queue) {
	w, start := q.unwritten, c.clock+callTime
	c.clock, q.unwritten = start+float64(w.bytes)*socketTime, write{}
	if w.end = c.clock; q.medium == loopback {
		x.deliver(q, w.messages, w.end+loopbackLatency)
	} else {
		x.add(event{time: start, what: depart, who: q.number, write: w})
	}
}

func (x *machine) depart(q *queue, w write) {
	nic := x.cores[q.from].nic
	start := max(x.now, float64(x.out[nic]))
	w.end = max(w.end, x.out[nic].use(start, x.nics[nic].time(int(w.bytes))))
	x.add(event{time: start, what: enter, who: q.number, write: w})
}

func (x *machine) enter(q *queue, w write) {
	nic := x.cores[q.to].nic
	x.deliver(q, w.messages, max(w.end, x.in[nic].use(x.now, x.nics[nic].time(int(w.bytes))))+x.latency)
}

func (x *machine) deliver(q *queue, messages int32, time float64) {
	for range messages {
		q.arrivals = append(q.arrivals, time)
	}
	// The receiver is woken now, so that it can copy while the message arrives.
	x.wake(q.to, q, x.now)
}

// receive waits for the next message. One system call reads all small ones that have come.
func (x *machine) receive(c *core, q *queue, bytes int) {
	arrival := q.arrivals[0]
	if arrival > c.clock {
		x.flush(c)
	}
	if !q.medium.isSocket() {
		c.clock = max(c.clock, arrival)
		return
	}
	c.clock = max(c.clock+float64(bytes)*socketTime, arrival)
	if arrival > q.lastRead || bytes >= coalesceBelow {
		q.lastRead = c.clock
		c.clock += callTime
	}
}

func (x *machine) release(c *core, q *queue, bytes int) {
	if q.held--; q.medium.isSocket() {
		q.heldBytes -= int32(frameHeader + bytes)
	}
	if len(q.arrivals) == 1 {
		q.arrivals = q.arrivals[:0] // keep its memory
	} else {
		q.arrivals = q.arrivals[1:]
	}
	x.wake(q.from, q, c.clock)
}
