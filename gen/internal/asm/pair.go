package asm

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pairUnroll is how many vectors the longer loop of a pair takes at once.
const pairUnroll = 4

// pairs is a fast path for two sources and one or two cached destinations, the
// shape of most calls. With every pointer in a register it can finish each
// vector before it starts the next, which keeps all buffers flowing evenly.
// It takes every whole vector, of which there must be one, and goes to the tail;
// other shapes fall through.
func (l *loop) pairs() {
	l.CMPQ(l.srcCount, operand.U8(2))
	l.JNE(operand.LabelRef("general"))
	l.CMPQ(l.field("Stream"), operand.U8(0))
	l.JGT(operand.LabelRef("general"))
	pointer := func(slice reg.Register, i int) reg.Register { return l.word(operand.Mem{Base: slice, Disp: 8 * i}) }
	srcs := [2]reg.Register{pointer(l.srcs, 0), pointer(l.srcs, 1)}
	var dsts []reg.Register
	for i := range 2 {
		name := fmt.Sprint("pair_to", i+1)
		dsts = append(dsts, pointer(l.dsts, i))
		l.CMPQ(l.dstCount, operand.U8(len(dsts)))
		l.JNE(operand.LabelRef(name + "_end"))
		l.jumpIfFewer(pairUnroll*l.in.lanes, name+"_vector")
		l.CMPB(l.field("Prefetch"), operand.U8(0))
		l.JEQ(operand.LabelRef(name + "_block"))
		l.pairLoop(name+"_ahead", pairUnroll, srcs, dsts, true)
		l.JMP(operand.LabelRef(name + "_rest"))
		l.pairLoop(name+"_block", pairUnroll, srcs, dsts, false)
		l.label(name + "_rest")
		l.jumpIfFewer(l.in.lanes, "tail")
		l.pairLoop(name+"_vector", 1, srcs, dsts, false)
		l.JMP(operand.LabelRef("tail"))
		l.label(name + "_end")
	}
	l.label("general")
}

func (l *loop) pairLoop(name string, vectors int, srcs [2]reg.Register, dsts []reg.Register, prefetch bool) {
	s := step{name: name, vectors: vectors}
	l.repeat(s, func(s step) {
		for i := 0; prefetch && i < len(srcs); i++ {
			l.prefetch(s, operand.Mem{Base: srcs[i], Index: l.index, Scale: uint8(l.in.size)})
		}
		for i := range vectors {
			at := func(p reg.Register) operand.Mem {
				return operand.Mem{Base: p, Index: l.index, Scale: uint8(l.in.size), Disp: i * l.in.bytes()}
			}
			accs := l.accumulators(at(srcs[0]))
			l.accumulate(l.reducer.add, at(srcs[1]), accs)
			result := l.out.narrow(accs)
			for _, dst := range dsts {
				l.store(s, result, at(dst))
			}
		}
	})
}
