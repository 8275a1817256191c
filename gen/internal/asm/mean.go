package asm

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file has the exact mean of integers. They are added in lanes wide enough that the sum
// cannot wrap: 4-byte integers as doubles, and smaller ones as 4-byte integers. Vectors divide
// only floats, but a quotient of doubles truncates to the right integer for any such sum.

// isIntegerMean reports whether op on d needs those wider lanes.
func isIntegerMean(op spec.Op, d spec.DType) bool { return op.Name == "avg" && !d.IsFloat() }

func (e *emitter) meanCodec(d spec.DType) codec {
	c := codec{size: d.Size, lanes: e.tier.bytes / d.Size}
	if d.Size == 4 {
		c.widen = func(packed value) []value {
			lower, upper := e.toDoubles(d, e.register(packed))
			return []value{lower, upper}
		}
		c.narrow = func(accs []reg.Register) reg.Register { return e.fromDoubles(d, accs[0], accs[1]) }
		return c
	}

	// The elements that share a 4-byte lane go to the same lane of separate vectors.
	bits := 8 * d.Size
	extend := e.VPSRLD
	if isSigned(d) {
		extend = e.VPSRAD
	}
	c.widen = func(packed value) (parts []value) {
		v := e.register(packed)
		for above := 0; above < 32; above += bits {
			parts = append(parts, e.shift(extend, 32-bits, e.shift(e.VPSLLD, above, v)))
		}
		return parts
	}
	c.narrow = func(accs []reg.Register) reg.Register {
		packed := e.shift(e.VPSLLD, 32-bits, accs[0])
		for i := 1; i < len(accs); i++ {
			packed = e.apply(e.VORPS, packed, e.shift(e.VPSRLD, i*bits, e.shift(e.VPSLLD, 32-bits, accs[i])))
		}
		return packed
	}
	return c
}

// meanReducer works on the vectors of meanCodec.
func (e *emitter) meanReducer(d spec.DType, divisor reg.Register) *reducer {
	divide := e.floatDivider(8, divisor)
	if d.Size == 4 {
		return &reducer{add: inPlace(e.VADDPD), finish: divide}
	}
	return &reducer{add: inPlace(e.VPADDD), finish: func(acc reg.Register) {
		lower, upper := e.toDoubles(d, acc)
		divide(lower)
		divide(upper)
		e.VMOVAPS(e.fromDoubles(d, lower, upper), acc)
	}}
}

// toDoubles converts the two halves of a vector of 4-byte integers, which are signed if d is.
func (e *emitter) toDoubles(d spec.DType, v reg.Register) (lower, upper reg.Register) {
	convert := func(half reg.Register) reg.Register {
		switch {
		case isSigned(d):
			return e.convert(e.VCVTDQ2PD, half, e.tier.bytes)
		case e.tier.masks:
			return e.convert(e.VCVTUDQ2PD, half, e.tier.bytes)
		}
		// AVX2 converts only signed integers, so values go through it less 2^31.
		lowered := e.convert(e.VCVTDQ2PD, e.apply(e.VXORPS, e.constant(4, 1<<31), half), e.tier.bytes)
		return e.apply(e.VADDPD, e.constant(8, math.Float64bits(1<<31)), lowered)
	}
	return convert(view(v, e.tier.bytes/2)), convert(e.upperHalf(v))
}

// fromDoubles is the inverse of toDoubles, and rounds toward zero. It may overwrite its operands.
func (e *emitter) fromDoubles(d spec.DType, lower, upper reg.Register) reg.Register {
	convert := func(v reg.Register) reg.Register {
		switch {
		case isSigned(d) && e.tier.masks:
			return e.convert(e.VCVTTPD2DQ, v, e.tier.bytes/2)
		case isSigned(d):
			return e.convert(e.VCVTTPD2DQY, v, e.tier.bytes/2)
		case e.tier.masks:
			return e.convert(e.VCVTTPD2UDQ, v, e.tier.bytes/2)
		}
		const towardZero = 3
		e.VROUNDPD(operand.U8(towardZero), v, v)
		lowered := e.apply(e.VSUBPD, e.constant(8, math.Float64bits(1<<31)), v)
		return e.apply(e.VXORPS, e.constant(4, 1<<31), e.convert(e.VCVTTPD2DQY, lowered, e.tier.bytes/2))
	}
	return e.joinHalves(convert(lower), convert(upper))
}
