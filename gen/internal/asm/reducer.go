package asm

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// A reducer is the arithmetic of one op. Each function updates acc in place.
type reducer struct {
	start  func(acc reg.Register) // after the first source; may be nil
	add    combiner               // for each further source
	finish func(acc reg.Register) // may be nil
}

type combiner func(v value, acc reg.Register)

func inPlace(op instruction) combiner {
	return func(v value, acc reg.Register) { op(v, acc, acc) }
}

// newReducer also emits what the reducer needs before the first step.
func (l *loop) newReducer(d spec.DType, op spec.Op) (*reducer, error) {
	combiners := l.integerCombiners(d)
	if d.IsFloat() {
		combiners = l.floatCombiners(max(d.Size, 4))
	}
	if op.Name != "avg" {
		if combiners[op.Name] == nil {
			return nil, fmt.Errorf("%s: no assembly computes %s of %s", op.Pos, op.Name, d.Name)
		}
		return &reducer{add: combiners[op.Name]}, nil
	}

	if isIntegerMean(op, d) {
		return l.meanReducer(d, l.srcCount), nil
	}
	size := max(d.Size, 4)
	weight := l.spreadFloat(size, l.positive("Weight", l.word(operand.U32(1))))
	return &reducer{
		start:  func(acc reg.Register) { combiners["prod"](weight, acc) },
		add:    combiners["sum"],
		finish: l.floatDivider(size, l.positive("Divisor", l.srcCount)),
	}, nil
}
