package comm

import (
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// programCache has the programs of recent shapes of call. A shape can be in either slot of one pair, which its hash picks.
type programCache struct {
	last  *cachedProgram        // Of the last call. Before the first, it is noProgram.
	pairs [32][2]*cachedProgram // The one that was last looked up comes first.
}

// sparePrograms has the cleared programs of closed communicators, so that the first call of another need not allocate one.
var sparePrograms = sync.Pool{New: func() any { return new(cachedProgram) }}

// release empties the cache. No program may be running.
func (c *programCache) release() {
	for i := range c.pairs {
		for _, e := range &c.pairs[i] {
			if e != nil {
				e.program.Clear()
				*e = cachedProgram{program: e.program}
				sparePrograms.Put(e)
			}
		}
	}
	*c = programCache{last: &noProgram}
}

// noProgram is empty, and is never written.
var noProgram cachedProgram

// cachedProgram is all that a call needs and that does not depend on its addresses or on earlier calls.
type cachedProgram struct {
	key                shapeKey
	dstEdges, srcEdges []int // Of a v-variant.
	program            engine.Program
	// successor is the program that ran after this one the last time. Loops repeat their calls, so it is tried first.
	successor *cachedProgram

	// These go into the signature. callWord lacks a sequence number, and digest is the call's part of the history.
	dataWord, callWord, digest uint64
	// These are what the counters record.
	counted tuning.Collective
	bytes   int
}

// shapeKey tells calls of different shapes apart, except v-variants whose blocks differ but whose totals do not.
type shapeKey struct {
	collective                                 tuning.Collective
	typ                                        dtype.Type
	op                                         dtype.Op
	scaled, vVariant, split, separate, inPlace bool
	root, dst, src, width                      int
	layout                                     plan.Layout
}

func keyOf(a *call.Args) shapeKey {
	return shapeKey{a.Collective, a.Type, a.Op, a.Scaled, a.VVariant, a.Split, a.Separate, a.Dst.Data == a.Src.Data, a.Root + int(a.Fused), a.Dst.Count, a.Src.Count, a.Width, a.Layout}
}

// matches is k == keyOf(a). It compares field by field, since building a key costs more.
func (k *shapeKey) matches(a *call.Args) bool {
	return k.collective == a.Collective && k.typ == a.Type && k.op == a.Op && k.scaled == a.Scaled && k.vVariant == a.VVariant && k.split == a.Split && k.separate == a.Separate &&
		k.root == a.Root+int(a.Fused) && k.dst == a.Dst.Count && k.src == a.Src.Count && k.layout == a.Layout && k.width == a.Width && k.inPlace == (a.Dst.Data == a.Src.Data)
}

// fits reports whether e, which may be nil, is the program for a call.
func (e *cachedProgram) fits(a *call.Args) bool {
	return e != nil && e.key.matches(a) && (!a.VVariant || e.hasBlocksOf(a))
}

// hasBlocksOf reports whether a v-variant's lists of counts are those that e was compiled for.
func (e *cachedProgram) hasBlocksOf(a *call.Args) bool {
	return hasEdges(a.DstCounts, e.dstEdges, a.Type.Size()) && hasEdges(a.SrcCounts, e.srcEdges, a.Type.Size())
}

func hasEdges(counts, edges []int, size int) bool {
	if len(counts) != len(edges)-1 {
		return false
	}
	for i, count := range counts {
		// The counts may not have been checked, so the product may wrap round.
		if bytes := edges[i+1] - edges[i]; bytes != count*size || count > bytes || count < 0 {
			return false
		}
	}
	return true
}

// program returns the program for a checked call, and compiles it if it is not in the cache.
func (x *planner) program(a *call.Args) *cachedProgram {
	cache := &x.programs
	if e := cache.last.successor; e.fits(a) {
		x.use(e)
		return e
	}
	kind := plan.DataWord(a.Root+int(a.Fused), a.Type, a.Op)<<8 | uint64(a.Collective)
	hash := plan.Digest(plan.Digest(kind+uint64(a.Layout), uint64(a.Dst.Count)), uint64(a.Src.Count))
	pair := &cache.pairs[hash>>32%uint64(len(cache.pairs))]
	if !pair[0].fits(a) {
		pair[0], pair[1] = pair[1], pair[0]
	}
	e := pair[0]
	if !e.fits(a) {
		if e == nil {
			e = sparePrograms.Get().(*cachedProgram)
			pair[0] = e
		}
		e.key = keyOf(a)
		x.compile(e, a)
	}
	x.switchTo(e)
	return e
}

// use is switchTo for a program that has not been compiled since it last ran.
func (x *planner) use(e *cachedProgram) {
	if e != x.programs.last {
		x.switchTo(e)
	}
}

// switchTo records that the next call runs e.
func (x *planner) switchTo(e *cachedProgram) {
	if x.programs.last != &noProgram {
		x.programs.last.successor = e
	}
	x.programs.last = e
	x.comm.record.Collectives.Prepare(e.counted, e.bytes)
}

// admits reports whether a call that has not been checked can run e, which may be nil. A call of e's
// shape has passed the checks, so this one does too, if its buffers are again one or do not overlap.
// The call must not have separate blocks.
func (e *cachedProgram) admits(a *call.Args) bool {
	return e != nil && e.key.matches(a) && (!a.VVariant || e.hasBlocksOf(a)) && (e.key.inPlace || !a.BuffersOverlap())
}

// sign sets the parts of the signature that all calls of this shape share.
func (e *cachedProgram) sign(a *call.Args, shape *engine.Shape, count int, algorithm tuning.Algorithm) {
	e.counted, e.bytes = a.Collective, max(a.Dst.Count, a.Src.Count)*a.Type.Size()
	root := a.Root + int(a.Fused)
	if a.Split {
		e.counted = tuning.Split
	} else if a.VVariant {
		root += plan.VVariantFlag
	}
	e.dataWord = plan.DataWord(count, a.Type, a.Op)
	e.callWord = plan.CallWord(0, root, e.counted, algorithm, shape.Protocol)
	e.digest = plan.Digest(plan.Digest(uint64(a.Layout), e.dataWord), e.callWord)
	if _, growth := plan.Widening(a.Type, a.Op); a.Scaled && growth > 1 {
		e.digest++ // A scaled call may widen where the same call without a factor does not.
	}
	if a.Combiner != nil {
		e.digest = plan.Digest(e.digest, uint64(a.Width))
	}
	if a.VVariant && !shape.PerPair {
		for _, count := range a.SrcCounts {
			e.digest = plan.Digest(e.digest, uint64(count))
		}
	}
}
