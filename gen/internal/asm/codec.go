package asm

import (
	"fmt"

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
	switch {
	case isIntegerMean(r.op, r.in):
		in = e.meanCodec(r.in)
	case r.comparesKeys():
		in = e.keyCodec(r.in, r.op)
	case r.isComplex():
		in = e.complexCodec(r.in)
	case isBool(r.in):
		in = e.boolCodec()
	}
	if in.widen != nil {
		return in, in, nil
	}
	if in, err = e.codec(r.in, !r.combines()); err != nil {
		return in, out, err
	}
	out, err = e.codec(r.out, !r.combines())
	return in, out, err
}

// codec returns the codec of d. Unless ordered, it may permute the lanes.
func (e *emitter) codec(d spec.DType, ordered bool) (codec, error) {
	if !d.IsNarrowFloat() {
		return e.nativeCodec(d), nil
	}
	f := *d.Format
	isUpperHalf := d.Size == 2 && f.ExponentBits == single.ExponentBits && f.Infinities
	isByte := d.Size == 1 && (f.Infinities && f.ExponentBits == half.ExponentBits || !f.Infinities && f.ExponentBits == half.ExponentBits-1)
	switch {
	case f == half:
		return e.halfCodec(), nil
	case isUpperHalf && ordered:
		return e.orderedUpperHalfCodec(), nil
	case isUpperHalf:
		return e.upperHalfCodec(f), nil
	case isByte && ordered:
		return e.orderedByteCodec(f), nil
	case isByte:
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

// boolCodec makes every byte 0 or 1.
func (e *emitter) boolCodec() codec {
	c := e.nativeCodec(spec.DType{Size: 1})
	c.widen = func(packed value) []value {
		return []value{e.apply(e.VPMINUB, packed, e.register(e.constant(1, 1)))}
	}
	return c
}

func (e *emitter) halfCodec() codec {
	return codec{
		size:  2,
		lanes: e.tier.bytes / 4,
		widen: func(packed value) []value { return []value{e.fromHalves(packed)} },
		narrow: func(accs []reg.Register) reg.Register {
			e.quiet(4, accs[0])
			return e.toHalves(accs[0])
		},
	}
}

func (e *emitter) fromHalves(v value) reg.Register { return e.convert(e.VCVTPH2PS, v, e.tier.bytes) }

const nearestEven = operand.U8(0)

func (e *emitter) toHalves(v reg.Register) reg.Register {
	halves := e.part(e.tier.bytes / 2)
	e.VCVTPS2PH(nearestEven, v, halves)
	return halves
}

// upperHalfCodec is for a format that is the upper half of a float32. It keeps
// even and odd elements in two vectors, so that none has to change its lane.
func (e *emitter) upperHalfCodec(f spec.Format) codec {
	return codec{
		size:  2,
		lanes: e.tier.bytes / 2,
		widen: func(packed value) []value {
			v := e.register(packed)
			return []value{e.shift(e.VPSLLD, 16, v), e.apply(e.VANDPS, e.constant(4, 0xffff0000), v)}
		},
		narrow: func(accs []reg.Register) reg.Register {
			upper := e.mergeWords(e.shift(e.VPSRLD, 16, accs[0]), accs[1])
			lower := e.mergeWords(accs[0], e.shift(e.VPSLLD, 16, accs[1]))
			// The top bit of the lower half rounds up, so that of a tie is cleared if the upper half is even.
			up := e.shift(e.VPSRLW, 15, e.apply(e.VPSUBUSW, e.with(e.VANDNPS, 2, 1, upper), lower))
			result := e.apply(e.VPADDW, up, upper)
			// A NaN comes from a source or from arithmetic, so its upper half is a NaN too.
			infinity, nan := specialCodes(f)
			isNaN := e.compare(e.VPCMPGTW, e.constant(2, infinity), e.with(e.VANDPS, 2, 0x7fff, upper))
			e.choose(2, isNaN, e.constant(2, nan), result)
			return result
		},
	}
}

// mergeWords returns the even 2-byte lanes of even and the odd ones of odd.
func (e *emitter) mergeWords(even, odd reg.Register) reg.Register {
	result := e.vector()
	if e.tier.masks {
		const firstIfThird = 0xe4 // The table's first operand is the result, and its third the constant.
		e.VMOVAPS(odd, result)
		e.VPTERNLOGD(operand.U8(firstIfThird), e.constant(4, 0xffff0000), even, result)
	} else {
		const oddWords = 0xaa
		e.VPBLENDW(operand.U8(oddWords), odd, even, result)
	}
	return result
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
