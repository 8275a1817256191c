package asm

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// The layouts that the CPU converts between.
var (
	single = spec.Format{ExponentBits: 8, MantissaBits: 23, Infinities: true}
	half   = spec.Format{ExponentBits: 5, MantissaBits: 10, Infinities: true}
)

// A codec turns a packed vector, which is elements as memory has them, into the
// whole vectors that arithmetic works on, and back.
type codec struct {
	size  int // bytes in an element
	lanes int // elements in a packed vector
	widen func(packed value) []value
	// narrow may overwrite accs. It makes every NaN the positive quiet one.
	narrow func(accs []reg.Register) reg.Register
}

func (c codec) bytes() int { return c.size * c.lanes }

func (e *emitter) codecs(r *routine) (in, out codec, err error) {
	if isIntegerMean(r.op, r.in) {
		in = e.meanCodec(r.in)
		return in, in, nil
	}
	if in, err = e.codec(r.in, r.job != reduce); err != nil {
		return in, out, err
	}
	out, err = e.codec(r.out, r.job != reduce)
	return in, out, err
}

// codec returns the codec of d. Unless ordered, it may permute the lanes.
func (e *emitter) codec(d spec.DType, ordered bool) (codec, error) {
	if !d.IsNarrowFloat() {
		return e.nativeCodec(d), nil
	}
	f := *d.Format
	isUpperHalf := d.Size == 2 && f.ExponentBits == single.ExponentBits && f.Infinities
	switch {
	case f == half:
		return e.halfCodec(), nil
	case isUpperHalf && ordered:
		return e.orderedUpperHalfCodec(), nil
	case isUpperHalf:
		return e.upperHalfCodec(), nil
	case d.Size == 1 && f.Infinities && f.ExponentBits == half.ExponentBits,
		d.Size == 1 && !f.Infinities && f.ExponentBits == half.ExponentBits-1:
		return e.byteCodec(f), nil
	}
	return codec{}, fmt.Errorf("%s: no assembly converts the format of %s", d.Pos, d.Name)
}

func (e *emitter) nativeCodec(d spec.DType) codec {
	return codec{
		size:  d.Size,
		lanes: e.tier.bytes / d.Size,
		widen: func(packed value) []value { return []value{packed} },
		narrow: func(accs []reg.Register) reg.Register {
			if d.IsFloat() {
				e.quiet(d.Size, accs[0])
			}
			return accs[0]
		},
	}
}

func (e *emitter) halfCodec() codec {
	return codec{
		size:  2,
		lanes: e.tier.bytes / 4,
		widen: func(packed value) []value { return []value{e.convert(e.VCVTPH2PS, packed, e.tier.bytes)} },
		narrow: func(accs []reg.Register) reg.Register {
			const nearestEven = 0
			e.quiet(4, accs[0])
			packed := e.part(e.tier.bytes / 2)
			e.VCVTPS2PH(operand.U8(nearestEven), accs[0], packed)
			return packed
		},
	}
}

// upperHalfCodec is for a format that is the upper half of a float32. It keeps
// even and odd elements in two vectors, so that none has to change its lane.
func (e *emitter) upperHalfCodec() codec {
	return codec{
		size:  2,
		lanes: e.tier.bytes / 2,
		widen: func(packed value) []value {
			v := e.register(packed)
			return []value{e.shift(e.VPSLLD, 16, v), e.apply(e.VANDPS, e.constant(4, 0xffff0000), v)}
		},
		narrow: func(accs []reg.Register) reg.Register {
			even := e.shift(e.VPSRLD, 16, e.roundUpperHalf(accs[0]))
			odd := e.roundUpperHalf(accs[1])
			if e.tier.masks {
				const andOr = 0xf8 // even | odd & constant
				e.VPTERNLOGD(operand.U8(andOr), e.constant(4, 0xffff0000), odd, even)
			} else {
				const oddWords = 0xaa
				e.VPBLENDW(operand.U8(oddWords), odd, even, even)
			}
			return even
		},
	}
}

func (e *emitter) orderedUpperHalfCodec() codec {
	return codec{
		size:  2,
		lanes: e.tier.bytes / 4,
		widen: func(packed value) []value {
			return []value{e.shift(e.VPSLLD, 16, e.convert(e.VPMOVZXWD, packed, e.tier.bytes))}
		},
		narrow: func(accs []reg.Register) reg.Register {
			return e.pack(2, e.shift(e.VPSRLD, 16, e.roundUpperHalf(accs[0])))
		},
	}
}

