package asm

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file has the exact mean of integers. They are added in lanes wide enough that the sum
// cannot wrap: 8-byte integers as two 32-bit limbs, 4-byte ones as doubles, and smaller ones as 4-byte
// integers. Vectors divide only floats, but a quotient of doubles truncates to the right integer for any such sum.

// isIntegerMean reports whether op on d needs those wider lanes.
func isIntegerMean(op spec.Op, d spec.DType) bool { return op.Name == "avg" && !d.IsFloat() }

func (e *emitter) meanCodec(d spec.DType) codec {
	c := codec{size: d.Size, lanes: e.tier.bytes / d.Size}
	if d.Size == 8 {
		c.widen = func(packed value) []value {
			v := e.flipSign(d, e.register(packed))
			return []value{e.with(e.VANDPS, 8, math.MaxUint32, v), e.shift(e.VPSRLQ, 32, v)}
		}
		c.narrow = func(accs []reg.Register) reg.Register { return accs[0] } // where divideLimbs leaves the mean
		return c
	}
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
	if d.Size == 8 {
		by := e.spreadFloat(8, divisor)
		return &reducer{add: inPlace(e.VPADDQ), finish: func(accs []reg.Register) { e.divideLimbs(d, accs[0], accs[1], by) }}
	}
	if d.Size == 1 {
		// The sum has at most 24 bits, so float32 is as exact for it as doubles are for the others.
		divide := e.floatDivider(4, divisor)
		return &reducer{add: inPlace(e.VPADDD), finish: onEach(func(acc reg.Register) {
			e.VCVTDQ2PS(acc, acc)
			divide(acc)
			e.VCVTTPS2DQ(acc, acc)
		})}
	}
	divide := e.floatDivider(8, divisor)
	if d.Size == 4 {
		return &reducer{add: inPlace(e.VADDPD), finish: onEach(divide)}
	}
	return &reducer{add: inPlace(e.VPADDD), finish: onEach(func(acc reg.Register) {
		lower, upper := e.toDoubles(d, acc)
		divide(lower)
		divide(upper)
		e.VMOVAPS(e.fromDoubles(d, lower, upper), acc)
	})}
}

// flipSign adds 2^63 to signed 8-byte integers, which makes them unsigned and keeps their order. It is its own inverse.
func (e *emitter) flipSign(d spec.DType, v reg.Register) reg.Register {
	if !isSigned(d) {
		return v
	}
	return e.with(e.VXORPS, 8, 1<<63, v)
}

// divideLimbs does a long division of the sums of limbs, and leaves the mean in lower.
func (e *emitter) divideLimbs(d spec.DType, lower, upper, divisor reg.Register) {
	// The bits of the double 2^52 + n are those of 2^52, plus n.
	anchor := math.Float64bits(1 << 52)
	toDouble := func(v reg.Register) reg.Register { return e.with(e.VSUBPD, 8, anchor, e.with(e.VORPS, 8, anchor, v)) }
	toInteger := func(v reg.Register) reg.Register { return e.with(e.VXORPS, 8, anchor, e.with(e.VADDPD, 8, anchor, v)) }
	const down, up = operand.U8(1), operand.U8(2)
	round := func(ops ...operand.Op) { e.VROUNDPD(ops[0], ops[1], ops[2]) }
	if e.tier.masks {
		round = e.VRNDSCALEPD
	}

	dividend := toDouble(upper)
	high := e.apply(round, down, e.apply(e.VDIVPD, divisor, dividend))
	remainder := e.apply(e.VSUBPD, e.apply(e.VMULPD, divisor, high), dividend)
	dividend = e.apply(e.VADDPD, toDouble(lower), e.with(e.VMULPD, 8, math.Float64bits(1<<32), remainder))
	quotient := e.apply(e.VDIVPD, divisor, dividend)
	low := toInteger(e.apply(round, down, quotient))
	mean := e.flipSign(d, e.apply(e.VPADDQ, low, e.shift(e.VPSLLQ, 32, toInteger(high))))
	if isSigned(d) {
		inexact := e.apply(e.VPSUBQ, low, toInteger(e.apply(round, up, quotient)))
		mean = e.apply(e.VPADDQ, e.apply(e.VANDPS, inexact, e.shift(e.VPSRLQ, 63, mean)), mean)
	}
	e.VMOVAPS(mean, lower)
}

// meanOfTwo needs no wider lanes, because a + b is 2(a & b) + (a ^ b). Its shifts cross lanes, so a mask follows each.
func (e *emitter) meanOfTwo(d spec.DType) binaryReducer {
	add, top := bySize(d.Size, e.VPADDB, e.VPADDW, e.VPADDD, e.VPADDQ), uint64(1)<<(8*d.Size-1)
	mean := func(first, second value) reg.Register {
		a, b := e.register(first), e.register(second)
		differ := e.apply(e.VXORPS, a, b)
		floor := e.apply(add, e.apply(e.VANDPS, a, b), e.with(e.VANDPS, d.Size, top-1, e.shift(e.VPSRLQ, 1, differ)))
		if !isSigned(d) {
			return floor
		}
		// This extends the sign of the shift above. A negative mean of an odd sum is then rounded up.
		floor = e.apply(e.VXORPS, e.with(e.VANDPS, d.Size, top, differ), floor)
		odd := e.with(e.VANDPS, d.Size, 1, differ)
		return e.apply(add, e.apply(e.VANDPS, odd, e.shift(e.VPSRLQ, 8*d.Size-1, floor)), floor)
	}
	return func(first, second []value) (results []reg.Register) {
		for i := range first {
			results = append(results, mean(first[i], second[i]))
		}
		return results
	}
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
