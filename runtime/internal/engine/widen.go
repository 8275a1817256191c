package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// widenedBytes bounds the widened copy of a call's input. A larger call runs in several parts.
const widenedBytes = 8 << 20

// widened is a reduction in a wider type that stands for one part of the caller's.
type widened struct {
	Call
	growth   int
	factor   [1]float32
	src, dst room
	edges    []int
}

// RunWidened carries out a reduction whose partial results do not fit its own type.
// It widens the input, runs the plan on that, and narrows the result once.
func (e *Engine) RunWidened(p *plan.Plan, c *Call) error {
	w := &e.widened
	w.describe(c, e.tier)
	blocks, own := len(e.links), e.rank
	if c.Cut {
		blocks, own = 1, 0
	}
	getsResult := c.Signature.Collective() != tuning.Reduce || c.Signature.Root() == e.rank
	stride := max(widenedBytes/w.growth/blocks/c.Size, 1) * c.Size
	for start := 0; ; start += stride {
		length := min(stride, c.Bytes-start)
		part := segment{Segment: plan.Segment{Start: start, Length: length, Chunk: length}}
		w.load(c, &part, blocks)
		if err := e.Run(p, &w.Call); err != nil {
			return err
		}
		if offset, bytes := part.piece(c, &c.Dst, own, 1); getsResult && bytes > 0 {
			w.store(c, unsafe.Add(c.Dst.Base, offset), bytes/c.Size, len(e.links))
		}
		if start+length == c.Bytes {
			return nil
		}
		if err := e.poll(); err != nil {
			return err
		}
	}
}

// describe sets all of the widened call but its buffers.
func (w *widened) describe(c *Call, tier tuning.Tier) {
	w.Call = *c
	w.Dst.Base, w.Src.Base, w.Stream = nil, nil, false
	w.Type, w.growth = plan.Widening(c.Type, c.Op)
	w.Size = w.Type.Size()
	if !c.Type.IsFloat() {
		w.Op = dtype.Sum // store divides
	}
	w.Reduce, _ = kernels.For(tier, w.Type, w.Op)
	if c.Factor != nil {
		compress.Widen(w.factor[:], c.Factor, c.Type)
		w.Factor = unsafe.Pointer(&w.factor)
	}
}

// load widens a part of each block of the caller's input. The parts lie back to back.
func (w *widened) load(c *Call, part *segment, blocks int) {
	w.Bytes = part.Length * w.growth
	w.Src.Base = w.src.of(blocks * w.Bytes)
	w.Dst.Base = w.Src.Base
	if !c.Cut {
		w.Dst.Base = w.dst.of(w.Bytes)
	}
	w.edges = append(w.edges[:0], 0)
	for block := range blocks {
		offset, bytes := part.piece(c, &c.Src, block, 1)
		to, from := unsafe.Add(w.Src.Base, w.edges[block]), unsafe.Add(c.Src.Base, offset)
		if c.Type.IsFloat() {
			compress.Widen(unsafe.Slice((*float32)(to), bytes/c.Size), from, c.Type)
		} else {
			kernels.ToLimbs(unsafe.Slice((*int64)(to), bytes*w.growth/w.Size), from, bytes/c.Size, c.Type)
		}
		w.edges = append(w.edges, w.edges[block]+bytes*w.growth)
	}
	if c.Src.Edges != nil {
		w.Src.Edges, w.Dst.Edges = w.edges, w.edges
	}
}

// store narrows count elements of the result into dst.
func (w *widened) store(c *Call, dst unsafe.Pointer, count, ranks int) {
	if !c.Type.IsFloat() {
		kernels.MeanOfLimbs(dst, unsafe.Slice((*int64)(w.Dst.Base), count*c.Size*w.growth/w.Size), count, c.Type, ranks)
		return
	}
	result := unsafe.Slice((*float32)(w.Dst.Base), count)
	if c.Compress {
		compress.UndoOverflow(result, c.Type)
	}
	compress.Narrow(dst, result, c.Type)
}
