package asm

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A binaryReducer returns the packed results for a block of packed vectors from each of two sources.
// For a mean, both have the same weight.
type binaryReducer func(first, second []value) []reg.Register

// newBinaryReducer returns nil unless two sources are much faster with code of their own.
func (l *loop) newBinaryReducer(r *routine) binaryReducer {
	switch d := r.in; {
	case r.job != reduce, r.comparesKeys():
		return nil
	case isIntegerMean(r.op, d):
		return l.meanOfTwo(d)
	case r.isComplex() && d.Size == 4:
		return l.viaCodec(l.multiplyComplex) // The codec does the only rounding.
	case d.IsNarrowFloat() && d.Size == 1:
		return l.binaryBytes(*d.Format, r.op)
	case d.IsNarrowFloat() && r.op.Name == "avg":
		return l.viaCodec(func(v value, acc reg.Register) {
			l.VMULPS(l.single(0.5), l.apply(l.VADDPS, v, acc), acc)
		})
	case d.IsNarrowFloat() && r.op.Name == "prod":
		return l.viaCodec(l.reducer.add)
	}
	return nil
}

// viaCodec narrows only after it has combined the whole block, so that less work waits for a slow instruction.
func (l *loop) viaCodec(add combiner) binaryReducer {
	return func(first, second []value) (results []reg.Register) {
		accs := make([][]reg.Register, len(first))
		for i := range accs {
			accs[i] = l.accumulators(first[i])
			l.accumulate(add, second[i], accs[i])
		}
		for _, group := range accs {
			results = append(results, l.out.narrow(group))
		}
		return results
	}
}

// binaryBlockBytes is how much of each source a binaryReducer gets.
const binaryBlockBytes = 128

// binaryLoop takes whole blocks of a call that a binaryReducer can serve, and falls through.
func (l *loop) binaryLoop(r *routine, binary binaryReducer) {
	const end = "binary_end"
	s := step{name: "binary", vectors: binaryBlockBytes / l.in.bytes(), streams: true}
	l.CMPQ(l.srcCount, operand.U8(2))
	l.JNE(operand.LabelRef(end))
	if r.op.Name == "avg" && r.in.IsFloat() {
		l.CMPQ(l.field("Weight"), operand.U8(1))
		l.JGT(operand.LabelRef(end))
		l.CMPQ(l.positive("Divisor", l.srcCount), operand.U8(2))
		l.JNE(operand.LabelRef(end))
	}
	l.jumpIfFewer(s.vectors*l.in.lanes, end)
	l.repeat(s, func(s step) {
		first := l.position(s, l.in, operand.Mem{Base: l.srcs})
		second := l.position(s, l.in, operand.Mem{Base: l.srcs, Disp: 8})
		l.prefetchIfAsked(s, "both", first, second)
		var left, right []value
		for at := 0; at < binaryBlockBytes; at += l.in.bytes() {
			left, right = append(left, first.Offset(at)), append(right, second.Offset(at))
		}
		l.storeAll(s, binary(left, right))
	})
	l.label(end)
}
