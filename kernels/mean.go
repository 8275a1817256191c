package kernels

import (
	"math/bits"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
)

// The exact mean of integers is the sum of their limbs, divided once. An integer of up to
// 4 bytes has one int64 limb, and an 8-byte one has two: its lower and its upper 32 bits.
// Limbs can be added in any order, and the sum of up to 2^31 of them cannot wrap.

// ToLimbs writes the limbs of count integers of type t at src to dst.
func ToLimbs(dst []int64, src unsafe.Pointer, count int, t dtype.Type) {
	limbCodecs[t].split(dst, src, count)
}

// MeanOfLimbs writes count means of type t to dst. Each element of src is the sum of the limbs of that many terms.
func MeanOfLimbs(dst unsafe.Pointer, src []int64, count int, t dtype.Type, terms int) {
	limbCodecs[t].mean(dst, src, count, terms)
}

type limbCodec struct {
	split func(dst []int64, src unsafe.Pointer, count int)
	mean  func(dst unsafe.Pointer, src []int64, count, divisor int)
}

var limbCodecs = [typeLimit]limbCodec{
	dtype.I8: limbsOf[int8](), dtype.I16: limbsOf[int16](), dtype.I32: limbsOf[int32](), dtype.I64: limbsOf[int64](),
	dtype.U8: limbsOf[uint8](), dtype.U16: limbsOf[uint16](), dtype.U32: limbsOf[uint32](), dtype.U64: limbsOf[uint64](),
}

func limbsOf[T integer]() limbCodec {
	return limbCodec{
		split: func(dst []int64, src unsafe.Pointer, count int) {
			clear(dst)
			addLimbs(dst, elements[T](src, 0, count))
		},
		mean: func(dst unsafe.Pointer, src []int64, count, divisor int) {
			divideLimbs(elements[T](dst, 0, count), src, divisor)
		},
	}
}

func meanReference[T integer](a *Args, from, to int) {
	var block [referenceBlock]T
	for from < to {
		var sums [2 * referenceBlock]int64
		means := block[:min(referenceBlock, to-from)]
		for _, p := range a.Srcs {
			addLimbs(sums[:], elements[T](p, from, len(means)))
		}
		divideLimbs(means, sums[:], len(a.Srcs))
		store(a, from, means)
		from += len(means)
	}
}

func addLimbs[T integer](sums []int64, src []T) {
	for i, x := range src {
		if unsafe.Sizeof(x) < 8 {
			sums[i] += int64(x)
			continue
		}
		sums[2*i] += int64(uint32(x))
		sums[2*i+1] += int64(x >> (4 * unsafe.Sizeof(x)))
	}
}

func divideLimbs[T integer](dst []T, sums []int64, divisor int) {
	for i := range dst {
		if unsafe.Sizeof(dst[i]) < 8 {
			dst[i] = T(sums[i] / int64(divisor))
		} else {
			dst[i] = T(divide128(sums[2*i+1], uint64(sums[2*i]), uint64(divisor)))
		}
	}
}

// divide128 returns (upper·2^32 + lower) / divisor, rounded toward zero. The quotient must fit in 64 bits.
func divide128(upper int64, lower, divisor uint64) uint64 {
	lo, carry := bits.Add64(uint64(upper)<<32, lower, 0)
	hi := uint64(upper>>32) + carry
	// sign is all ones for a negative sum, and XOR with it and subtracting it negates.
	sign := uint64(int64(hi) >> 63)
	lo, borrow := bits.Sub64(lo^sign, sign, 0)
	hi = (hi ^ sign) - sign - borrow
	// The remainder keeps a corrupt sum from making the division panic.
	quotient, _ := bits.Div64(hi%divisor, lo, divisor)
	return (quotient ^ sign) - sign
}
