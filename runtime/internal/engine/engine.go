// Package engine runs plans over links, with kernels.
package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/member"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Call is a checked call. Dst is Src or does not overlap it.
type Call struct {
	Signature plan.Signature
	Protocol  tuning.Protocol
	Dst, Src  unsafe.Pointer
	Count     int
	Size      int // of an element
	Type      dtype.Type
	Op        dtype.Op
	Reduce    kernels.Kernel // for Type and Op
	Stream    bool           // write Dst past the cache
}

// Engine belongs to one rank of one communicator, and to one goroutine at a time.
type Engine struct {
	rank   int
	tier   tuning.Tier
	copier kernels.Kernel
	layout shm.Layout
	group  *member.Group
	waiter *shm.Waiter
	links  []*shm.Link // by rank; nil at this one
	peers  []*shm.Link // the others, the next rank first

	// Scratch, kept so that calls do not allocate.
	args       kernels.Args
	srcs, dsts []unsafe.Pointer
	direct     direct
}

// New links rank to the owners of segments, which must outlive the engine.
func New(rank int, tier tuning.Tier, layout shm.Layout, segments []*shm.Region, group *member.Group, crowding shm.Crowding) *Engine {
	n := len(segments)
	e := &Engine{
		rank: rank, tier: tier, copier: kernels.Copy(tier), layout: layout, group: group,
		waiter: shm.NewWaiter(shm.StatusOf(segments[rank]), group, crowding),
		links:  make([]*shm.Link, n),
		srcs:   make([]unsafe.Pointer, n),
		dsts:   make([]unsafe.Pointer, n),
		direct: newDirect(n),
	}
	for d := 1; d < n; d++ {
		peer := (rank + d) % n
		e.links[peer] = shm.NewLink(layout, segments, rank, peer, e.waiter)
		e.peers = append(e.peers, e.links[peer])
	}
	return e
}

// Begin comes before the first plan of each call.
func (e *Engine) Begin() { e.waiter.Reset() }

// Run carries out a plan. An empty call still sends all its messages.
func (e *Engine) Run(p *plan.Plan, c *Call) error {
	return e.run(p, c, e.layout.Capacity(shm.Way{Protocol: c.Protocol, Swap: p.Swapped}), e.group.Poll)
}

// run cuts the call into segments with chunks of at most capacity bytes, and
// calls between after each segment but the last.
func (e *Engine) run(p *plan.Plan, c *Call, capacity int, between func() error) error {
	defer e.forget()
	total := c.Count * c.Size
	for start := 0; ; {
		length := min(total-start, capacity*p.Chunks)
		// Whole lines, so that two ranks seldom write one line of a shared buffer.
		chunk := ((length+p.Chunks-1)/p.Chunks + shm.Line - 1) &^ (shm.Line - 1)
		for i := range p.Steps {
			s := &p.Steps[i]
			offset, bytes := 0, 0
			if from := s.Chunk * chunk; s.Chunk != plan.NoChunk && from < length {
				offset, bytes = start+from, min(chunk, length-from)
			}
			if err := e.step(s, c, offset, bytes); err != nil {
				return err
			}
		}
		if start += length; start == total {
			return nil
		}
		if err := between(); err != nil {
			return err
		}
	}
}

// forget lets the collector have the caller's buffers.
func (e *Engine) forget() {
	clear(e.srcs)
	clear(e.dsts)
}

func (e *Engine) step(s *plan.Step, c *Call, offset, bytes int) (err error) {
	for i, o := range s.Srcs {
		if e.srcs[i], err = e.source(o, c, offset, bytes); err != nil {
			return err
		}
	}
	outputs := 0
	for i, o := range s.Dsts {
		if e.dsts[i], err = e.destination(o, c, offset); err != nil {
			return err
		}
		if outputs == i && (o.Place == plan.Output || o.Place == plan.PeerOutput) {
			outputs++
		}
	}
	if bytes > 0 {
		e.args = kernels.Args{Srcs: e.srcs[:len(s.Srcs)], Dsts: e.dsts[:len(s.Dsts)]}
		if c.Stream {
			e.args.Stream = outputs
		}
		e.combine(s, c, bytes)
	}
	for _, o := range s.Dsts {
		if isMessage(o) {
			e.links[o.Rank].Send(&c.Signature, c.way(o), bytes)
		}
	}
	for _, o := range s.Srcs {
		if isMessage(o) {
			e.links[o.Rank].Release(c.way(o))
		}
	}
	return nil
}

func isMessage(o plan.Operand) bool { return o.Place == plan.Peer || o.Place == plan.Swap }

func (c *Call) way(o plan.Operand) shm.Way {
	return shm.Way{Protocol: c.Protocol, Swap: o.Place == plan.Swap}
}

func (e *Engine) source(o plan.Operand, c *Call, offset, bytes int) (unsafe.Pointer, error) {
	if isMessage(o) {
		return e.links[o.Rank].Peek(&c.Signature, c.way(o), bytes)
	}
	return unsafe.Add(e.buffer(o, c), offset), nil
}

func (e *Engine) destination(o plan.Operand, c *Call, offset int) (unsafe.Pointer, error) {
	if isMessage(o) {
		return e.links[o.Rank].Reserve(c.way(o))
	}
	return unsafe.Add(e.buffer(o, c), offset), nil
}

func (e *Engine) buffer(o plan.Operand, c *Call) unsafe.Pointer {
	switch o.Place {
	case plan.Input:
		return c.Src
	case plan.PeerInput:
		return e.direct.inputs[o.Rank]
	case plan.PeerOutput:
		return e.direct.outputs[o.Rank]
	default:
		return c.Dst
	}
}

// combine runs the kernel on the operands in e.args.
func (e *Engine) combine(s *plan.Step, c *Call, bytes int) {
	if len(s.Srcs) == 1 {
		e.args.Count = bytes
		e.copier.Run(&e.args)
		return
	}
	kernel := c.Reduce
	e.args.Count = bytes / c.Size
	if c.Op == dtype.Avg {
		e.args.Divisor = s.Weight + len(s.Srcs) - 1
		switch {
		case c.Type.IsNarrowFloat():
			// A partial result travels as a mean, since a sum could overflow the type.
			e.args.Weight = s.Weight
		case e.args.Divisor < len(e.links):
			kernel, _ = kernels.For(e.tier, c.Type, dtype.Sum)
		}
	}
	kernel.Run(&e.args)
}
