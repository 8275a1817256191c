// Package compress compresses floats, lossily, for messages between hosts.
//
// The values travel in a narrower float type, the wire type. Each block of values
// is scaled by a power of two, so that its largest finite magnitude fits the wire
// type, and is then rounded to that type. A message holds all the rounded values,
// followed by one byte for each block with the exponent of its scale.
package compress

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
)

// Block is how many values share a scale.
const Block = 256

// Size returns the length in bytes of a message of count values.
func Size(count int, wire dtype.Type) int { return count*wire.Size() + (count+Block-1)/Block }

// maxExponent returns e such that a block is scaled until its largest magnitude is just below 2^e.
func maxExponent(wire dtype.Type) int {
	if wire == dtype.F8E4M3 {
		return 8
	}
	return 15
}

// Range is the values with indices From <= i < To, of a message of Count values. Each of its ends is a multiple
// of Block, or Count. Ranges that do not overlap may be encoded or decoded at the same time.
type Range struct{ From, To, Count int }

// Encode writes a range of the values of type t at src to the message at dst.
func Encode(dst, src unsafe.Pointer, r Range, t, wire dtype.Type) {
	var buffer [Block]float32
	for from := r.From; from < r.To; from += Block {
		values := buffer[:min(Block, r.To-from)]
		Widen(values, unsafe.Add(src, from*t.Size()), t)
		var largest uint32 // The bits of magnitudes compare as their values do.
		for _, v := range values {
			if bits := math.Float32bits(v) &^ signBit; bits < infinity {
				largest = max(largest, bits)
			}
		}
		_, exponent := math.Frexp(float64(math.Float32frombits(largest)))
		exponent = max(exponent-maxExponent(wire), -127)
		scale := float32(math.Ldexp(1, -exponent))
		for i := range values {
			values[i] *= scale
		}
		Narrow(unsafe.Add(dst, from*wire.Size()), values, wire)
		*exponentAt(dst, r.Count, from, wire) = int8(exponent)
	}
}

// Decode writes a range of the values of the message at src to dst, as type t. A
// value that was rounded past t's range comes back as t's largest.
func Decode(dst, src unsafe.Pointer, r Range, t, wire dtype.Type) {
	var buffer [Block]float32
	limit := largestOf(t)
	for from := r.From; from < r.To; from += Block {
		values := buffer[:min(Block, r.To-from)]
		Widen(values, unsafe.Add(src, from*wire.Size()), wire)
		scale := float32(math.Ldexp(1, int(*exponentAt(src, r.Count, from, wire))))
		for i, v := range values {
			bits := math.Float32bits(v * scale)
			if bits&^signBit > limit && math.Float32bits(v)&^signBit < infinity {
				bits = bits&signBit | limit
			}
			values[i] = math.Float32frombits(bits)
		}
		Narrow(unsafe.Add(dst, from*t.Size()), values, t)
	}
}

// UndoOverflow prepares decoded values for being narrowed to t. Compression rounds
// t's largest values up to the next power of two, which would narrow to infinity.
// UndoOverflow replaces that power of two with t's largest finite value.
func UndoOverflow(values []float32, t dtype.Type) {
	const mantissa = 1<<23 - 1
	limit := largestOf(t)
	for i, v := range values {
		if bits := math.Float32bits(v); bits&^signBit == (limit|mantissa)+1 {
			values[i] = math.Float32frombits(bits&signBit | limit)
		}
	}
}

// These are bit patterns of a float32.
const (
	signBit  = 1 << 31
	infinity = 0xff << 23
)

// exponentAt locates, in a message of count values, the exponent of the block that holds value number from.
func exponentAt(message unsafe.Pointer, count, from int, wire dtype.Type) *int8 {
	return (*int8)(unsafe.Add(message, count*wire.Size()+from/Block))
}

// largestOf returns the float32 bits of the largest finite value of float32 or a 16-bit float.
func largestOf(t dtype.Type) uint32 {
	if t == dtype.F32 {
		return infinity - 1
	}
	// The bits of the largest finite value are one less than those of infinity.
	value := [1]float32{math.Float32frombits(infinity)}
	var bits uint16
	Narrow(unsafe.Pointer(&bits), value[:], t)
	bits--
	Widen(value[:], unsafe.Pointer(&bits), t)
	return math.Float32bits(value[0])
}

// Widen fills dst from values of type t, which is float32 or a narrow float.
func Widen(dst []float32, src unsafe.Pointer, t dtype.Type) {
	switch t {
	case dtype.F16:
		kernels.ToFloat32(dst, unsafe.Slice((*dtype.Float16)(src), len(dst)))
	case dtype.BF16:
		kernels.ToFloat32(dst, unsafe.Slice((*dtype.BFloat16)(src), len(dst)))
	case dtype.F8E4M3:
		kernels.ToFloat32(dst, unsafe.Slice((*dtype.Float8E4M3)(src), len(dst)))
	case dtype.F8E5M2:
		kernels.ToFloat32(dst, unsafe.Slice((*dtype.Float8E5M2)(src), len(dst)))
	case dtype.F32:
		copy(dst, unsafe.Slice((*float32)(src), len(dst)))
	case dtype.I8, dtype.U8, dtype.I16, dtype.U16, dtype.I32, dtype.U32, dtype.I64, dtype.U64, dtype.F64, dtype.Bool, dtype.C64, dtype.C128:
	}
}

// Narrow rounds src to values of type t, which is float32 or a narrow float.
func Narrow(dst unsafe.Pointer, src []float32, t dtype.Type) {
	switch t {
	case dtype.F16:
		kernels.FromFloat32(unsafe.Slice((*dtype.Float16)(dst), len(src)), src)
	case dtype.BF16:
		kernels.FromFloat32(unsafe.Slice((*dtype.BFloat16)(dst), len(src)), src)
	case dtype.F8E4M3:
		kernels.FromFloat32(unsafe.Slice((*dtype.Float8E4M3)(dst), len(src)), src)
	case dtype.F8E5M2:
		kernels.FromFloat32(unsafe.Slice((*dtype.Float8E5M2)(dst), len(src)), src)
	case dtype.F32:
		copy(unsafe.Slice((*float32)(dst), len(src)), src)
	case dtype.I8, dtype.U8, dtype.I16, dtype.U16, dtype.I32, dtype.U32, dtype.I64, dtype.U64, dtype.F64, dtype.Bool, dtype.C64, dtype.C128:
	}
}
