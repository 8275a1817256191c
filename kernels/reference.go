package kernels

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
)

// This file has the reference implementations, which are also the generic tier.

// referenceBlock is how many elements a reference implementation reads from every source before it
// writes them to the destinations.
const referenceBlock = 64

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type float interface{ float32 | float64 }

// elements returns n elements of the buffer at p, starting with element from.
func elements[T any](p unsafe.Pointer, from, n int) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Add(p, uintptr(from)*unsafe.Sizeof(element))), n)
}

func (a *Args) weight() int { return max(a.Weight, 1) }

func (a *Args) divisor() int {
	if a.Divisor > 0 {
		return a.Divisor
	}
	return len(a.Srcs)
}

func copyReference(a *Args, from, to int) {
	if from < to {
		store(a, from, elements[byte](a.Srcs[0], from, to-from))
	}
}

func integerReference[T integer](op dtype.Op) routine {
	if op == dtype.Avg {
		return meanReference[T]
	}
	return func(a *Args, from, to int) {
		var block [referenceBlock]T
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			copy(acc, elements[T](a.Srcs[0], from, len(acc)))
			for _, p := range a.Srcs[1:] {
				accumulateIntegers(op, acc, elements[T](p, from, len(acc)))
			}
			store(a, from, acc)
			from += len(acc)
		}
	}
}

func floatReference[T float](op dtype.Op) routine {
	return func(a *Args, from, to int) {
		var block [referenceBlock]T
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			copy(acc, elements[T](a.Srcs[0], from, len(acc)))
			if op == dtype.Avg {
				scale(acc, T(a.weight()))
			}
			for _, p := range a.Srcs[1:] {
				accumulate(op, acc, elements[T](p, from, len(acc)))
			}
			if op == dtype.Avg {
				divide(acc, T(a.divisor()))
			}
			quietNaNs(acc)
			store(a, from, acc)
			from += len(acc)
		}
	}
}

// quietNaNs replaces every NaN with the positive quiet one.
func quietNaNs[T float](acc []T) {
	for i, x := range acc {
		if x != x {
			acc[i] = T(math.Float32frombits(quietNaN))
		}
	}
}

func narrowReference[T dtype.NarrowFloat](op dtype.Op) routine {
	f := formatOf(dtype.Of[T]())
	return func(a *Args, from, to int) {
		var block, next [referenceBlock]float32
		var result [referenceBlock]T
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			widen(f, acc, elements[T](a.Srcs[0], from, len(acc)))
			if op == dtype.Avg {
				scale(acc, float32(a.weight()))
			}
			for _, p := range a.Srcs[1:] {
				widen(f, next[:], elements[T](p, from, len(acc)))
				accumulate(op, acc, next[:])
			}
			if op == dtype.Avg {
				divide(acc, float32(a.divisor()))
			}
			narrow(f, result[:], acc)
			store(a, from, result[:len(acc)])
			from += len(acc)
		}
	}
}

// scale rounds each product by a conversion, which forbids the compiler to
// fuse it with the addition that follows.
func scale[T float](acc []T, weight T) {
	for i, x := range acc {
		acc[i] = T(x * weight) //nolint:unconvert // it rounds
	}
}

// accumulate combines src into acc. It relies on Go's min and max, which return NaN if either
// operand is NaN, and take -0 to be below +0.
func accumulate[T integer | float](op dtype.Op, acc, src []T) {
	src = src[:len(acc)]
	switch op {
	case dtype.Sum, dtype.Avg:
		for i, x := range src {
			acc[i] += x
		}
	case dtype.Prod:
		for i, x := range src {
			acc[i] *= x
		}
	case dtype.Max:
		for i, x := range src {
			acc[i] = max(acc[i], x)
		}
	case dtype.Min:
		for i, x := range src {
			acc[i] = min(acc[i], x)
		}
	case dtype.BitAnd, dtype.BitOr, dtype.BitXor:
		panic("kernels: " + op.String() + " is for integers")
	}
}

func accumulateIntegers[T integer](op dtype.Op, acc, src []T) {
	src = src[:len(acc)]
	switch op {
	case dtype.BitAnd:
		for i, x := range src {
			acc[i] &= x
		}
	case dtype.BitOr:
		for i, x := range src {
			acc[i] |= x
		}
	case dtype.BitXor:
		for i, x := range src {
			acc[i] ^= x
		}
	case dtype.Sum, dtype.Prod, dtype.Max, dtype.Min, dtype.Avg:
		accumulate(op, acc, src)
	}
}

func divide[T float](acc []T, divisor T) {
	for i := range acc {
		acc[i] /= divisor
	}
}

func store[T any](a *Args, from int, result []T) {
	for _, p := range a.Dsts {
		copy(elements[T](p, from, len(result)), result)
	}
}
