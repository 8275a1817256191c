//go:build linux

package main

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
)

// The forms of all-reduce that --forms compares with the usual one.
const (
	inPlaceForm  = "in-place"
	oddForm      = "odd" // one element more
	float16Form  = "float16"
	bfloat16Form = "bfloat16"
)

var forms = []string{inPlaceForm, oddForm, float16Form, bfloat16Form}

func halves[T ccl.Float16 | ccl.BFloat16](words []float32) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(words))), 2*len(words))
}

// narrowPatterns puts two elements of T in each word of the inputs, and their sums in the last pattern.
func narrowPatterns[T ccl.Float16 | ccl.BFloat16](patterns [][2 * period]float32) {
	inputs := patterns[:len(patterns)-1]
	total := patterns[len(patterns)-1][:]
	values, sums := make([]float32, 4*period), make([]float32, 4*period)
	for from := range inputs {
		for i := range values {
			values[i] = float32(i%(2*period) + from)
		}
		kernels.FromFloat32(halves[T](inputs[from][:]), values)
		kernels.ToFloat32(values, halves[T](inputs[from][:]))
		for i, v := range values {
			sums[i] += v
		}
	}
	kernels.FromFloat32(halves[T](total), sums)
}

func narrowCall[T ccl.Float16 | ccl.BFloat16](ctx context.Context, c *ccl.Comm, dst, src []float32) call {
	d, s := halves[T](dst), halves[T](src)
	return func() error { return ccl.AllReduce(ctx, c, d, s, ccl.Sum) }
}
