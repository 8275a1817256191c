package cudaipc

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/device/internal/ptx"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// step is one kernel, with the messages that it reads and writes.
type step struct {
	kernel     ptx.Kernel
	dsts, srcs []uintptr
	count      int // in the kernel's unit
	messages   []message
	// isWithProxies says that the proxies have been given the messages.
	isWithProxies bool
}

// message is one use of a link's slot.
type message struct {
	link   *link
	number uint64
	bytes  int
	check  *check // of its call
}

// nextMessage adds a link's next message to the step, and returns the address of its slot.
func (s *step) nextMessage(l *link, bytes int, k *check) uintptr {
	number := l.planned.Add(1)
	s.messages = append(s.messages, message{l, number, bytes, k})
	return l.slots + uintptr(l.slotOffset(number))
}

// isReady reports whether the step would not have to wait for any of its messages.
func (s *step) isReady() bool {
	return !slices.ContainsFunc(s.messages, func(m message) bool {
		awaited, value := m.link.condition(m.number)
		return awaited.Load() < value
	})
}

// compiler turns calls into steps. It numbers their messages, so every step that it returns must be enqueued.
type compiler struct {
	rank    int
	layout  layout
	links   [][channels]linkPair
	kernels *ptx.Module
	plans   map[planKey]*plan.Plan
}

type planKey struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	root       int
}

// compile returns a group's steps as sequences that are independent of each other:
// the collectives, the sends to each peer, and the receives from each peer.
func (x *compiler) compile(calls []native.Call, checks []*check) [][]step {
	var sequences [][]step
	index := map[*link]int{} // The collectives are under nil.
	for i := range calls {
		c := &calls[i]
		l := x.linkOf(c)
		at, found := index[l]
		if !found {
			at = len(sequences)
			index[l] = at
			sequences = append(sequences, nil)
		}
		if l == nil {
			sequences[at] = x.appendCollective(sequences[at], c, checks[i])
		} else {
			sequences[at] = x.appendPointToPoint(sequences[at], c, l, checks[i])
		}
	}
	return sequences
}

// linkOf returns the link of a send or receive, and nil for a collective.
func (x *compiler) linkOf(c *native.Call) *link {
	switch {
	case !c.IsPointToPoint():
		return nil
	case c.Collective == tuning.Send:
		return &x.links[c.Root][pointToPoint].out
	}
	return &x.links[c.Root][pointToPoint].in
}

func (x *compiler) appendPointToPoint(steps []step, c *native.Call, l *link, k *check) []step {
	bytes := c.Count * c.Type.Size()
	for start := 0; start < bytes; start += l.capacity {
		s := step{kernel: x.kernels.Copy(), count: min(bytes-start, l.capacity)}
		s.srcs = []uintptr{c.Src + uintptr(start)}
		s.dsts = []uintptr{s.nextMessage(l, s.count, k)}
		if !l.sends {
			s.srcs, s.dsts = s.dsts, s.srcs
		}
		steps = append(steps, s)
	}
	return steps
}

// plan returns the plan for a collective whose buffer, or each block of it, has so many bytes.
// OneShot has fewer steps, and TwoShot moves fewer bytes. Both reduce in rank order.
func (x *compiler) plan(c *native.Call, bytes int) *plan.Plan {
	key := planKey{c.Collective, tuning.OneShot, c.Root}
	isLarge := bytes > x.layout.capacity[collectives]/max(x.layout.ranks-1, 1)
	if isLarge && slices.Contains(c.Collective.Algorithms(), tuning.TwoShot) {
		key.algorithm = tuning.TwoShot
	}
	if x.plans[key] == nil {
		x.plans[key] = algo.Pipelined(key.collective, key.algorithm, x.rank, x.layout.ranks, key.root)
	}
	return x.plans[key]
}

func (x *compiler) appendCollective(steps []step, c *native.Call, k *check) []step {
	bytes := c.Count * c.Type.Size()
	p := x.plan(c, bytes)
	segmenter := p.Segmenter(plan.IsPartitioned(c.Collective), bytes, x.layout.capacity[collectives])
	segments := segmenter.NumSegments()
	for pass := range segments + p.Stages() {
		for i := range p.Steps {
			number := pass - int(p.Steps[i].Stage)
			if number < 0 || number >= segments {
				continue
			}
			var segment plan.Segment
			segmenter.Segment(&segment, number)
			if s := x.stepOf(&p.Steps[i], &segment, c, k); len(s.dsts) > 0 {
				steps = append(steps, s)
			}
		}
	}
	return steps
}

// stepOf resolves a plan's step for one segment. The result has no destinations if there is nothing to do.
func (x *compiler) stepOf(from *plan.Step, segment *plan.Segment, c *native.Call, k *check) step {
	start, bytes := segment.Start, segment.Length
	partitioned := plan.IsPartitioned(c.Collective)
	if partitioned {
		before := int(from.Srcs[0].Chunk) * segment.Chunk
		start += before
		bytes = min(bytes-before, segment.Chunk)
	}
	// The sender and the receiver both skip an empty chunk.
	if bytes <= 0 {
		return step{}
	}
	s := step{kernel: x.kernels.Copy(), count: bytes}
	if len(from.Srcs) > 1 {
		reals := c.OnReals()
		s.kernel, s.count = x.kernels.Reduction(reals.Type, reals.Op), bytes/reals.Type.Size()
	}
	singleDst, singleSrc := call.SingleBlock(c.Collective)
	address := func(o plan.Operand, l *link) uintptr {
		if o.Place.IsMessage() {
			return s.nextMessage(l, bytes, k)
		}
		buffer, isSingle := c.Dst, singleDst
		if o.Place == plan.Input {
			buffer, isSingle = c.Src, singleSrc
		}
		if !partitioned && !isSingle {
			buffer += uintptr(int(o.Chunk) * c.Count * c.Type.Size())
		}
		return buffer + uintptr(start)
	}
	for _, o := range from.Srcs {
		s.srcs = append(s.srcs, address(o, &x.links[o.Rank][collectives].in))
	}
	for _, o := range from.Dsts {
		dst := address(o, &x.links[o.Rank][collectives].out)
		if copiesInPlace := len(s.srcs) == 1 && dst == s.srcs[0]; !copiesInPlace {
			s.dsts = append(s.dsts, dst)
		}
	}
	return s
}
