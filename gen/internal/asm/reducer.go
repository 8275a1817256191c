package asm

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// A reducer is the arithmetic of one op. Each function updates its accumulators in place.
type reducer struct {
	start  func(acc reg.Register)    // after the first source; may be nil
	add    combiner                  // for each further source
	finish func(accs []reg.Register) // for those of one packed vector; may be nil

	// These may be nil. beginSource comes before start or add for each source, and skipFinish may jump past finish.
	beginSource func(number reg.Register)
	skipFinish  func(label string)
}

type combiner func(v value, acc reg.Register)

func inPlace(op instruction) combiner {
	return func(v value, acc reg.Register) { op(v, acc, acc) }
}

func onEach(do func(acc reg.Register)) func([]reg.Register) {
	return func(accs []reg.Register) {
		for _, acc := range accs {
			do(acc)
		}
	}
}

// combiners maps ops to their arithmetic on the vectors of r's codec.
func (e *emitter) combiners(r *routine) map[string]combiner {
	switch {
	case r.comparesKeys():
		return e.integerCombiners(spec.DType{Size: r.in.Size, Kind: "signed"})
	case r.in.IsFloat():
		return e.floatCombiners(max(r.in.Size, 4))
	}
	return e.integerCombiners(r.in)
}

// newReducer also emits what the reducer needs before the first step.
func (l *loop) newReducer(r *routine) (*reducer, error) {
	d, op, combiners := r.in, r.op, l.combiners(r)
	switch {
	case r.job == weigh:
		return l.weightedMean(), nil
	case r.isComplex():
		return l.complexReducer(d), nil
	case isIntegerMean(op, d):
		return l.meanReducer(d, l.srcCount), nil
	case op.Name == "avg":
		size := max(d.Size, 4)
		weight := l.spreadFloat(size, l.positive("Weight", l.word(operand.U32(1))))
		return &reducer{
			start:  func(acc reg.Register) { combiners["prod"](weight, acc) },
			add:    combiners["sum"],
			finish: onEach(l.floatDivider(size, l.positive("Divisor", l.srcCount))),
		}, nil
	case combiners[op.Name] == nil:
		return nil, fmt.Errorf("%s: no assembly computes %s of %s", op.Pos, op.Name, d.Name)
	}
	return &reducer{add: combiners[op.Name]}, nil
}

// weightedMean multiplies each source by its own float32. It leaves out a division by 1, which is slow and changes nothing.
func (l *loop) weightedMean() *reducer {
	var factor reg.Register
	divisor := l.positive("Divisor", l.srcCount)
	return &reducer{
		beginSource: func(number reg.Register) {
			slot := operand.Mem{Base: l.word(l.field("Factors")), Index: number, Scale: 4}
			factor = l.convert(l.VBROADCASTSS, slot, l.tier.bytes)
		},
		start: func(acc reg.Register) { l.VMULPS(factor, acc, acc) },
		add:   func(v value, acc reg.Register) { l.VADDPS(l.apply(l.VMULPS, v, factor), acc, acc) },
		skipFinish: func(label string) {
			l.CMPQ(divisor, operand.U8(1))
			l.JEQ(operand.LabelRef(label))
		},
		finish: onEach(l.floatDivider(4, divisor)),
	}
}
