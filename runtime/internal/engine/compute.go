package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
)

// arithmetic is the element type of a program's data, with its kernels.
type arithmetic struct {
	typ                            dtype.Type
	op                             dtype.Op
	reduce, sum, product, weighted kernels.Kernel
}

func newArithmetic(tier tuning.Tier, t dtype.Type, op dtype.Op) arithmetic {
	a := arithmetic{typ: t, op: op}
	a.reduce, _ = kernels.For(tier, t, op)
	a.sum, _ = kernels.For(tier, t, dtype.Sum)
	a.product, _ = kernels.For(tier, t, dtype.Prod)
	a.weighted, _ = kernels.WeightedMean(tier, t)
	return a
}

// arithmeticOf returns the arithmetic of a call's plan, which is in a wider type if the call widens.
func arithmeticOf(tier tuning.Tier, s *Shape, widens bool) arithmetic {
	if !widens {
		return newArithmetic(tier, s.Type, s.Op)
	}
	wide, _ := plan.Widening(s.Type, s.Op)
	return newArithmetic(tier, wide, widenedOp(s))
}

// compute carries out the operations that work on memory.
type compute struct {
	ranks  int
	copier kernels.Kernel
	leader *team.Leader

	// These belong to the call in progress.
	*arithmetic
	shape  *Shape
	factor plan.Factor
	stream bool // The destinations that may get non-temporal stores do.

	// The rest is working memory, kept so that calls do not allocate.
	args       kernels.Args
	job        kernelJob
	converting convertJob
	scaledSum  scaledSumJob
	blocks     *scaleBlocks // It is nil until a scaled call needs it.
	weights    []float32
	// addresses has the kernel's sources and destinations, and pointers is the same memory. The collector does
	// not scan it, so it need not be cleared after a call. The engine's registers keep the buffers alive.
	addresses []uintptr
	pointers  []unsafe.Pointer
}

func (c *compute) init(tier tuning.Tier, ranks int, leader *team.Leader) {
	c.ranks, c.copier, c.leader = ranks, kernels.Copy(tier), leader
	c.addresses = make([]uintptr, 2*(ranks+2))
	c.pointers = unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&c.addresses[0])), len(c.addresses))
}

// setArgs describes an operation whose operands are in c.addresses.
func (c *compute) setArgs(op *operation) {
	k, a := &op.kernel, &c.args
	// The fields are set one by one, because a copy of the struct would wait for these stores.
	a.Srcs, a.Dsts = c.pointers[:k.srcs], c.pointers[k.srcs:][:k.dsts]
	a.Count, a.Weight, a.Divisor = k.count, int(k.weight), int(k.divisor)
	a.Prefetch = int64(op.bytes) >= tuning.PrefetchFrom.Value()
	a.Stream = 0
	if c.stream {
		a.Stream = int(k.streamed)
	}
}

// runKernel follows setArgs. operands starts with the operation's own.
func (c *compute) runKernel(op *operation, operands []operand) {
	k, a := &op.kernel, &c.args
	var copied []unsafe.Pointer
	if a.Stream == 0 && k.copied > 0 {
		a.Dsts, copied = a.Dsts[:k.dsts-k.copied], a.Dsts[k.dsts-k.copied:]
	}
	switch op.opcode { //nolint:exhaustive // The executor passes no others.
	case opReduce:
		c.run(c.reduce, op.bytes)
	case opSum:
		c.run(c.sum, op.bytes)
	case opWeighMeans:
		c.weighMeans(operands[:k.srcs], op.bytes)
	case opScaledSum:
		c.spreadFactor(op.bytes)
		c.scaledSum = scaledSumJob{c, int(k.source)}
		team.Run(&c.scaledSum, c.leader.Parts(op.bytes))
	case opFusedCopy:
		team.Run((*fusedCopyJob)(a), c.leader.Parts(op.bytes))
	case opCopyKernel:
		if a.Dsts[0] == a.Srcs[0] {
			// In place, the data is there already.
			a.Dsts, a.Stream = a.Dsts[1:], 0
		}
		if len(a.Dsts) > 0 {
			c.run(c.copier, op.bytes)
		}
	}
	for _, dst := range copied {
		c.leader.Copy(memops.Copy, dst, a.Dsts[0], op.bytes)
	}
}

