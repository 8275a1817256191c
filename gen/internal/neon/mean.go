package neon

import (
	"math"
	"slices"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file has the exact mean of up to 2^16 integers. They are added in lanes wide enough that the sum cannot wrap.

// integerMean returns the codec and the reducer for the mean of d. The codec's narrow also divides.
func (e *emitter) integerMean(d spec.DType) (codec, reducer) {
	if d.Size == 8 {
		return e.limbCodec(d), reducer{add: e.combiner("add", 8)}
	}
	lane, extend, divide := max(4, 2*d.Size), bySign(d, "sxtl", "uxtl"), e.divider()
	return codec{
		size: d.Size,
		lane: lane,
		widen: func(vs []vector, count int) []vector {
			for size := d.Size; size < lane; size *= 2 {
				vs = e.lengthen(extend, size, vs, max(1, count*2*size/lane))
			}
			return vs
		},
		narrow: func(vs []vector) []vector {
			if lane == 4 {
				vs = e.lengthen(extend, 4, vs, 2*len(vs))
			}
			for _, v := range vs {
				divide(v, v)
			}
			for size := 4; size >= d.Size; size /= 2 {
				vs = e.deinterleave("uzp1", size, vs)
			}
			return vs
		},
	}, reducer{add: e.combiner("add", lane)}
}

// divider returns a function that divides 8-byte lanes by the number of sources, toward zero.
// The magnitude of a quotient must not exceed 2^33.
//
// It multiplies doubles by a reciprocal that is too large by about one part in 2^50. So a product never falls short
// of the quotient's integer part, and it exceeds the quotient by less than 2^-16, the least distance to the next integer.
func (e *emitter) divider() func(quotient, dividend vector) {
	reciprocal := e.floatArgument(8, "SOURCE_COUNT")
	overOne := e.constant(8, math.Float64bits(1+0x1p-50))
	e.setupLine("%s", e.instruction("fdiv", 8, reciprocal, overOne, reciprocal))
	return func(quotient, dividend vector) {
		e.emit("scvtf", 8, quotient, dividend)
		e.update("fmul", 8, quotient, reciprocal)
		e.update("fcvtzs", 8, quotient)
	}
}

// limbCodec gives each 8-byte integer a whole accumulator, with a lane for each of its 32-bit limbs.
// It adds 2^63 to signed integers, so that all sums are unsigned, and takes that from their mean.
func (e *emitter) limbCodec(d spec.DType) codec {
	divide, sources := e.divider(), e.integerArgument("SOURCE_COUNT")
	sign := func() vector { return e.constant(8, 1<<63) }
	// divideLimb is one step of a long division. It leaves the remainder in the upper 32 bits of dividend.
	divideLimb := func(dividend vector) vector {
		quotient := e.temporary()
		divide(quotient, dividend)
		e.emit("mls", 4, dividend, quotient, sources)
		e.update("sshl", 8, dividend, e.constant(8, 32))
		return quotient
	}
	return codec{
		size: 8,
		lane: vectorBytes,
		widen: func(packed []vector, count int) []vector {
			if isSigned(d) {
				each(packed, func(v vector) { e.update("eor", 1, v, sign()) })
			}
			return e.lengthen("uxtl", 4, packed, count)
		},
		narrow: func(accs []vector) (means []vector) {
			for pair := range slices.Chunk(accs, 2) {
				lower, upper := e.deinterleave("uzp1", 8, pair)[0], e.deinterleave("uzp2", 8, pair)[0]
				mean := divideLimb(upper)
				e.update("sshl", 8, mean, e.constant(8, 32))
				e.update("add", 8, lower, upper)
				e.update("add", 8, mean, divideLimb(lower))
				if isSigned(d) {
					// The division rounded down, so a negative mean with a remainder is 1 too low.
					e.update("eor", 1, mean, sign())
					isLow := e.apply("cmtst", 8, mean, sign())
					e.update("cmtst", 8, isLow, lower)
					e.update("sub", 8, mean, isLow) // true is -1
				}
				means = append(means, mean)
			}
			return means
		},
	}
}
