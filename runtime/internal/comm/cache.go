package comm

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// programCache has the programs of recent shapes of call. A shape can be in either slot of one pair, which its hash picks.
type programCache struct {
	last  *cachedProgram
	pairs [32][2]*cachedProgram // The more recently used comes first.
}

// cachedProgram is all that a call needs and that does not depend on its addresses or on earlier calls.
type cachedProgram struct {
	key                shapeKey
	dstEdges, srcEdges []int // Of a v-variant.
	program            engine.Program

	// These go into the signature. callWord lacks a sequence number, and digest is the call's part of the history.
	dataWord, callWord, digest uint64
	// These are what the counters record.
	counted tuning.Collective
	bytes   int
}

// shapeKey tells calls of different shapes apart, except v-variants whose blocks differ but whose totals do not.
type shapeKey struct {
	kind           uint64 // It is never 0.
	root, dst, src int
}

func keyOf(a *call.Args) shapeKey {
	kind := 1<<24 | uint64(a.Collective)<<16 | uint64(a.Type)<<8 | uint64(a.Op)
	kind |= bit(a.Scaled)<<25 | bit(a.VVariant)<<26 | bit(a.Split)<<27 | bit(a.Dst.Data == a.Src.Data)<<28
	return shapeKey{kind, a.Root + a.Fused, a.Dst.Count, a.Src.Count}
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func (e *cachedProgram) fits(key shapeKey, a *call.Args) bool {
	if e == nil || e.key != key {
		return false
	}
	return !a.VVariant || hasEdges(a.DstCounts, e.dstEdges, a.Type.Size()) && hasEdges(a.SrcCounts, e.srcEdges, a.Type.Size())
}

func hasEdges(counts, edges []int, size int) bool {
	for i, count := range counts {
		if edges[i+1]-edges[i] != count*size {
			return false
		}
	}
	return true
}

// program returns the program for a checked call, and compiles it if it is not in the cache.
func (x *executor) program(a *call.Args) *cachedProgram {
	cache, key := &x.programs, keyOf(a)
	if cache.last.fits(key, a) {
		return cache.last
	}
	hash := plan.Digest(plan.Digest(key.kind+uint64(key.root)<<32, uint64(key.dst)), uint64(key.src))
	pair := &cache.pairs[hash>>32%uint64(len(cache.pairs))]
	if !pair[0].fits(key, a) {
		pair[0], pair[1] = pair[1], pair[0]
	}
	if pair[0] == nil {
		pair[0] = new(cachedProgram)
	}
	e := pair[0]
	if !e.fits(key, a) {
		e.key = key
		x.compile(e, a)
	}
	cache.last = e
	x.comm.record.Collectives.Prepare(e.counted, e.bytes)
	return e
}

// sign sets the parts of the signature that all calls of this shape share.
func (e *cachedProgram) sign(a *call.Args, shape *engine.Shape, count int, algorithm tuning.Algorithm) {
	e.counted, e.bytes = a.Collective, max(a.Dst.Count, a.Src.Count)*a.Type.Size()
	root := a.Root + a.Fused
	if a.Split {
		e.counted = tuning.Split
	} else if a.VVariant {
		root = plan.VVariantRoot
	}
	e.dataWord = plan.DataWord(count, a.Type, a.Op)
	e.callWord = plan.CallWord(0, root, e.counted, algorithm, shape.Protocol)
	e.digest = plan.Digest(plan.Digest(0, e.dataWord), e.callWord)
	if _, growth := plan.Widening(a.Type, a.Op); a.Scaled && growth > 1 {
		e.digest++ // A scaled call may widen where the same call without a factor does not.
	}
	if a.VVariant && !shape.PerPair {
		for _, count := range a.SrcCounts {
			e.digest = plan.Digest(e.digest, uint64(count))
		}
	}
}
