// Package collective tests results through the public API, with all ranks in one process.
package collective

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
)

// A trial is one all-reduce, with the result worked out without the runtime.
type trial struct {
	op      ccl.Op
	count   int
	inPlace bool
	// exact picks inputs whose result does not depend on order or rounding.
	exact bool
}

// A maker prepares a trial for n ranks, and returns what each of them runs.
type maker func(n int, tr trial) func(*ccl.Comm) error

var makers = map[dtype.Type]maker{
	dtype.I8: integers[int8], dtype.I16: integers[int16], dtype.I32: integers[int32], dtype.I64: integers[int64],
	dtype.U8: integers[uint8], dtype.U16: integers[uint16], dtype.U32: integers[uint32], dtype.U64: integers[uint64],
	dtype.F32: floats[float32], dtype.F64: floats[float64],
	dtype.F16: narrowFloats[ccl.Float16], dtype.BF16: narrowFloats[ccl.BFloat16],
	dtype.F8E4M3: narrowFloats[ccl.Float8E4M3], dtype.F8E5M2: narrowFloats[ccl.Float8E5M2],
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func integers[T integer](n int, tr trial) func(*ccl.Comm) error {
	inputs := generate(n, tr, func(r *rand.Rand, _, _ int) T { return T(r.Uint64()) })
	want := fold(inputs, func(a, b T) T {
		switch tr.op {
		case ccl.BitAnd:
			return a & b
		case ccl.BitOr:
			return a | b
		case ccl.BitXor:
			return a ^ b
		case ccl.Sum, ccl.Prod, ccl.Min, ccl.Max, ccl.Avg:
		}
		return arithmetic(tr.op, a, b)
	})
	return runner(tr, inputs, average(want, tr.op, n))
}

func floats[T float32 | float64](n int, tr trial) func(*ccl.Comm) error {
	inputs := floatInputs[T](n, tr)
	return runner(tr, inputs, floatResult(inputs, tr.op))
}

func narrowFloats[T dtype.NarrowFloat](n int, tr trial) func(*ccl.Comm) error {
	wide := floatInputs[float32](n, tr)
	inputs := make([][]T, n)
	for rank := range inputs {
		inputs[rank] = narrow[T](wide[rank]...)
		wide[rank] = widen(inputs[rank])
	}
	return runner(tr, inputs, narrow[T](floatResult(wide, tr.op)...))
}

func floatInputs[T float32 | float64](n int, tr trial) [][]T {
	return generate(n, tr, func(r *rand.Rand, rank, i int) T {
		v := T(r.IntN(3) + 1)
		switch {
		case !tr.exact:
			return T((r.Float64() + 0.5) * float64(1-2*r.IntN(2)))
		case tr.op == ccl.Avg:
			return T(i%7 + 1) // every partial mean is exact
		case rank == i%n || rank == i/3%n:
			return v
		case tr.op == ccl.Prod:
			return -1
		}
		return 0
	})
}

func floatResult[T float32 | float64](inputs [][]T, op ccl.Op) []T {
	return average(fold(inputs, func(a, b T) T { return arithmetic(op, a, b) }), op, len(inputs))
}

func arithmetic[T integer | float32 | float64](op ccl.Op, a, b T) T {
	switch op {
	case ccl.Prod:
		return a * b
	case ccl.Min:
		return min(a, b)
	case ccl.Max:
		return max(a, b)
	case ccl.Sum, ccl.Avg, ccl.BitAnd, ccl.BitOr, ccl.BitXor:
	}
	return a + b
}

func average[T integer | float32 | float64](sums []T, op ccl.Op, n int) []T {
	if op == ccl.Avg {
		for i := range sums {
			sums[i] /= T(n)
		}
	}
	return sums
}

func generate[T any](n int, tr trial, value func(r *rand.Rand, rank, i int) T) [][]T {
	r := rand.New(rand.NewPCG(uint64(tr.count), uint64(tr.op)))
	inputs := make([][]T, n)
	for rank := range inputs {
		inputs[rank] = make([]T, tr.count)
		for i := range inputs[rank] {
			inputs[rank][i] = value(r, rank, i)
		}
	}
	return inputs
}

// fold combines the inputs in rank order.
func fold[T any](inputs [][]T, f func(a, b T) T) []T {
	result := slices.Clone(inputs[0])
	for _, input := range inputs[1:] {
		for i, v := range input {
			result[i] = f(result[i], v)
		}
	}
	return result
}

// runner checks the result bit for bit, that src is intact, and that nothing is
// written on either side of dst, which is not aligned to a vector.
func runner[T ccl.Element](tr trial, inputs [][]T, want []T) func(*ccl.Comm) error {
	return func(c *ccl.Comm) error {
		const fence = 77
		fenced := slices.Repeat([]T{fence}, tr.count+2)
		dst, src := fenced[1:tr.count+1], slices.Clone(inputs[c.Rank()])
		if tr.inPlace {
			copy(dst, src)
			src = dst
		}
		err := ccl.AllReduce(context.Background(), c, dst, src, tr.op)
		if err == nil {
			err = same("dst", dst, want)
		}
		if err == nil && !tr.inPlace {
			err = same("src", src, inputs[c.Rank()])
		}
		if err == nil {
			err = same("the fence", []T{fenced[0], fenced[tr.count+1]}, []T{fence, fence})
		}
		if err != nil {
			return fmt.Errorf("rank %d, %v, %+v (%v): %w", c.Rank(), dtype.Of[T](), tr, tr.op, err)
		}
		return nil
	}
}

func same[T ccl.Element](name string, got, want []T) error {
	if bytes.Equal(raw(got), raw(want)) {
		return nil
	}
	i := 0
	for bytes.Equal(raw(got[i:i+1]), raw(want[i:i+1])) {
		i++
	}
	return fmt.Errorf("%s[%d] is %v, want %v", name, i, got[i], want[i])
}

func raw[T ccl.Element](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*dtype.Of[T]().Size())
}

func narrow[T dtype.NarrowFloat](values ...float32) []T {
	out := make([]T, len(values))
	kernels.FromFloat32(out, values)
	return out
}

func widen[T dtype.NarrowFloat](values []T) []float32 {
	out := make([]float32, len(values))
	kernels.ToFloat32(out, values)
	return out
}

// A method is the settings that force one algorithm and protocol, or none.
type method struct {
	name     string
	settings []string
	ring     bool
}

func methods() []method {
	all := []method{{name: "default"}}
	for _, a := range tuning.Algorithms() {
		for _, p := range protocols() {
			all = append(all, method{
				name:     a.String() + "-" + p.String(),
				settings: []string{"GOCCL_ALGO=" + a.String(), "GOCCL_PROTO=" + p.String()},
				ring:     a == tuning.Ring,
			})
		}
	}
	return all
}
