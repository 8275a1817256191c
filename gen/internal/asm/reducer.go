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
