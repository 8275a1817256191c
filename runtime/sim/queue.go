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
	coalesceBelow, flushFrom = int(tuning.CoalesceBelow.Value()), int(tuning.Stripe.Value())

	sharedLatency, loopbackLatency = float64(tuning.SHM.Latency()), float64(tuning.TCP.Latency())
)

// queue is the state of a route.
type queue struct {
	route
	number int32
	// held counts the messages that are sent and not released, and heldBytes their frames.
	held, heldBytes int32
	// These count what is held back for one write.
	unwritten, unwrittenBytes int32
	// oldest and newest are the ends of its list of arrivals.
	oldest, newest int32
	lastRead       float64
}

// arrival is when a message that has passed the NICs reaches its receiver. That may be in the future.
type arrival struct {
	time float64
	next int32
}

// arrivals holds all queues' lists, and one of free entries. Index 0 ends a list.
type arrivals struct {
	all  []arrival
	free int32
}

func (a *arrivals) push(q *queue, time float64) {
	i := a.free
	if i == 0 {
		i = int32(len(a.all))
		a.all = append(a.all, arrival{})
	}
	a.free = a.all[i].next
	a.all[i] = arrival{time: time}
	if q.oldest == 0 {
		q.oldest = i
	} else {
		a.all[q.newest].next = i
	}
	q.newest = i
}

func (a *arrivals) pop(q *queue) {
	i := q.oldest
	q.oldest = a.all[i].next
	a.all[i].next = a.free
	a.free = i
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
	if q.unwritten == 0 {
		c.dirty = append(c.dirty, q)
	}
	if bytes >= coalesceBelow {
		c.busy += callTime
	}
	frame := int32(frameHeader + bytes)
	q.heldBytes += frame
	q.unwrittenBytes += frame
	q.unwritten++
	if bytes >= coalesceBelow || int(q.unwrittenBytes) >= flushFrom {
		x.write(c, q)
	}
}

// flush writes all that a rank has held back.
func (x *machine) flush(c *core) {
	for _, q := range c.dirty {
		if q.unwritten > 0 {
			x.write(c, q)
		}
	}
	c.dirty = c.dirty[:0]
}

// write is one system call. The wire starts while the core still copies.
func (x *machine) write(c *core, q *queue) {
	w := write{messages: q.unwritten, bytes: q.unwrittenBytes}
	q.unwritten, q.unwrittenBytes = 0, 0
	start := c.clock + callTime
	c.clock = start + float64(w.bytes)*socketTime
	c.busy += float64(w.bytes) * socketTime
	w.end = c.clock
	if q.medium == loopback {
		x.deliver(q, w.messages, w.end+loopbackLatency)
	} else {
		x.enqueueWrite(&c.written, transit{x.event(start, depart, c.number), w, q.number})
	}
}

func (x *machine) depart(rank int, t transit) {
	nic := x.cores[rank].nic
	start := later(x.now, x.out[nic].free)
	t.end = later(t.end, x.out[nic].use(start, x.nics[nic].time(int(t.bytes))))
	if start == x.now && len(x.sent[nic].writes) == 0 {
		x.enter(t)
		return
	}
	t.event = x.event(start, enter, nic)
	x.enqueueWrite(&x.sent[nic], t)
}

func (x *machine) enter(t transit) {
	q := &x.queues[t.route]
	nic := x.cores[q.to].nic
	received := x.in[nic].use(x.now, x.nics[nic].time(int(t.bytes)))
	x.deliver(q, t.messages, later(t.end, received)+x.latency)
}

func (x *machine) deliver(q *queue, messages int32, time float64) {
	for range messages {
		x.arrivals.push(q, time)
	}
	// The receiver is woken now, so that it can copy while the message arrives.
	x.wake(q.to, q, x.now)
}

// receive waits for the next message. One system call reads all small ones that have come.
func (x *machine) receive(c *core, q *queue, bytes int) {
	arrival := x.arrivals.all[q.oldest].time
	if arrival > c.clock {
		x.flush(c)
	}
	if !q.medium.isSocket() {
		c.clock = later(c.clock, arrival)
		return
	}
	c.clock = later(c.clock+float64(bytes)*socketTime, arrival)
	c.busy += float64(bytes) * socketTime
	if bytes >= coalesceBelow {
		c.busy += callTime
	}
	if arrival > q.lastRead || bytes >= coalesceBelow {
		q.lastRead = c.clock
		c.clock += callTime
	}
}

func (x *machine) release(c *core, q *queue, bytes int) {
	q.held--
	if q.medium.isSocket() {
		q.heldBytes -= int32(frameHeader + bytes)
	}
	x.arrivals.pop(q)
	x.wake(q.from, q, c.clock)
}