// run runs a kernel on c.args, whose buffers each have so many bytes.
func (c *compute) run(kernel kernels.Kernel, bytes int) {
	parts := c.leader.Parts(bytes)
	if parts == 1 {
		kernel.Run(&c.args)
		return
	}
	c.job = kernelJob{kernel, &c.args}
	team.Run(&c.job, parts)
}

// weighMeans averages the narrow floats of c.args in float32, each source by its weight.
func (c *compute) weighMeans(srcs []operand, bytes int) {
	c.weights = c.weights[:0]
	for _, o := range srcs {
		c.weights = append(c.weights, float32(o.weight))
	}
	c.args.Factors = c.weights
	c.run(c.weighted, bytes)
}

// weighInputs adds the narrow floats of c.args in float32, each source times its rank's entry of factors.
func (c *compute) weighInputs(factors unsafe.Pointer, bytes int) {
	c.args.Factors = unsafe.Slice((*float32)(factors), c.ranks)
	c.run(c.weighted, bytes)
}

// convert carries out an operation that writes dst from src. bytes is the size of the data
// in the caller's type for opWiden and opNarrow, and uncompressed in the plan's type for the others.
func (c *compute) convert(code opcode, dst, src unsafe.Pointer, bytes int) {
	size := c.typ.Size()
	if code == opWiden || code == opNarrow {
		size = c.shape.Type.Size()
	}
	if code == opScale {
		c.spreadFactor(bytes)
	}
	c.converting = convertJob{c, code, dst, src, bytes / size}
	team.Run(&c.converting, c.leader.Parts(bytes))
	c.converting = convertJob{}
}

// convertRange does a part of convert.
func (c *compute) convertRange(code opcode, dst, src unsafe.Pointer, r compress.Range) {
	count, offset := r.To-r.From, r.From*c.shape.Type.Size()
	_, growth := plan.Widening(c.shape.Type, c.shape.Op)
	switch code { //nolint:exhaustive // The executor passes no others.
	case opScale:
		c.scale(unsafe.Add(dst, r.From*c.typ.Size()), unsafe.Add(src, r.From*c.typ.Size()), count)
	case opEncode:
		compress.Encode(dst, src, r, c.typ, c.shape.Wire)
	case opDecode:
		compress.Decode(dst, src, r, c.typ, c.shape.Wire)
	case opWiden:
		c.widen(unsafe.Add(dst, offset*growth), unsafe.Add(src, offset), count)
	case opNarrow:
		c.narrow(unsafe.Add(dst, offset), unsafe.Add(src, offset*growth), count)
	}
}

// repeat fills data with copies of its first size bytes.
func repeat(data []byte, size int) {
	for n := size; n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
}

// limbs returns the memory of count widened integers.
func (c *compute) limbs(p unsafe.Pointer, count int) []int64 {
	_, growth := plan.Widening(c.shape.Type, c.shape.Op)
	return unsafe.Slice((*int64)(p), count*c.shape.Type.Size()*growth/c.typ.Size())
}

func (c *compute) widen(dst, src unsafe.Pointer, count int) {
	if t := c.shape.Type; t.IsFloat() {
		compress.Widen(unsafe.Slice((*float32)(dst), count), src, t)
	} else {
		kernels.ToLimbs(c.limbs(dst, count), src, count, t)
	}
}

func (c *compute) narrow(dst, src unsafe.Pointer, count int) {
	t := c.shape.Type
	if !t.IsFloat() {
		kernels.MeanOfLimbs(dst, c.limbs(src, count), count, t, c.ranks)
		return
	}
	result := unsafe.Slice((*float32)(src), count)
	if c.shape.Compress {
		compress.UndoOverflow(result, t)
	}
	compress.Narrow(dst, result, t)
}
