package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// These are the spec's costs, in nanoseconds for one operand, system call or byte.
var (
	operandTime = float64(tuning.MessageCost.Value()) / 2
	callTime    = float64(tuning.NetworkMessageCost.Value()) / 2
	coreTime    = 1e9 / float64(tuning.SHM.Bandwidth())
	socketTime  = 1e9 / float64(tuning.SocketBandwidth.Value())
	memoryTime  = 1e9 / float64(tuning.MemoryBandwidth.Value())
	nodeTime    = 1e9 / float64(tuning.NodeBandwidth.Value())
)

// resource serves one use at a time, in the order of asking.
type resource struct {
	free float64 // when the last use ends
	busy float64 // all uses together
}

func (r *resource) use(from, length float64) (end float64) {
	r.free = later(from, r.free) + length
	r.busy += length
	return r.free
}

// later is like max, but faster because it does not handle NaN.
func later(x, y float64) float64 {
	if x > y {
		return x
	}
	return y
}

// outcome is when a run's last rank finishes, and how long its busiest part works.
type outcome struct{ end, busiest float64 }

// node is a NUMA node's memory, and its link from the others.
type node struct{ memory, link resource }

// cursor is a step of a rankProgram, and its first use.
type cursor struct{ step, use int }

// core is a rank's progress. Its clock may be ahead of the machine's, but it
// lets earlier events happen before it waits or uses a resource.
type core struct {
	*rankProgram
	number  int
	clock   float64
	busy    float64 // its working time, without the system calls that small messages share
	pass    int
	next    cursor
	first   cursor     // the first step that has segments left
	ready   int32      // how many of the step's routes it has finished waiting for
	waitsOn *queue     // nil if it is scheduled to resume, or has finished
	dirty   []*queue   // the queues that may have messages to write
	written writeQueue // the writes on their way to the NIC
}

// machine runs a program once, in the engine's order.
type machine struct {
	*model
	*program
	eventQueue
	segmenter plan.Segmenter
	segments  int

	now      float64
	cores    []core
	queues   []queue
	shared   []node
	out, in  []resource   // by NIC
	sent     []writeQueue // by NIC
	arrivals arrivals
}

// reusable is the memory of a finished run, which the next one reuses.
type reusable struct {
	queues   []queue
	sent     []writeQueue
	arrivals []arrival
}

func newMachine(m *model, p *program, segmenter plan.Segmenter) *machine {
	x := &machine{
		model: m, program: p, segmenter: segmenter, segments: segmenter.NumSegments(),
		cores: make([]core, len(p.ranks)), queues: slices.Grow(m.reusable.queues[:0], len(p.routes))[:len(p.routes)],
		shared: make([]node, m.memories), out: make([]resource, len(m.nics)), in: make([]resource, len(m.nics)),
		sent: m.reusable.sent, arrivals: arrivals{all: append(m.reusable.arrivals[:0], arrival{})},
	}
	m.reusable = reusable{}
	if x.sent == nil {
		x.sent = make([]writeQueue, len(m.nics))
	}
	for i, r := range p.routes {
		x.queues[i] = queue{route: r, number: int32(i), lastRead: -1}
	}
	for i := range x.cores {
		x.cores[i] = core{rankProgram: &p.ranks[i], number: i}
		x.add(x.event(0, resume, i))
	}
	return x
}

func (x *machine) run(ctx context.Context) (o outcome, err error) {
	for count := 0; len(x.events) > 0; count++ {
		if count%4096 == 0 && ctx.Err() != nil {
			return o, ctx.Err()
		}
		e := x.next()
		x.now = e.time()
		switch e.what() {
		case resume:
			x.advance(&x.cores[e.who()])
		case depart:
			x.depart(e.who(), x.dequeueWrite(&x.cores[e.who()].written))
		case enter:
			x.enter(x.dequeueWrite(&x.sent[e.who()]))
		}
	}
	for i := range x.cores {
		if x.cores[i].waitsOn != nil {
			return o, fmt.Errorf("%w: a simulated rank waits forever, in step %d", errcode.Internal, x.cores[i].next.step)
		}
		o = outcome{max(o.end, x.cores[i].clock), max(o.busiest, x.cores[i].busy)}
	}
	for i := range x.out {
		o.busiest = max(o.busiest, x.out[i].busy, x.in[i].busy)
	}
	for _, n := range x.shared {
		o.busiest = max(o.busiest, n.memory.busy, n.link.busy)
	}
	x.reusable = reusable{x.queues, x.sent, x.arrivals.all}
	return o, nil
}

// advance runs a rank until it has to wait, or has finished.
func (x *machine) advance(c *core) {
	c.clock = later(c.clock, x.now)
	var seg plan.Segment
	for c.pass < x.segments+x.stages {
		for c.next.step < len(c.steps) && int(c.steps[c.next.step].stage) <= c.pass {
			s := &c.steps[c.next.step]
			segment := c.pass - int(s.stage)
			x.segmenter.Segment(&seg, segment)
			uses := c.uses[c.next.use:][:s.srcs+s.dsts]
			bytes := x.bytes(s, &seg)
			if int(s.chunk) < seg.Chunks {
				if !x.await(c, s, uses, bytes) {
					return
				}
				if x.yields(c) {
					return
				}
				x.perform(c, s, uses, bytes)
			}
			c.next = cursor{c.next.step + 1, c.next.use + len(uses)}
			c.ready = 0
			if segment == x.segments-1 {
				c.first = c.next
			}
		}
		x.flush(c)
		c.pass++
		c.next = c.first
	}
}

// yields reports whether another event comes before the rank's clock. If so, it schedules the rank to resume after that.
func (x *machine) yields(c *core) bool {
	if !x.has(c.clock) {
		return false
	}
	x.add(x.event(c.clock, resume, c.number))
	return true
}

// await reports whether the step has all its sources, and room at its destinations.
func (x *machine) await(c *core, s *step, uses []int32, bytes int) bool {
	for ; int(c.ready) < len(uses); c.ready++ {
		q := &x.queues[uses[c.ready]]
		source := c.ready < s.srcs
		if source && q.oldest == 0 || !source && q.isFull() {
			if !x.yields(c) {
				x.flush(c)
				c.waitsOn = q
			}
			return false
		}
		if source {
			x.receive(c, q, bytes)
		}
	}
	return true
}

// perform does a step that has nothing to wait for.
func (x *machine) perform(c *core, s *step, uses []int32, bytes int) {
	start := c.clock
	touched := float64(bytes) * float64(s.operands)
	home := &x.shared[c.memory]
	work := float64(len(uses))*operandTime + touched*coreTime
	c.busy += work
	c.clock = later(start+work, home.memory.use(start, touched*memoryTime))
	for _, use := range uses[:s.srcs] {
		if x.queues[use].medium == otherNode {
			c.clock = later(c.clock, home.link.use(start, float64(bytes)*nodeTime))
		}
	}
	for _, use := range uses[s.srcs:] {
		x.send(c, &x.queues[use], bytes)
	}
	for _, use := range uses[:s.srcs] {
		x.release(c, &x.queues[use], bytes)
	}
}

// wake schedules a rank to resume at a time, if it is waiting on the queue.
func (x *machine) wake(rank int32, q *queue, time float64) {
	if c := &x.cores[rank]; c.waitsOn == q {
		c.waitsOn = nil
		x.add(x.event(later(time, x.now), resume, int(rank)))
	}
}
