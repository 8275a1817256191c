package asm

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

func isSigned(d spec.DType) bool { return d.Kind == "signed" }

// integerCombiners maps ops to their arithmetic on d.
func (e *emitter) integerCombiners(d spec.DType) map[string]combiner {
	c := map[string]combiner{
		"sum":    inPlace(bySize(d.Size, e.VPADDB, e.VPADDW, e.VPADDD, e.VPADDQ)),
		"prod":   inPlace(bySize(d.Size, nil, e.VPMULLW, e.VPMULLD, e.VPMULLQ)),
		"min":    inPlace(bySize(d.Size, e.VPMINUB, e.VPMINUW, e.VPMINUD, e.VPMINUQ)),
		"max":    inPlace(bySize(d.Size, e.VPMAXUB, e.VPMAXUW, e.VPMAXUD, e.VPMAXUQ)),
		"bitand": inPlace(e.VANDPS),
		"bitor":  inPlace(e.VORPS),
		"bitxor": inPlace(e.VXORPS),
	}
	if isSigned(d) {
		c["min"] = inPlace(bySize(d.Size, e.VPMINSB, e.VPMINSW, e.VPMINSD, e.VPMINSQ))
		c["max"] = inPlace(bySize(d.Size, e.VPMAXSB, e.VPMAXSW, e.VPMAXSD, e.VPMAXSQ))
	}
	if d.Size == 1 {
		c["prod"] = e.multiplyBytes
	}
	if d.Size == 8 && !e.tier.masks {
		c["prod"] = e.multiplyQuads
		c["min"] = func(v value, acc reg.Register) {
			r := e.register(v)
			e.choose(8, e.quadsLess(d, r, acc), r, acc)
		}
		c["max"] = func(v value, acc reg.Register) {
			r := e.register(v)
			e.choose(8, e.quadsLess(d, acc, r), r, acc)
		}
	}
	return c
}

// multiplyBytes multiplies the even and the odd bytes as 16-bit lanes.
func (e *emitter) multiplyBytes(v value, acc reg.Register) {
	r := e.register(v)
	even := e.apply(e.VANDPS, e.constant(2, 0x00ff), e.apply(e.VPMULLW, r, acc))
	odd := e.apply(e.VPMULLW, e.apply(e.VANDPS, e.constant(2, 0xff00), r), e.shift(e.VPSRLW, 8, acc))
	e.VORPS(even, odd, acc)
}

// multiplyQuads builds 64-bit products from 32-bit ones.
func (e *emitter) multiplyQuads(v value, acc reg.Register) {
	r := e.register(v)
	cross := e.apply(e.VPADDQ,
		e.apply(e.VPMULUDQ, r, e.shift(e.VPSRLQ, 32, acc)),
		e.apply(e.VPMULUDQ, acc, e.shift(e.VPSRLQ, 32, r)))
	e.VPADDQ(e.shift(e.VPSLLQ, 32, cross), e.apply(e.VPMULUDQ, r, acc), acc)
}

func (e *emitter) quadsLess(d spec.DType, a, b reg.Register) reg.Register {
	if !isSigned(d) {
		a, b = e.apply(e.VXORPS, e.constant(8, 1<<63), a), e.apply(e.VXORPS, e.constant(8, 1<<63), b)
	}
	return e.compare(e.VPCMPGTQ, a, b)
}

// spreadInteger puts the low size bytes of n in every lane.
func (e *emitter) spreadInteger(size int, n reg.Register) reg.Register {
	x := e.XMM()
	e.VMOVQ(n, x)
	return e.convert(bySize(size, e.VPBROADCASTB, e.VPBROADCASTW, e.VPBROADCASTD, e.VPBROADCASTQ), x, e.tier.bytes)
}

// integerDivider divides toward zero. Vectors divide only floats, but a float
// quotient truncates to the right integer if the dividend is well within the mantissa.
func (e *emitter) integerDivider(d spec.DType, divisor reg.Register) func(reg.Register) {
	switch d.Size {
	case 8:
		spill := e.AllocLocal(e.tier.bytes)
		return func(acc reg.Register) { e.divideQuads(d, divisor, spill, acc) }
	case 4:
		by := e.spreadFloat(8, divisor)
		return func(acc reg.Register) {
			upper := e.divideAsDoubles(d, by, e.upperHalf(acc))
			lower := e.divideAsDoubles(d, by, view(acc, e.tier.bytes/2))
			e.VMOVAPS(e.joinHalves(lower, upper), acc)
		}
	}
	by := e.spreadFloat(4, divisor)
	return func(acc reg.Register) { e.divideAsSingles(d, by, acc) }
}

// divideAsSingles takes the elements that share a 4-byte lane one after another.
func (e *emitter) divideAsSingles(d spec.DType, by, acc reg.Register) {
	extend := e.VPSRLD
	if isSigned(d) {
		extend = e.VPSRAD
	}
	rest := 32 - 8*d.Size
	var result reg.Register
	for above := 0; above <= rest; above += 8 * d.Size {
		v := e.shift(extend, rest, e.shift(e.VPSLLD, above, acc))
		v = e.apply(e.VDIVPS, by, e.convert(e.VCVTDQ2PS, v, e.tier.bytes))
		v = e.shift(e.VPSLLD, rest, e.convert(e.VCVTTPS2DQ, v, e.tier.bytes))
		if v = e.shift(e.VPSRLD, above, v); result != nil {
			v = e.apply(e.VORPS, result, v)
		}
		result = v
	}
	e.VMOVAPS(result, acc)
}

// divideAsDoubles divides half a vector of 4-byte integers.
func (e *emitter) divideAsDoubles(d spec.DType, by, v reg.Register) reg.Register {
	divide := func(toDouble, toInteger instruction) reg.Register {
		return e.convert(toInteger, e.apply(e.VDIVPD, by, e.convert(toDouble, v, e.tier.bytes)), e.tier.bytes/2)
	}
	switch {
	case isSigned(d) && e.tier.masks:
		return divide(e.VCVTDQ2PD, e.VCVTTPD2DQ)
	case isSigned(d):
		return divide(e.VCVTDQ2PD, e.VCVTTPD2DQY)
	case e.tier.masks:
		return divide(e.VCVTUDQ2PD, e.VCVTTPD2UDQ)
	}
	// The conversions are signed, so values go through them less 2^31.
	const towardZero = 3
	sign, offset := e.constant(4, 1<<31), e.constant(8, math.Float64bits(1<<31))
	doubles := e.apply(e.VADDPD, offset, e.convert(e.VCVTDQ2PD, e.apply(e.VXORPS, sign, v), e.tier.bytes))
	doubles = e.apply(e.VDIVPD, by, doubles)
	e.VROUNDPD(operand.U8(towardZero), doubles, doubles)
	return e.apply(e.VXORPS, sign, e.convert(e.VCVTTPD2DQY, e.apply(e.VSUBPD, offset, doubles), e.tier.bytes/2))
}

// divideQuads divides lane by lane, through the stack.
func (e *emitter) divideQuads(d spec.DType, divisor reg.Register, spill operand.Mem, acc reg.Register) {
	e.VMOVUPS(acc, spill)
	for offset := 0; offset < e.tier.bytes; offset += d.Size {
		e.MOVQ(spill.Offset(offset), reg.RAX)
		if isSigned(d) {
			e.CQO()
			e.IDIVQ(divisor)
		} else {
			e.MOVL(operand.U32(0), reg.EDX)
			e.DIVQ(divisor)
		}
		e.MOVQ(reg.RAX, spill.Offset(offset))
	}
	e.VMOVUPS(spill, acc)
}
