package asm

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file converts 8-bit floats by way of halves, which the CPU converts. A scaled half
// has the fields of an 8-bit float, and so is its value divided by halfScale.

func bias(f spec.Format) int { return 1<<(f.ExponentBits-1) - 1 }

func halfScale(f spec.Format) float32 { return float32(int(1) << (bias(half) - bias(f))) }

// extraBits is how many more mantissa bits a half has.
func extraBits(f spec.Format) int { return half.MantissaBits - f.MantissaBits }

// byteCodec keeps the elements of a whole vector in four vectors, in the order that unpacking gives.
func (e *emitter) byteCodec(f spec.Format) codec {
	return codec{
		size:  1,
		lanes: e.tier.bytes,
		widen: func(packed value) (parts []value) {
			for _, halves := range e.unpackBytes(f, e.register(packed)) {
				for _, v := range e.split(e.markNaNs(f, halves)) {
					parts = append(parts, e.times(halfScale(f), e.fromHalves(v)))
				}
			}
			return parts
		},
		narrow: func(accs []reg.Register) reg.Register {
			var halves []reg.Register
			for _, acc := range accs {
				// With two bits to spare, rounding to odd does not change the last rounding. The result fits a half.
				halves = append(halves, e.toHalves(e.roundToOdd(f.MantissaBits+2, e.times(1/halfScale(f), acc))))
			}
			return e.packBytes(f, e.joinHalves(halves[0], halves[1]), e.joinHalves(halves[2], halves[3]), nil)
		},
	}
}

// binaryBytes is for the sum, product or mean of two sources. It rounds to a half first, which is
// harmless for one operation, because a half has more than twice the precision of the result.
//
// Converting takes long, so each stage is done for the whole block before the next. The sources' halves wait on
// the stack, from which they convert without an instruction that splits a vector.
func (e *emitter) binaryBytes(f spec.Format, op spec.Op) binaryReducer {
	combine, factor := e.VADDPS, float32(1)
	switch op.Name {
	case "prod":
		combine, factor = e.VMULPS, halfScale(f)
	case "avg":
		factor = 0.5
	}
	return func(first, second []value) (results []reg.Register) {
		whole, size := e.tier.bytes, 2*len(first)*e.tier.bytes
		left := e.alignedLocal(2 * size)
		right := left.Offset(size)
		for i, v := range slices.Concat(first, second) {
			for j, halves := range e.unpackBytes(f, e.register(v)) {
				e.VMOVUPS(halves, left.Offset((2*i+j)*whole))
			}
		}
		reduce := func(at int) reg.Register {
			return e.toHalves(e.times(factor, e.apply(combine, e.fromHalves(right.Offset(at)), e.fromHalves(left.Offset(at)))))
		}
		var halves []reg.Register
		for at := 0; at < size; at += whole {
			halves = append(halves, e.joinHalves(reduce(at), reduce(at+whole/2)))
		}
		for i := range first {
			var inputs reg.Register
			if !f.Infinities {
				magnitude := e.register(e.constant(1, 0x7f))
				inputs = e.apply(e.VPMAXUB, e.apply(e.VANDPS, first[i], magnitude), e.apply(e.VANDPS, second[i], magnitude))
			}
			results = append(results, e.packBytes(f, halves[2*i], halves[2*i+1], inputs))
		}
		return results
	}
}

// unpackBytes returns two vectors of scaled halves. In a format without infinities, NaN comes out as a number.
func (e *emitter) unpackBytes(f spec.Format, v reg.Register) (halves [2]reg.Register) {
	for i, unpack := range []instruction{e.VPUNPCKLBW, e.VPUNPCKHBW} {
		halves[i] = e.apply(unpack, v, e.register(e.constant(1, 0)))
		halves[i] = e.clearSpareBit(f, e.shift(e.VPSRAW, 8-extraBits(f), halves[i]))
	}
	return halves
}

// spareBit is the exponent bit that a half has and a format without infinities lacks.
const spareBit = 0x4000

func (e *emitter) clearSpareBit(f spec.Format, halves reg.Register) reg.Register {
	if f.Infinities {
		return halves
	}
	return e.with(e.VANDPS, 2, 0xffff&^spareBit, halves)
}

// markNaNs sets the spare bit for NaN, which is the only magnitude that carries into it when incremented.
func (e *emitter) markNaNs(f spec.Format, halves reg.Register) reg.Register {
	if f.Infinities {
		return halves
	}
	carry := e.with(e.VANDPS, 2, spareBit, e.with(e.VPADDW, 2, 1<<extraBits(f), halves))
	return e.apply(e.VORPS, carry, halves)
}

