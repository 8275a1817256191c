// Package kernels reduces, copies and converts buffers in one pass, with
// assembly for each CPU tier and a reference implementation in plain Go for every routine.
//
// The bits of a result depend only on the inputs and their order: never on the
// tier, architecture, length or alignment. Every NaN that a reduction or a
// conversion writes is its type's positive quiet NaN.
package kernels

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// Args describes one pass. Assembly reads these fields by name.
type Args struct {
	// Dsts and Srcs each hold at least one buffer of Count elements, at any
	// alignment. A destination may be exactly one of the sources; any other
	// overlap makes the result undefined.
	Dsts, Srcs []unsafe.Pointer
	// Count is in elements, or in bytes for Copy.
	Count int
	// Stream is how many of the first destinations should bypass the cache.
	// It is a hint, taken for those that are aligned like Dsts[0], and never
	// changes the result. The stores are fenced before Run returns.
	Stream int
	// Prefetch says that the sources are probably in another core's cache or in
	// none. It is a hint, and never changes the result.
	Prefetch bool
	// Weight is how many times Avg of floats counts Srcs[0]. Zero means once.
	Weight int
	// Divisor is what Avg of floats and [WeightedMean] divide by. Zero means len(Srcs).
	Divisor int
	// Factors has a number for each source, and is read only by [WeightedMean].
	// A NaN among them must be the positive quiet one, as from [ToFloat32].
	Factors []float32
}

// A routine processes the elements with indices from <= i < to. It ignores a.Count and keeps no
// reference to a.
type routine func(a *Args, from, to int)

// Kernel is one operation on one element type, from [For], [WeightedMean] or [Copy]. It is
// cheap to copy and safe for concurrent use.
type Kernel struct {
	run    routine
	size   int32 // bytes in an element
	budget int32 // elements that one call of run may read and write in all
}

const (
	// callBytes bounds the memory that one call of a routine touches, because
	// assembly cannot be preempted.
	callBytes = 256 << 10
	// blockBytes is a multiple of every routine's unrolled step.
	blockBytes = 512
	lineBytes  = 64
	// shortCount is the most elements for which aligning the stores costs more
	// than it saves.
	shortCount = 512
)

var reductions = func() (table [tierLimit][typeLimit][opLimit]Kernel) {
	for _, tier := range tuning.Tiers() {
		for _, t := range dtype.Types() {
			for _, op := range dtype.Ops() {
				if Supported(tier) && op.Accepts(t) {
					table[tier][t][op] = newReduction(tier, t, op)
				}
			}
		}
	}
	return table
}()

func newReduction(tier tuning.Tier, t dtype.Type, op dtype.Op) Kernel {
	k := Kernel{run: reduceFast(tier, t, op), size: int32(t.Size())}
	if k.run == nil {
		k.run = reduceReference(t, op)
	}
	k.budget = callBytes / k.size
	switch {
	case t.IsNarrowFloat():
		k.budget = callBytes / int32(dtype.F32.Size())
	case op == dtype.Avg && t.IsInteger():
		k.budget /= 8 // the division takes longer than the memory
	}
	return k
}

// reduceFast returns a routine that runs on the tier's assembly, or nil if there is none.
func reduceFast(tier tuning.Tier, t dtype.Type, op dtype.Op) routine {
	switch {
	case !t.IsComplex():
		return reduceAssembly(tier, t, op)
	case op == dtype.Prod:
		return byParts(reduceAssembly(tier, t, op))
	}
	return byParts(reduceAssembly(tier, t.Part(), op))
}

// Best returns the fastest tier that this CPU and this build support.
func Best() tuning.Tier { return best }

// Supported reports whether this CPU and this build can run tier.
func Supported(tier tuning.Tier) bool {
	// An architecture's tiers have consecutive numbers from lowest, and each needs all that the one before it needs.
	return tier == tuning.Generic || lowest <= tier && tier <= best
}

// For returns the kernel that reduces the sources with op, in their order, and
// writes the result to every destination. It reports false if tier is not
// supported or op is not defined on t.
//
// Narrow floats accumulate in float32 and are rounded once, to nearest even.
// Avg of floats is (Srcs[0]*Weight + Srcs[1] + ...) / Divisor. Avg of integers
// is the exact mean of up to 65,536 sources, rounded toward zero.
// Complex numbers are summed and averaged as their parts are. Bools come out as 0 or 1.
func For(tier tuning.Tier, t dtype.Type, op dtype.Op) (Kernel, bool) {
	if tier >= tierLimit || t >= typeLimit || op >= opLimit {
		return Kernel{}, false
	}
	k := reductions[tier][t][op]
	return k, k.run != nil
}

// Copy returns the kernel that copies Count bytes from Srcs[0] to every
// destination. A tier that is not supported gives the best one that is.
func Copy(tier tuning.Tier) Kernel {
	if !Supported(tier) {
		tier = best
	}
	run := copyAssembly(tier)
	if run == nil {
		run = copyReference
	}
	return Kernel{run: run, size: 1, budget: callBytes}
}

// Run makes the pass that a describes. It does not allocate, and neither
// changes nor keeps a. It checks nothing: k must not be the zero Kernel, and a
// must be as [Args] says, or the process may crash.
func (k Kernel) Run(a *Args) {
	if a.Count <= shortCount && a.Count*(len(a.Srcs)+len(a.Dsts)) <= int(k.budget) {
		k.run(noescape(a), 0, a.Count)
		return
	}
	k.RunRange(a, 0, a.Count)
}

// RunRange is Run for the elements with indices from <= i < to. Ranges that do not overlap may run at the same time.
func (k Kernel) RunRange(a *Args, from, to int) {
	// One call goes up to a cache line boundary of Dsts[0], and each of the others stays within the budget.
	hidden := noescape(a)
	size, buffers := int(k.size), len(a.Srcs)+len(a.Dsts)
	if gap := int(-(uintptr(a.Dsts[0]) + uintptr(from*size)) % lineBytes); gap != 0 && gap%size == 0 {
		aligned := min(from+gap/size, to)
		k.run(hidden, from, aligned)
		from = aligned
	}
	step := to - from
	if int64(step)*int64(buffers) > int64(k.budget) {
		bytesEach := int(k.budget) / buffers * size
		step = max(bytesEach&^(blockBytes-1), blockBytes) / size
	}
	for from < to {
		n := min(step, to-from)
		k.run(hidden, from, from+n)
		from += n
	}
}

// noescape hides a from escape analysis, which would otherwise move the
// caller's Args and buffers to the heap because routines are called indirectly.
// The directives keep the stack from moving while the pointer is an integer.
//
//go:nosplit
//go:nocheckptr
func noescape(a *Args) *Args {
	address := uintptr(unsafe.Pointer(a))
	return *(**Args)(unsafe.Pointer(&address))
}
