package engine

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// express is a plan worked out for one size of call: it sends pieces of Src to
// neighbours, and then copies or folds what they have sent into Dst.
type express struct {
	sends, takes []hop
	// The rank's own piece goes from one offset to the other, unless those are negative.
	from, to int
	// operands is how many sources the fold has, or 0 if there is none. The rank's own is number own.
	operands, own int
	// oneWay says that the rank only sends, in chunks.
	oneWay bool
}

// hop is one message. at is its offset in Src or Dst, or its number among the fold's sources.
type hop struct {
	link *shm.Link
	way  transport.Mode
	at   int
}

// Prepare reports whether Express can stand for a plan in calls of c's shape that have no factor.
// It sends the same messages as the plan, so peers may use either.
func (e *Engine) Prepare(p *plan.Plan, c *Call) bool {
	x := &e.express
	*x = express{sends: x.sends[:0], takes: x.takes[:0], from: -1}
	if e.Plain || p.MessageChunks > 1 || c.Bytes == 0 || c.Bytes > e.capacity(p, c) || c.Long && !p.AllPingPong || c.Src.Edges != nil || c.Compress || c.Widens || c.Cut && p.Chunks > 1 {
		return false
	}
	for i := range p.Steps {
		if x.operands > 0 || !e.addStep(&p.Steps[i], c) {
			return false
		}
	}
	x.oneWay = len(x.takes) == 0 && c.Protocol == tuning.Simple && int64(c.Bytes) <= tuning.LowLatencyChunk.Value()
	return true
}

func (e *Engine) addStep(s *plan.Step, c *Call) bool {
	x := &e.express
	offset := func(o plan.Operand) int {
		if c.side(o.Place).Single {
			return 0
		}
		return int(o.Chunk) * c.Bytes
	}
	add := func(hops *[]hop, o plan.Operand, at int) bool {
		l, near := e.links[o.Rank].(*shm.Link)
		*hops = append(*hops, hop{l, c.way(o.Place), at})
		return near && o.Place.IsMessage()
	}
	toOutput := len(s.Dsts) == 1 && s.Dsts[0].Place == plan.Output
	switch first := s.Srcs[0]; {
	case s.Count != 1:
		return false
	case len(s.Srcs) > 1:
		x.own = slices.IndexFunc(s.Srcs, func(o plan.Operand) bool { return o.Place == plan.Input })
		if !toOutput || x.own < 0 || x.from >= 0 || len(x.takes) > 0 || len(s.Srcs) != len(e.links) {
			return false
		}
		x.operands, x.from, x.to = len(s.Srcs), offset(s.Srcs[x.own]), offset(s.Dsts[0])
		for i, o := range s.Srcs {
			if i != x.own && !add(&x.takes, o, i) {
				return false
			}
		}
		return true
	case first.Place != plan.Input:
		return toOutput && add(&x.takes, first, offset(s.Dsts[0]))
	default:
		for _, o := range s.Dsts {
			if o.Place == plan.Output && x.from < 0 {
				x.from, x.to = offset(first), offset(o)
			} else if !add(&x.sends, o, offset(first)) {
				return false
			}
		}
		return len(x.takes) == 0
	}
}

// claimed is about how many lines a core fetches at once.
const claimed = 8

// Claim has the first lines that Express will write fetched while the call begins.
func (e *Engine) Claim() {
	for i := range e.express.sends[:min(len(e.express.sends), claimed)] {
		e.express.sends[i].link.Claim()
	}
}

// Express carries out the plan that Prepare has accepted last, on the given buffers.
func (e *Engine) Express(c *Call, dst, src unsafe.Pointer) error {
	x, sig := &e.express, &c.Signature
	for i := range x.sends {
		h := &x.sends[i]
		if err := h.link.Put(sig, h.way, unsafe.Add(src, h.at), c.Bytes); err != nil {
			return err
		}
	}
	if x.operands > 0 {
		return e.foldTakes(c, unsafe.Add(dst, x.to), unsafe.Add(src, x.from))
	}
	if x.from >= 0 && unsafe.Add(dst, x.to) != unsafe.Add(src, x.from) {
		memops.Copy(unsafe.Add(dst, x.to), unsafe.Add(src, x.from), c.Bytes)
	}
	for i := range x.takes {
		h := &x.takes[i]
		message, err := h.link.Peek(sig, h.way, c.Bytes)
		if err != nil {
			return err
		}
		memops.Copy(unsafe.Add(dst, h.at), message, c.Bytes)
		h.link.Release(h.way)
	}
	// The rank has time to spare while its peers read.
	for i := 0; x.oneWay && i < min(len(x.sends), claimed); i++ {
		x.sends[i].link.ClaimChunk(c.Bytes)
	}
	return nil
}

func (e *Engine) foldTakes(c *Call, dst, own unsafe.Pointer) (err error) {
	// Done before the wait, while the messages are on their way.
	x, a := &e.express, &e.args
	a.Srcs, a.Dsts, a.Count = e.srcs[:x.operands], e.dsts[:1], c.Signature.Count()
	a.Stream, a.Weight, a.Divisor, a.Prefetch = 0, 0, 0, prefetches(c.Bytes)
	a.Srcs[x.own], a.Dsts[0] = own, dst
	for i := 0; err == nil && i < len(x.takes); i++ {
		h := &x.takes[i]
		a.Srcs[h.at], err = h.link.Peek(&c.Signature, h.way, c.Bytes)
	}
	if err == nil {
		c.Reduce.Run(a)
		for i := range x.takes {
			x.takes[i].link.Release(x.takes[i].way)
		}
	}
	a.Srcs[x.own], a.Dsts[0] = nil, nil // let the collector have them
	return err
}
