//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const reductionBytes = 1 << 20

// A reduction is an all-reduce of one type and op. All reductions use the same two buffers.
type reduction struct {
	name  string
	input []byte
	call  func(ctx context.Context, c *ccl.Comm, dst, src []byte) error
}

// reductionsOf lists every op that T has, and its scaled sum. value makes an element from a normally distributed number.
func reductionsOf[T ccl.Reducible](value func(float64) T) (all []reduction) {
	t, _ := dtype.Lookup[T]()
	input := make([]T, reductionBytes/t.Size())
	for i := range input {
		input[i] = value(rand.NormFloat64())
	}
	typed := func(b []byte) []T { return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(input)) }
	for _, op := range dtype.Ops() {
		if op.Accepts(t) {
			all = append(all, reduction{fmt.Sprint(t, "/", op), oracle.Raw(input), func(ctx context.Context, c *ccl.Comm, dst, src []byte) error {
				return ccl.AllReduce(ctx, c, typed(dst), typed(src), op)
			}})
		}
	}
	if ccl.Sum.Accepts(t) {
		factor := value(0.3)
		all = append(all, reduction{fmt.Sprint(t, "/scaled"), oracle.Raw(input), func(ctx context.Context, c *ccl.Comm, dst, src []byte) error {
			return ccl.AllReduceScaled(ctx, c, typed(dst), typed(src), factor)
		}})
	}
	return all
}

func integerFrom[T ccl.Element](x float64) T            { return T(int64(1000 * x)) }
func floatFrom[T float32 | float64](x float64) T        { return T(x) }
func narrowFrom[T dtype.NarrowFloat](x float64) T       { return oracle.Narrow[T](float32(x))[0] }
func complexFrom[T complex64 | complex128](x float64) T { return T(complex(x, 1-x)) }

// everyReduction starts with the sum of float32.
func everyReduction() []reduction {
	return slices.Concat(
		reductionsOf(floatFrom[float32]), reductionsOf(floatFrom[float64]),
		reductionsOf(narrowFrom[ccl.Float16]), reductionsOf(narrowFrom[ccl.BFloat16]),
		reductionsOf(narrowFrom[ccl.Float8E4M3]), reductionsOf(narrowFrom[ccl.Float8E5M2]),
		reductionsOf(integerFrom[int8]), reductionsOf(integerFrom[uint8]), reductionsOf(integerFrom[int16]), reductionsOf(integerFrom[uint16]),
		reductionsOf(integerFrom[int32]), reductionsOf(integerFrom[uint32]), reductionsOf(integerFrom[int64]), reductionsOf(integerFrom[uint64]),
		reductionsOf(complexFrom[complex64]), reductionsOf(complexFrom[complex128]),
		reductionsOf(func(x float64) bool { return x > 0 }),
	)
}

// time returns the median of a few calls in microseconds. The first ones fill the caches.
func (r reduction) time(ctx context.Context, c *ccl.Comm, dst, src []byte) (float64, error) {
	copy(src, r.input)
	times := make([]float64, 7)
	for i := range times {
		began := time.Now()
		if err := r.call(ctx, c, dst, src); err != nil {
			return 0, err
		}
		times[i] = float64(time.Since(began)) / float64(time.Microsecond)
	}
	return median(times), nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// compareReductions has each reduction take turns with the sum of float32, for as many rounds as it is told.
// Rank 0 prints their number, and then a line for each with its median time and the median ratio of the rates.
func compareReductions(ctx context.Context, c *ccl.Comm) error {
	var rounds int
	if _, err := fmt.Scan(&rounds); err != nil {
		return err
	}
	all, dst, src := everyReduction(), make([]byte, reductionBytes), make([]byte, reductionBytes)
	times, ratios := make([][]float64, len(all)), make([][]float64, len(all))
	for range rounds {
		for i, r := range all {
			base, baseErr := all[0].time(ctx, c, dst, src)
			took, err := r.time(ctx, c, dst, src)
			if err := errors.Join(baseErr, err); err != nil {
				return err
			}
			times[i], ratios[i] = append(times[i], took), append(ratios[i], base/took)
		}
	}
	if c.Rank() == 0 {
		fmt.Println(len(all))
		for i, r := range all {
			fmt.Printf("%-20s %6.0f µs %5.2f\n", r.name, median(times[i]), median(ratios[i]))
		}
	}
	return nil
}

// BenchmarkEveryReduction prints the time of a 1 MiB all-reduce on two processes for each type and op, and
// its bytes per second as a ratio to those of the sum of float32. Give it -benchtime 21x and -v.
func BenchmarkEveryReduction(b *testing.B) {
	all := procs.NewJob(b, 2).StartAll("reductions")
	for _, r := range all {
		r.Tell(b.N)
	}
	var lines int
	if _, err := fmt.Sscan(all[0].Line(), &lines); err != nil {
		b.Fatal(err)
	}
	for range lines {
		if line := all[0].Line(); b.N > 1 {
			b.Log(line)
		}
	}
	procs.Succeed(all...)
}
