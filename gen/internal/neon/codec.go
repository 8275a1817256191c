package neon

import (
	"fmt"
	"math"
	"slices"

	"github.com/goccl/goccl/gen/internal/spec"
)

// The layouts that the CPU converts between.
var (
	single = spec.Format{ExponentBits: 8, MantissaBits: 23, Infinities: true}
	half   = spec.Format{ExponentBits: 5, MantissaBits: 10, Infinities: true}
)

// A codec turns packed vectors, which are elements as memory has them, into the accumulators that
// arithmetic works on, and back. Both functions keep the elements in order, and may overwrite their inputs.
type codec struct {
	size int // bytes that an element takes in memory
	lane int // bytes that it takes in an accumulator
	// widen returns the first count accumulators.
	widen func(packed []vector, count int) []vector
	// narrow requires that every NaN is the positive quiet one.
	narrow func(accs []vector) []vector
	// keepsSignaling says that widen may return a signaling NaN.
	keepsSignaling bool
}

func nativeCodec(d spec.DType) codec {
	return codec{
		size:           d.Size,
		lane:           d.Size,
		widen:          func(packed []vector, _ int) []vector { return packed },
		narrow:         func(accs []vector) []vector { return accs },
		keepsSignaling: d.IsFloat(),
	}
}

func (e *emitter) codec(d spec.DType) (codec, error) {
	if !d.IsNarrowFloat() {
		return nativeCodec(d), nil
	}
	c := codec{size: d.Size, lane: 4}
	switch f := *d.Format; {
	case f == half:
		c.widen, c.narrow = e.fromHalves, e.toHalves
	case d.Size == 2 && f.Infinities && f.ExponentBits == single.ExponentBits:
		c.widen = func(packed []vector, count int) []vector { return e.padBelow(2, packed, count) }
		c.narrow = func(accs []vector) []vector { return e.roundOffLower(2, accs) }
		c.keepsSignaling = true
	case d.Size == 1 && f.Infinities && f.ExponentBits == half.ExponentBits:
		c.widen = func(packed []vector, count int) []vector {
			return e.fromHalves(e.padBelow(1, packed, (count+1)/2), count)
		}
		c.narrow = func(accs []vector) []vector {
			e.roundToOdd(f, accs)
			return e.roundOffLower(1, e.toHalves(accs))
		}
	case d.Size == 1 && !f.Infinities && f.ExponentBits == half.ExponentBits-1:
		c.widen = e.widenFiniteBytes
		c.narrow = func(accs []vector) []vector {
			e.roundToOdd(f, accs)
			return e.narrowFiniteBytes(accs)
		}
	default:
		return c, fmt.Errorf("%s: no assembly converts the format of %s", d.Pos, d.Name)
	}
	return c, nil
}

// lengthen makes count vectors from the lower and the upper half of each of vs in turn.
func (e *emitter) lengthen(mnemonic string, size int, vs []vector, count int) []vector {
	long := make([]vector, count)
	for i := range long {
		long[i] = e.apply(mnemonic+[]string{"", "2"}[i%2], size, vs[i/2])
	}
	return long
}

// shorten makes one vector from each two of vs. The instruction may take further inputs.
func (e *emitter) shorten(mnemonic string, size int, vs []vector, others ...vector) (short []vector) {
	for pair := range slices.Chunk(vs, 2) {
		for i, v := range pair {
			e.emit(mnemonic+[]string{"", "2"}[i], size, append([]vector{pair[0], v}, others...)...)
		}
		short = append(short, pair[0])
	}
	return short
}

// interleave makes count vectors, whose lanes have a lower part of size bytes from lower and an upper one from upper.
func (e *emitter) interleave(size int, lower, upper []vector, count int) []vector {
	long := make([]vector, count)
	for i := range long {
		long[i] = e.apply([]string{"zip1", "zip2"}[i%2], size, lower[i/2], upper[i/2])
	}
	return long
}

