// Package engine runs plans over links, with kernels.
package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
)

// Engine belongs to one rank of one communicator, and to one goroutine at a time.
type Engine struct {
	// Plain turns off Express, Copies, stages, refills and the short cuts for steps of one piece, for tests to compare with.
	Plain bool
	// Acknowledged says that the ranks meet after every call, and that no plan writes to a peer.
	Acknowledged bool

	rank    int
	tier    tuning.Tier
	copier  kernels.Kernel
	layout  *shm.Layout
	group   *membership.Group
	waiter  *shm.Waiter
	links   []transport.Link // by rank; nil at this one
	peers   []transport.Link // the others, the next rank first
	far     []*tcp.Link      // by rank; nil at this one and its neighbours
	sockets *tcp.Links       // those that are not to neighbours; nil if none
	express express

	// Working memory, kept so that calls do not allocate.
	args            kernels.Args
	srcs, dsts      []unsafe.Pointer // of the kernel
	inbox, outbox   []unsafe.Pointer // the step's messages, by operand
	scratch, scaled room
	decoded, plain  room // a result on its way into messages
	factors, means  room
	widened         widened
	ahead           []bool // by rank: its first message of the next segment has been sent
	pair            plan.Signature
	direct          direct
}

// room is memory that grows to the most that was asked of it.
type room []uint64

func (r *room) of(bytes int) unsafe.Pointer {
	if words := bytes/8 + 1; len(*r) < words {
		*r = make(room, words)
	}
	return unsafe.Pointer(&(*r)[0])
}

// New links a rank to the other members of an attached group. The engine and its plans number only the members.
func New(rank int, tier tuning.Tier, layout *shm.Layout, group *membership.Group, crowding shm.Crowding, tally *observe.LinkCounters) *Engine {
	n := len(group.Members())
	e := &Engine{
		rank: rank, tier: tier, copier: kernels.Copy(tier), layout: layout, group: group,
		sockets: group.Links(transport.Collectives),
		srcs:    make([]unsafe.Pointer, n+1),
		dsts:    make([]unsafe.Pointer, n+1),
		inbox:   make([]unsafe.Pointer, n+1),
		outbox:  make([]unsafe.Pointer, n+1),
		ahead:   make([]bool, n),
		direct:  newDirect(n),
	}
	links, waiter := group.Join(transport.Collectives, layout, group, crowding, tally)
	e.waiter = waiter
	for _, member := range group.Members() {
		e.links, e.far = append(e.links, links[member]), append(e.far, e.sockets.To(member))
	}
	for d := 1; d < n; d++ {
		e.peers = append(e.peers, e.links[(rank+d)%n])
	}
	return e
}

// MaxSpan is the largest Span of a plan that fits a layout under every protocol.
func MaxSpan(layout *shm.Layout) int {
	return layout.Capacity(transport.Collectives, transport.Mode{}) / plan.MaxElementSize
}

// Begin comes before the first plan of each call.
func (e *Engine) Begin() { e.waiter.Reset() }

// End comes after the last plan of a call. The caller may then exit, so nothing may be left to send.
func (e *Engine) End() error {
	if e.sockets == nil {
		return nil
	}
	return e.sockets.Drain()
}

// Connect starts to make the connections that a plan needs, all at once.
func (e *Engine) Connect(p *plan.Plan) {
	for i := 0; e.sockets != nil && i < len(p.Steps); i++ {
		for _, o := range p.Steps[i].Dsts {
			if l := e.far[o.Rank]; l != nil {
				l.Connect()
			}
		}
	}
}

// Run carries out a plan. An empty call still sends all its messages.
func (e *Engine) Run(p *plan.Plan, c *Call) error {
	return e.run(p, c, e.capacity(p, c), e.poll)
}

// capacity is the most bytes in one of a call's messages.
func (e *Engine) capacity(p *plan.Plan, c *Call) int {
	return p.Capacity(c.Signature.Collective(), c.Bytes, e.layout.Capacity(transport.Collectives, transport.Mode{Protocol: c.Protocol, Swap: p.AllPingPong}))
}

func (e *Engine) poll() error {
	if e.sockets != nil {
		if _, err := e.sockets.Flush(); err != nil {
			return err
		}
	}
	return e.group.Poll()
}

// run splits the call into segments whose messages have at most capacity bytes,
// and calls between after each pass but the last.
func (e *Engine) run(p *plan.Plan, c *Call, capacity int, between func() error) (err error) {
	cutter := p.Segmenter(c.Cut, c.Bytes, capacity)
	segments, stages := cutter.NumSegments(), 0
	if segments > 1 && !e.Plain {
		stages = p.Stages()
	}
	refills := segments > 1 && !e.Plain && c.Protocol == tuning.Simple && c.Factor == nil && !c.PerPair
	var s segment
	for pass := 0; err == nil; {
		if stages == 0 {
			cutter.Segment(&s.Segment, pass)
			if s.refills = refills && pass+1 < segments; s.refills {
				cutter.Segment(&s.next, pass+1)
			}
		}
		for i := 0; err == nil && i < len(p.Steps); i++ {
			if stages > 0 {
				k := pass - int(p.Steps[i].Stage)
				if k < 0 || k >= segments {
					continue
				}
				cutter.Segment(&s.Segment, k)
			}
			err = e.step(p, &p.Steps[i], c, &s)
		}
		if pass++; err != nil || pass == segments+stages {
			break
		}
		err = between()
	}
	// Let the collector have the caller's buffers.
	clear(e.srcs)
	clear(e.dsts)
	return err
}

// Signal carries out a plan whose steps only signal. Its messages are bare
// headers, which are alike in every protocol.
func (e *Engine) Signal(p *plan.Plan, sig *plan.Signature) error {
	var way transport.Mode
	for i := range p.Steps {
		for _, o := range p.Steps[i].Srcs {
			if _, err := e.links[o.Rank].Peek(sig, way, 0); err != nil {
				return err
			}
			e.links[o.Rank].Release(way)
		}
		for _, o := range p.Steps[i].Dsts {
			if err := e.links[o.Rank].Put(sig, way, nil, 0); err != nil {
				return err
			}
		}
	}
	return nil
}