// roundUpperHalf rounds to nearest even and leaves rubbish in the lower halves.
// The CPU's own instruction for this would flush subnormals.
func (e *emitter) roundUpperHalf(v reg.Register) reg.Register {
	e.quiet(4, v)
	rounded := e.apply(e.VPADDD, e.constant(4, 0x7fff), v)
	if e.tier.masks {
		isOdd := e.compare(e.VPTESTMD, e.constant(4, 1<<16), v)
		e.VPADDD(e.constant(4, 1), rounded, isOdd, rounded)
		return rounded
	}
	return e.apply(e.VPADDD, e.apply(e.VANDPS, e.constant(4, 1), e.shift(e.VPSRLD, 16, v)), rounded)
}

func (e *emitter) byteCodec(f spec.Format) codec {
	return codec{
		size:   1,
		lanes:  e.tier.bytes / 4,
		widen:  func(packed value) []value { return []value{e.widenBytes(f, packed)} },
		narrow: func(accs []reg.Register) reg.Register { return e.pack(1, e.narrowBytes(f, accs[0])) },
	}
}

func bias(f spec.Format) int { return 1<<(f.ExponentBits-1) - 1 }

// widenBytes moves each element's fields to where a half has them and lets the
// CPU convert that.
func (e *emitter) widenBytes(f spec.Format, packed value) reg.Register {
	shift := half.MantissaBits - f.MantissaBits
	halves := e.shift(e.VPSLLW, shift, e.convert(e.VPMOVSXBW, packed, e.tier.bytes/2))
	if f.Infinities {
		return e.convert(e.VCVTPH2PS, halves, e.tier.bytes)
	}
	// The half has one more exponent bit. It must be set for NaN alone, which
	// is the only magnitude that carries into it when incremented.
	spare := uint64(0x80) << shift
	halves = e.apply(e.VANDPS, e.constant(2, 0xffff&^spare), halves)
	carry := e.apply(e.VANDPS, e.constant(2, spare), e.apply(e.VPADDW, e.constant(2, 1<<shift), halves))
	v := e.convert(e.VCVTPH2PS, e.apply(e.VORPS, carry, halves), e.tier.bytes)
	return e.apply(e.VMULPS, e.constant(4, uint64(math.Float32bits(float32(int(1)<<(bias(half)-bias(f)))))), v)
}

// narrowBytes leaves each element in the low byte of its lane. To round, it adds
// the power of two whose last mantissa bit is worth the result's last bit, which
// leaves the result's mantissa, with its leading one, at the bottom of the sum.
func (e *emitter) narrowBytes(f spec.Format, v reg.Register) reg.Register {
	const infinity = 0x7f800000
	dropped := single.MantissaBits - f.MantissaBits
	rebias := uint64(bias(single)-bias(f)) << single.MantissaBits
	leastNormal := rebias + 1<<single.MantissaBits
	overflow, nan := uint64(0x7f), uint64(0x7f)
	if f.Infinities {
		overflow = 0x80 - 1<<f.MantissaBits
		nan = overflow | 1<<(f.MantissaBits-1)
	}
	with := func(op instruction, bits uint64, v reg.Register) reg.Register {
		return e.apply(op, e.constant(4, bits), v)
	}

	magnitude := with(e.VANDPS, math.MaxInt32, v)
	clamped := with(e.VPMINUD, overflow<<dropped+rebias, magnitude)
	exponent := with(e.VPMAXUD, leastNormal, with(e.VANDPS, infinity, clamped))
	anchor := with(e.VPADDD, uint64(dropped)<<single.MantissaBits, exponent)
	mantissa := e.apply(e.VPSUBD, anchor, e.apply(e.VADDPS, anchor, clamped))
	code := e.apply(e.VPADDD, mantissa, e.shift(e.VPSRLD, dropped, with(e.VPSUBD, leastNormal, exponent)))

	var isNaN reg.Register
	if f.Infinities {
		isNaN = e.compare(e.VPCMPGTD, e.constant(4, infinity), magnitude)
	} else {
		isNaN = e.compare(e.VPCMPEQD, e.constant(4, nan), code)
	}
	result := e.apply(e.VORPS, with(e.VANDPS, 0x80, e.shift(e.VPSRLD, 24, v)), code)
	e.choose(4, isNaN, e.constant(4, nan), result)
	return result
}

// pack shrinks 4-byte lanes to size bytes, which must hold their values.
func (e *emitter) pack(size int, v reg.Register) reg.Register {
	if e.tier.masks {
		return e.convert(bySize(size, e.VPMOVDB, e.VPMOVDW, nil, nil), v, e.tier.bytes/4*size)
	}
	packed := e.apply(e.VPACKUSDW, e.upperHalf(v), view(v, e.tier.bytes/2))
	if size == 1 {
		e.VPACKUSWB(packed, packed, packed)
	}
	return packed
}
