package engine

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// This file has the faster ways to multiply a scaled call's input. The general way is compiler.source.

const (
	// scaleBlockBytes is how much is multiplied at a time. The factor's copies and the products stay in the first-level cache.
	scaleBlockBytes = 2 << 10
	// maxScaledSumOperands bounds the operands of opScaledSum, whose addresses each thread keeps on its stack.
	maxScaledSumOperands = 32
)

// shareFactors sends this rank's factor to the ranks that get its input, and receives those of the ranks whose input it gets.
func (c *compiler) shareFactors() {
	size := dtype.F32.Size()
	c.part.Scaled = false
	c.engine.grow(regFactors, len(c.engine.links)*size)
	factorOf := func(rank int) operand { return operand{register: regFactors, offset: rank * size} }
	own := factorOf(c.engine.config.Rank)
	c.out.emit(operation{opcode: opLoadFactor, dst: own})
	exchange := func(code opcode, operands []plan.Operand) {
		for _, o := range operands {
			if o.Place.IsMessage() {
				op := c.onLink(code, o, size)
				op.mode, op.src, op.dst = transport.Mode{Protocol: tuning.LL}, own, factorOf(int(o.Rank))
				c.out.emit(op)
			}
		}
	}
	for _, s := range c.plan.Steps {
		if len(s.Srcs) == 1 && s.Srcs[0].Place == plan.Input {
			exchange(opSend, s.Dsts)
		}
	}
	for _, s := range c.plan.Steps {
		if len(s.Srcs) > 1 {
			exchange(opTake, s.Srcs)
		}
	}
}

// scaledInput returns the number of a step's source that must be multiplied, if that takes more than one block, or else -1.
func (c *compiler) scaledInput(s *step) int {
	if !c.part.Scaled || s.bytes <= scaleBlockBytes {
		return -1
	}
	return slices.IndexFunc(s.Srcs, func(o plan.Operand) bool { return o.Place == plan.Input })
}

// compileScaledSend is for a step that sends its input to one rank. It multiplies straight into the message, and reports whether it applies.
func (c *compiler) compileScaledSend(s *step) bool {
	if c.scaledInput(s) < 0 || len(s.Srcs) > 1 || len(s.Dsts) > 1 || !s.Dsts[0].Place.IsMessage() {
		return false
	}
	to := s.Dsts[0]
	c.emitOnLink(opReserve, to, s.bytes)
	c.out.convert(opScale, c.address(s, to, regOutbox, 0, 0), c.address(s, s.Srcs[0], regInbox, 0, 0), s.bytes)
	c.emitOnLink(opCommit, to, s.bytes)
	return true
}

// scaledInSum returns the number of the source that a step's opScaledSum multiplies, or -1 if the step has none.
func (c *compiler) scaledInSum(s *step) int {
	// The result may need one more destination, for the sends to copy.
	if len(s.Srcs)+len(s.Dsts)+1 > maxScaledSumOperands {
		return -1
	}
	return c.scaledInput(s)
}

// spreadFactor fills c.blocks.factors with copies of the call's factor, as far as an operation on so many bytes needs.
func (c *compute) spreadFactor(bytes int) {
	if c.blocks == nil {
		c.blocks = new(scaleBlocks)
	}
	size, factors := c.typ.Size(), unsafe.Pointer(&c.blocks.factors)
	if c.typ == c.shape.Type {
		memops.Move(factors, unsafe.Pointer(&c.factor), size)
	} else {
		c.widen(factors, unsafe.Pointer(&c.factor), 1)
	}
	repeat(unsafe.Slice((*byte)(factors), min(bytes, scaleBlockBytes)), size)
}

// scaleBlocks is the working memory for multiplying. Each part of a job has its own products.
type scaleBlocks struct {
	factors  paddedBlock
	products [tuning.MaxThreads]paddedBlock
}

// paddedBlock has its data in the first half. Kernels prefetch past their
// sources, and the second half keeps them from lines that another thread writes.
type paddedBlock [2 * scaleBlockBytes / 8]uint64

// scale follows spreadFactor, and multiplies count elements by the factor.
func (c *compute) scale(dst, src unsafe.Pointer, count int) {
	size := c.typ.Size()
	for from := 0; from < count*size; from += scaleBlockBytes {
		c.product.Run(&kernels.Args{
			Dsts:     []unsafe.Pointer{unsafe.Add(dst, from)},
			Srcs:     []unsafe.Pointer{unsafe.Add(src, from), unsafe.Pointer(&c.blocks.factors)},
			Count:    min(scaleBlockBytes, count*size-from) / size,
			Prefetch: true,
		})
	}
}

// scaledSumJob carries out opScaledSum on the compute's args. It multiplies and adds one block at a time.
type scaledSumJob struct {
	*compute
	source int
}

func (j *scaledSumJob) RunPart(index, parts int) {
	var room [maxScaledSumOperands]unsafe.Pointer
	all, size, products := &j.args, j.typ.Size(), unsafe.Pointer(&j.blocks.products[index])
	block := kernels.Args{Srcs: room[:len(all.Srcs)], Dsts: room[len(all.Srcs):][:len(all.Dsts)], Stream: all.Stream, Prefetch: all.Prefetch}
	for from, to := team.Range(all.Count, index, parts); from < to; from += block.Count {
		block.Count = min(scaleBlockBytes/size, to-from)
		for i, p := range all.Srcs {
			block.Srcs[i] = unsafe.Add(p, from*size)
		}
		for i, p := range all.Dsts {
			block.Dsts[i] = unsafe.Add(p, from*size)
		}
		j.scale(products, block.Srcs[j.source], block.Count)
		block.Srcs[j.source] = products
		j.reduce.Run(&block)
	}
}
