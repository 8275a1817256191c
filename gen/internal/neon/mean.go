package neon

import (
	"math"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file has the exact mean of up to 2^16 integers of up to 4 bytes. They are added in lanes wide
// enough that the sum cannot wrap, and the sum is then divided as a double.

// meanCodec widens 4-byte integers to 8 bytes, and smaller ones to 4.
func (e *emitter) meanCodec(d spec.DType) codec {
	lane := max(4, 2*d.Size)
	return codec{
		size: d.Size,
		lane: lane,
		widen: func(vs []vector, count int) []vector {
			for size := d.Size; size < lane; size *= 2 {
				vs = e.lengthen(bySign(d, "sxtl", "uxtl"), size, vs, max(1, count*2*size/lane))
			}
			return vs
		},
		narrow: func(vs []vector) []vector {
			for size := lane / 2; size >= d.Size; size /= 2 {
				vs = e.deinterleave("uzp1", size, vs)
			}
			return vs
		},
	}
}

// meanReducer works on the lanes of meanCodec, which have size bytes.
//
// It multiplies by a reciprocal that is too large by about one part in 2^50, so a product is never nearer to zero than
// the exact quotient's integer part. A quotient of at most 2^32 grows by less than 2^-17, while the next integer is at
// least 2^-16 away. So the product truncates to the right integer.
func (e *emitter) meanReducer(d spec.DType, size int) reducer {
	reciprocal := e.floatArgument(8, "SOURCE_COUNT")
	overOne := e.constant(8, math.Float64bits(1+0x1p-50))
	e.setupLine("%s", e.instruction("fdiv", 8, reciprocal, overOne, reciprocal))
	divide := func(v vector) {
		e.update("scvtf", 8, v)
		e.update("fmul", 8, v, reciprocal)
		e.update("fcvtzs", 8, v)
	}
	r := reducer{add: e.combiner("add", size), finish: divide}
	if size == 4 {
		r.finish = func(acc vector) {
			long := e.lengthen(bySign(d, "sxtl", "uxtl"), 4, []vector{acc}, 2)
			divide(long[0])
			divide(long[1])
			e.emit("uzp1", 4, acc, long[0], long[1])
		}
	}
	return r
}
