package neon

import (
	"fmt"

	"github.com/goccl/goccl/gen/internal/spec"
)

// A reducer is the arithmetic of one op. Each function updates acc in place.
type reducer struct {
	start  func(acc vector) // after the first source; may be nil
	add    combiner         // for each further source
	finish func(acc vector) // may be nil

	beginSource func() // before start or add for each source; may be nil
}

// A combiner may overwrite v.
type combiner func(acc, v vector)

func (e *emitter) combiner(mnemonic string, size int) combiner {
	return func(acc, v vector) { e.update(mnemonic, size, acc, v) }
}

func isSigned(d spec.DType) bool { return d.Kind == "signed" }

// bySign picks the instruction for d.
func bySign(d spec.DType, signed, unsigned string) string {
	if isSigned(d) {
		return signed
	}
	return unsigned
}

// newReducer returns the arithmetic of op on d, whose accumulators have lanes of size bytes.
func (e *emitter) newReducer(op spec.Op, d spec.DType, size int) (reducer, error) {
	var combiners map[string]combiner
	switch {
	case d.IsFloat() && op.Name == "avg":
		return e.floatMean(size), nil
	case d.IsFloat():
		combiners = e.floatCombiners(size)
	case d.IsInteger():
		combiners = e.integerCombiners(d)
	case d.Kind == "bool":
		if r, ok := e.boolReducers()[op.Name]; ok {
			return r, nil
		}
	}
	if combiners[op.Name] == nil {
		return reducer{}, fmt.Errorf("%s: no assembly computes %s of %s", op.Pos, op.Name, d.Name)
	}
	return reducer{add: combiners[op.Name]}, nil
}

// floatCombiners maps ops to their arithmetic. The CPU's fmin and fmax already let NaN win and put -0 below +0.
func (e *emitter) floatCombiners(size int) map[string]combiner {
	return map[string]combiner{
		"sum":  e.combiner("fadd", size),
		"prod": e.combiner("fmul", size),
		"min":  e.combiner("fmin", size),
		"max":  e.combiner("fmax", size),
	}
}

func (e *emitter) floatMean(size int) reducer {
	weight, divisor := e.floatArgument(size, "WEIGHT"), e.floatArgument(size, "DIVISOR")
	return reducer{
		start:  func(acc vector) { e.update("fmul", size, acc, weight) },
		add:    e.combiner("fadd", size),
		finish: func(acc vector) { e.update("fdiv", size, acc, divisor) },
	}
}

// weightedMean multiplies each source by its own float32.
func (e *emitter) weightedMean() reducer {
	const size = 4
	factor, divisor := e.newFixed(), e.floatArgument(size, "DIVISOR")
	scale := func(v vector) { e.update("fmul", size, v, factor) }
	return reducer{
		beginSource: func() { e.line("LOAD_FACTOR(V%d)", factor) },
		start:       scale,
		add: func(acc, v vector) {
			scale(v)
			e.update("fadd", size, acc, v)
		},
		finish: func(acc vector) { e.update("fdiv", size, acc, divisor) },
	}
}

// quiet replaces each quiet NaN in v with the positive one, and makes each signaling NaN quiet.
// Of a quiet NaN and a number, fmaxnm returns the number. Of two quiet NaNs, it returns the first.
func (e *emitter) quiet(size int, v vector) {
	nan := uint64(0x7fc00000)
	if size == 8 {
		nan = 0x7ff8000000000000
	}
	e.emit("fmaxnm", size, v, e.constant(size, nan), v)
}

func (e *emitter) integerCombiners(d spec.DType) map[string]combiner {
	c := map[string]combiner{
		"sum":    e.combiner("add", d.Size),
		"prod":   e.combiner("mul", d.Size),
		"min":    e.combiner(bySign(d, "smin", "umin"), d.Size),
		"max":    e.combiner(bySign(d, "smax", "umax"), d.Size),
		"bitand": e.combiner("and", 1),
		"bitor":  e.combiner("orr", 1),
		"bitxor": e.combiner("eor", 1),
	}
	if d.Size == 8 {
		greater := bySign(d, "cmgt", "cmhi")
		c["prod"] = e.multiplyDoublewords
		c["min"] = func(acc, v vector) { e.emit("bit", 1, acc, v, e.apply(greater, 8, acc, v)) }
		c["max"] = func(acc, v vector) { e.emit("bit", 1, acc, v, e.apply(greater, 8, v, acc)) }
	}
	return c
}

// boolReducers maps ops to their arithmetic on bytes, of which any but 0 is true. The results are 0 or 1.
func (e *emitter) boolReducers() map[string]reducer {
	toBool := func(v vector) { e.update("umin", 1, v, e.constant(1, 1)) }
	and := reducer{add: e.combiner("umin", 1), finish: toBool}
	or := reducer{add: e.combiner("umax", 1), finish: toBool}
	xor := reducer{start: toBool, add: func(acc, v vector) {
		toBool(v)
		e.update("eor", 1, acc, v)
	}}
	return map[string]reducer{"min": and, "bitand": and, "max": or, "bitor": or, "bitxor": xor}
}

// multiplyDoublewords builds 64-bit products from 32-bit ones.
func (e *emitter) multiplyDoublewords(acc, v vector) {
	lower := e.apply("xtn", 4, acc)
	e.update("rev64", 4, acc)
	e.update("mul", 4, acc, v)
	e.update("uaddlp", 4, acc)
	e.update("sshl", 8, acc, e.constant(8, 32))
	e.update("xtn", 4, v)
	e.emit("umlal", 4, acc, lower, v)
}