// deinterleave makes one vector from each two of vs. It takes the even lanes for uzp1, and the odd ones for uzp2.
func (e *emitter) deinterleave(mnemonic string, size int, vs []vector) (short []vector) {
	for pair := range slices.Chunk(vs, 2) {
		short = append(short, e.apply(mnemonic, size, pair[0], pair[len(pair)-1]))
	}
	return short
}

func (e *emitter) fromHalves(vs []vector, count int) []vector {
	return e.lengthen("fcvtl", 2, vs, count)
}

func (e *emitter) toHalves(vs []vector) []vector { return e.shorten("fcvtn", 2, vs) }

// padBelow widens floats of size bytes to the format that has the same exponent and twice the size.
func (e *emitter) padBelow(size int, vs []vector, count int) []vector {
	return e.interleave(size, slices.Repeat([]vector{e.constant(1, 0)}, len(vs)), vs, count)
}

// roundOffLower is the inverse of padBelow, and rounds to nearest even.
func (e *emitter) roundOffLower(size int, vs []vector) []vector {
	unit := uint64(1) << (8 * size)
	for _, v := range vs {
		isOdd := e.apply("cmtst", 2*size, v, e.constant(2*size, unit))
		e.update("sub", 2*size, v, isOdd) // true is -1
	}
	return e.shorten("addhn", size, vs, e.constant(2*size, unit/2-1))
}

// roundToOdd keeps two more mantissa bits than f has, and sets the last if any dropped bit was set.
// Rounding the result to f gives the same as rounding the input would. A half holds the result
// exactly unless it is going to round to zero or overflow, so going through a half changes nothing.
func (e *emitter) roundToOdd(f spec.Format, vs []vector) {
	dropped := e.constant(4, 1<<(single.MantissaBits-f.MantissaBits-2)-1)
	for _, v := range vs {
		carry := e.apply("and", 1, v, dropped)
		e.update("add", 4, carry, dropped)
		e.update("orr", 1, v, carry)
		e.update("bic", 1, v, dropped)
	}
}

// A finite byte is an 8-bit float without infinities, whose exponent has one bit less than a half's.
// It is finiteByteScale times the half that has the same fields.
const (
	finiteByteScale = 256
	finiteByteNaN   = 0x7f
)

func (e *emitter) scale(vs []vector, factor float32) {
	for _, v := range vs {
		e.update("fmul", 4, v, e.constant(4, uint64(math.Float32bits(factor))))
	}
}

// widenFiniteBytes builds the two bytes of each half. The half's extra exponent bit is set for NaN alone.
func (e *emitter) widenFiniteBytes(packed []vector, count int) []vector {
	const rightByOne, extraExponentBit = 0xff, 0x40
	var lower []vector
	for _, v := range packed {
		isNaN := e.apply("add", 1, v, v) // drops the sign
		e.update("cmeq", 1, isNaN, e.constant(1, finiteByteNaN<<1))
		lower = append(lower, e.apply("sshl", 1, v, e.constant(1, 7)))
		e.update("sshl", 1, v, e.constant(1, rightByOne))
		e.emit("bit", 1, v, isNaN, e.constant(1, extraExponentBit))
	}
	accs := e.fromHalves(e.interleave(1, lower, packed, (count+1)/2), count)
	e.scale(accs, finiteByteScale)
	return accs
}

// narrowFiniteBytes takes floats that were rounded to odd. A magnitude that is too large becomes NaN, which has no sign.
func (e *emitter) narrowFiniteBytes(accs []vector) []vector {
	e.scale(accs, 1.0/finiteByteScale)
	halves := e.toHalves(accs)
	signs := e.deinterleave("uzp2", 1, halves)
	for _, v := range halves {
		e.update("add", 2, v, v) // drops the sign
	}
	packed, nan := e.roundOffLower(1, halves), e.constant(1, finiteByteNaN)
	for i, v := range packed {
		e.update("umin", 1, v, nan)
		e.update("bic", 1, signs[i], e.apply("cmeq", 1, v, nan))
		e.update("bic", 1, signs[i], nan) // leaves only the sign
		e.update("orr", 1, v, signs[i])
	}
	return packed
}