// roundToOdd keeps so many mantissa bits of each float32, and sets the last of them if that drops any.
func (e *emitter) roundToOdd(bits int, v reg.Register) reg.Register {
	dropped := uint64(1)<<(single.MantissaBits-bits) - 1
	sticky := e.with(e.VPADDD, 4, dropped, e.with(e.VANDPS, 4, dropped, v))
	return e.with(e.VANDPS, 4, math.MaxUint32&^dropped, e.apply(e.VORPS, sticky, v))
}

// packBytes rounds two vectors of scaled halves to nearest even, and undoes the order of unpackBytes.
// A result is also NaN where inputs, unless that is nil, has the magnitude of a NaN.
func (e *emitter) packBytes(f spec.Format, lower, upper, inputs reg.Register) reg.Register {
	// The multiplication is a shift that rounds a tie up, so a half whose code would be even is lowered first.
	round := func(v reg.Register) reg.Register {
		isEven := e.with(e.VANDNPS, 2, 1, e.shift(e.VPSRLW, extraBits(f), v))
		return e.with(e.VPMULHRSW, 2, 1<<(15-extraBits(f)), e.apply(e.VPSUBSW, isEven, v))
	}
	var result, codes reg.Register
	if f.Infinities {
		// No NaN has a payload that rounding could carry into the sign.
		result = e.apply(e.VPACKSSWB, round(upper), round(lower))
		codes = e.with(e.VANDPS, 1, 0x7f, result)
	} else {
		// Packing saturates, so it keeps the signs, and turns a code that is too large into NaN.
		codes = e.apply(e.VPACKSSWB, round(e.with(e.VANDPS, 2, 0x7fff, upper)), round(e.with(e.VANDPS, 2, 0x7fff, lower)))
		result = e.apply(e.VORPS, codes, e.with(e.VANDPS, 1, 0x80, e.apply(e.VPACKSSWB, upper, lower)))
	}
	if inputs != nil {
		codes = e.apply(e.VPMAXUB, inputs, codes)
	}
	largest, nan := specialCodes(f)
	e.choose(1, e.compare(e.VPCMPGTB, e.constant(1, largest), codes), e.constant(1, nan), result)
	return result
}

// orderedByteCodec converts one vector of float32, whose lanes are in the elements' order.
func (e *emitter) orderedByteCodec(f spec.Format) codec {
	return codec{
		size:  1,
		lanes: e.tier.bytes / 4,
		widen: func(packed value) []value {
			halves := e.shift(e.VPSLLW, extraBits(f), e.convert(e.VPMOVSXBW, packed, e.tier.bytes/2))
			return []value{e.times(halfScale(f), e.fromHalves(e.markNaNs(f, e.clearSpareBit(f, halves))))}
		},
		narrow: func(accs []reg.Register) reg.Register { return e.pack(1, e.narrowBytes(f, accs[0])) },
	}
}

// narrowBytes leaves each element in the low byte of its lane. To round, it adds
// the power of two whose last mantissa bit is worth the result's last bit, which
// leaves the result's mantissa, with its leading one, at the bottom of the sum.
func (e *emitter) narrowBytes(f spec.Format, v reg.Register) reg.Register {
	const infinity = 0x7f800000
	dropped := single.MantissaBits - f.MantissaBits
	rebias := uint64(bias(single)-bias(f)) << single.MantissaBits
	leastNormal := rebias + 1<<single.MantissaBits
	largest, nan := specialCodes(f)
	overflow := nan
	if f.Infinities {
		overflow = largest
	}

	magnitude := e.with(e.VANDPS, 4, math.MaxInt32, v)
	clamped := e.with(e.VPMINUD, 4, overflow<<dropped+rebias, magnitude)
	exponent := e.with(e.VPMAXUD, 4, leastNormal, e.with(e.VANDPS, 4, infinity, clamped))
	anchor := e.with(e.VPADDD, 4, uint64(dropped)<<single.MantissaBits, exponent)
	mantissa := e.apply(e.VPSUBD, anchor, e.apply(e.VADDPS, anchor, clamped))
	code := e.apply(e.VPADDD, mantissa, e.shift(e.VPSRLD, dropped, e.with(e.VPSUBD, 4, leastNormal, exponent)))

	var isNaN reg.Register
	if f.Infinities {
		isNaN = e.compare(e.VPCMPGTD, e.constant(4, infinity), magnitude)
	} else {
		isNaN = e.compare(e.VPCMPEQD, e.constant(4, nan), code)
	}
	result := e.apply(e.VORPS, e.with(e.VANDPS, 4, 0x80, e.shift(e.VPSRLD, 24, v)), code)
	e.choose(4, isNaN, e.constant(4, nan), result)
	return result
}
