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

// blockElements is how many elements the operations that need working memory handle at a time.
const blockElements = 1024

// arithmetic is the element type of a program's data, with its kernels.
type arithmetic struct {
	typ                  dtype.Type
	op                   dtype.Op
	reduce, sum, product kernels.Kernel
}

func newArithmetic(tier tuning.Tier, t dtype.Type, op dtype.Op) arithmetic {
	a := arithmetic{typ: t, op: op}
	a.reduce, _ = kernels.For(tier, t, op)
	a.sum, _ = kernels.For(tier, t, dtype.Sum)
	a.product, _ = kernels.For(tier, t, dtype.Prod)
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
	args  kernels.Args
	job   kernelJob
	block []uint64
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

// workingBlock returns room for blockElements of the largest type.
func (c *compute) workingBlock() unsafe.Pointer {
	if c.block == nil {
		c.block = make([]uint64, blockElements*plan.MaxElementSize/8)
	}
	return unsafe.Pointer(&c.block[0])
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
		c.weighMeans(operands)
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
func (c *compute) weighMeans(srcs []operand) {
	a, size := &c.args, c.typ.Size()
	both := unsafe.Slice((*float32)(c.workingBlock()), 2*blockElements)
	for from := 0; from < a.Count; from += blockElements {
		n := min(blockElements, a.Count-from)
		sums, values := both[:n], both[blockElements:][:n]
		for i, src := range a.Srcs {
			compress.Widen(values, unsafe.Add(src, from*size), c.typ)
			for k, v := range values {
				term := float32(v * float32(srcs[i].weight)) // The conversion forbids a fused multiply-add.
				if i > 0 {
					term += sums[k]
				}
				sums[k] = term
			}
		}
		for k := range sums {
			sums[k] /= float32(a.Divisor)
		}
		for _, dst := range a.Dsts {
			compress.Narrow(unsafe.Add(dst, from*size), sums, c.typ)
		}
	}
}

// convert carries out an operation that writes dst, from src if it has one. bytes is the size of the data
// in the caller's type for opWiden and opNarrow, and uncompressed in the plan's type for the others.
func (c *compute) convert(code opcode, dst, src unsafe.Pointer, bytes int) {
	switch code { //nolint:exhaustive // The executor passes no others.
	case opIdentity:
		fillIdentity(unsafe.Slice((*byte)(dst), bytes), c.typ, c.op)
	case opScale:
		c.scale(dst, src, bytes/c.typ.Size())
	case opEncode:
		compress.Encode(dst, src, bytes/c.typ.Size(), c.typ, c.shape.Wire)
	case opDecode:
		compress.Decode(dst, src, bytes/c.typ.Size(), c.typ, c.shape.Wire)
	case opWiden:
		c.widen(dst, src, bytes/c.shape.Type.Size())
	case opNarrow:
		c.narrow(dst, src, bytes/c.shape.Type.Size())
	}
}

// scale multiplies count elements by the call's factor.
func (c *compute) scale(dst, src unsafe.Pointer, count int) {
	size, block := c.typ.Size(), c.workingBlock()
	if c.typ == c.shape.Type {
		memops.Move(block, unsafe.Pointer(&c.factor), size)
	} else {
		c.widen(block, unsafe.Pointer(&c.factor), 1)
	}
	repeat(unsafe.Slice((*byte)(block), min(count, blockElements)*size), size)
	a := &c.args
	*a = kernels.Args{Srcs: c.pointers[:2], Dsts: c.pointers[2:3]}
	for from := 0; from < count; from += blockElements {
		c.addresses[0], c.addresses[1], c.addresses[2] = uintptr(src)+uintptr(from*size), uintptr(block), uintptr(dst)+uintptr(from*size)
		a.Count = min(blockElements, count-from)
		c.product.Run(a)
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
