package kernels

import (
	"math"

	"github.com/goccl/goccl/generated/dtype"
)

// These describe the layout of float32, in which narrow floats accumulate.
const (
	wideMantissaBits = 23
	wideBias         = 127
	signBit          = 1 << 31
	infinity         = 0xff << wideMantissaBits
	quietNaN         = infinity | 1<<(wideMantissaBits-1)
)

// A format holds the constants for converting one narrow float type. A code is the narrow
// float's bits without the sign.
type format struct {
	sign     uint32 // the sign bit
	overflow uint32 // the lowest code that is not finite
	nan      uint32 // the code of every NaN result; overflow, without infinities
	normal   uint32 // the lowest code that is not subnormal
	dropped  uint32 // how many more mantissa bits float32 has
	rebias   uint32 // the difference of the biases, in float32's exponent field
	// anchor is the float32 whose last mantissa bit is worth the smallest
	// subnormal, so that adding it rounds a subnormal and leaves the code there.
	anchor uint32
}

func newFormat(exponentBits, mantissaBits uint32, infinities bool) format {
	f := format{
		sign:    1 << (exponentBits + mantissaBits),
		normal:  1 << mantissaBits,
		dropped: wideMantissaBits - mantissaBits,
		rebias:  (wideBias + 1 - 1<<(exponentBits-1)) << wideMantissaBits,
	}
	f.anchor = f.rebias + (1+f.dropped)<<wideMantissaBits
	f.overflow, f.nan = f.sign-1, f.sign-1
	if infinities {
		f.overflow = f.sign - f.normal
		f.nan = f.overflow | f.normal>>1
	}
	return f
}

// widen converts all of src, exactly.
func widen[T dtype.NarrowFloat](f format, dst []float32, src []T) {
	dst = dst[:len(src)]
	for i, x := range src {
		code := uint32(x) &^ f.sign
		var sign, bits uint32
		if code != uint32(x) {
			sign = signBit
		}
		switch {
		case code < f.normal:
			bits = math.Float32bits(math.Float32frombits(f.anchor+code) - math.Float32frombits(f.anchor))
		case code < f.overflow:
			bits = code<<(f.dropped%32) + f.rebias
		case code == f.overflow && code != f.nan:
			bits = infinity
		default:
			sign, bits = 0, quietNaN
		}
		dst[i] = math.Float32frombits(sign | bits)
	}
}

// narrow converts all of src, rounding to nearest even.
func narrow[T dtype.NarrowFloat](f format, dst []T, src []float32) {
	dst = dst[:len(src)]
	dropped := f.dropped % 32
	for i, x := range src {
		sign := -(math.Float32bits(x) >> 31) & f.sign
		bits := math.Float32bits(x) &^ signBit
		var code uint32
		if bits < f.rebias+1<<wideMantissaBits {
			code = math.Float32bits(math.Float32frombits(bits)+math.Float32frombits(f.anchor)) - f.anchor
		} else {
			odd := bits >> dropped & 1
			code = min((bits-f.rebias+1<<dropped>>1-1+odd)>>dropped, f.overflow)
		}
		if bits > infinity || code == f.nan {
			sign, code = 0, f.nan
		}
		dst[i] = T(sign | code)
	}
}
