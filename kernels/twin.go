package kernels

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
)

// twinBlock is how many elements a twin reads from every source before it
// writes them to the destinations.
const twinBlock = 64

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

func copyTwin(a *Args, from, to int) {
	if from < to {
		store(a, from, elements[byte](a.Srcs[0], from, to-from))
	}
}

func integerTwin[T integer](op dtype.Op) routine {
	if op == dtype.Avg {
		return meanTwin[T]
	}
	return func(a *Args, from, to int) {
		var block [twinBlock]T
		for from < to {
			acc := block[:min(twinBlock, to-from)]
			copy(acc, elements[T](a.Srcs[0], from, len(acc)))
			for _, p := range a.Srcs[1:] {
				foldIntegers(op, acc, elements[T](p, from, len(acc)))
			}
			store(a, from, acc)
			from += len(acc)
		}
	}
}

func floatTwin[T float](op dtype.Op) routine {
	return func(a *Args, from, to int) {
		var block [twinBlock]T
		for from < to {
			acc := block[:min(twinBlock, to-from)]
			copy(acc, elements[T](a.Srcs[0], from, len(acc)))
			if op == dtype.Avg {
				scale(acc, T(a.weight()))
			}
			for _, p := range a.Srcs[1:] {
				fold(op, acc, elements[T](p, from, len(acc)))
			}
			if op == dtype.Avg {
				divide(acc, T(a.divisor()))
			}
			for i, x := range acc {
				if x != x {
					acc[i] = T(math.Float32frombits(quietNaN))
				}
			}
			store(a, from, acc)
			from += len(acc)
		}
	}
}

func narrowTwin[T dtype.NarrowFloat](op dtype.Op) routine {
	f := formatOf(dtype.Of[T]())
	return func(a *Args, from, to int) {
		var block, next [twinBlock]float32
		var result [twinBlock]T
		for from < to {
			acc := block[:min(twinBlock, to-from)]
			widen(f, acc, elements[T](a.Srcs[0], from, len(acc)))
			if op == dtype.Avg {
				scale(acc, float32(a.weight()))
			}
			for _, p := range a.Srcs[1:] {
				widen(f, next[:], elements[T](p, from, len(acc)))
				fold(op, acc, next[:])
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

// fold relies on min and max letting NaN win and ordering the zeros.
func fold[T integer | float](op dtype.Op, acc, src []T) {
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

func foldIntegers[T integer](op dtype.Op, acc, src []T) {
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
		fold(op, acc, src)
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
