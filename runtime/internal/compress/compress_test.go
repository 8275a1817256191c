package compress

import (
	"math"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
)

// formats has the error bounds that package ccl's doc gives. One is relative to
// the value itself, and the floor is relative to the largest value in its block.
var formats = []struct {
	t, wire         dtype.Type
	relative, floor float64
}{
	{dtype.F32, dtype.BF16, 0x1p-8, 0x1p-39},
	{dtype.F32, dtype.F16, 0x1p-11, 0x1p-39},
	{dtype.F16, dtype.F8E4M3, 0x1p-4, 0x1p-17},
	{dtype.BF16, dtype.F8E4M3, 0x1p-4, 0x1p-17},
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func TestRoundTripKeepsToItsBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.SampledFrom(formats).Draw(t, "format")
		scale := rapid.IntRange(-150, 127).Draw(t, "scale")
		values := rapid.SliceOfN(rapid.OneOf(
			rapid.Map(rapid.Float64Range(-2, 2), func(v float64) float32 { return float32(math.Ldexp(v, scale)) }),
			rapid.Map(rapid.Float64Range(-2, 2), func(v float64) float32 { return float32(math.Ldexp(v, scale-12)) }),
		), 1, 40).Draw(t, "values")
		values = append(slices.Repeat(values, rapid.IntRange(1, 30).Draw(t, "repeats")), rapid.SliceOfN(rapid.SampledFrom([]float32{
			0, math.MaxFloat32, math.Float32frombits(largestOf(f.t)), float32(math.Inf(-1)), float32(math.NaN()),
		}), 0, 2).Draw(t, "edges")...)

		n, size := len(values), Size(len(values), f.wire)
		typed, message, got := make([]float32, n), make([]uint16, size/2+2), make([]float32, n)
		Narrow(unsafe.Pointer(&typed[0]), values, f.t)
		Widen(values, unsafe.Pointer(&typed[0]), f.t)
		Encode(unsafe.Pointer(&message[0]), unsafe.Pointer(&typed[0]), Range{0, n, n}, f.t, f.wire)
		Decode(unsafe.Pointer(&typed[0]), unsafe.Pointer(&message[0]), Range{0, n, n}, f.t, f.wire)
		Widen(got, unsafe.Pointer(&typed[0]), f.t)
		if size > n*f.t.Size() || message[len(message)-1] != 0 {
			t.Fatalf("%d values take more than %d bytes, or more than they had", n, size)
		}

		for i, value := range values {
			largest := 0.0
			for _, v := range values[i/Block*Block : min(n, (i/Block+1)*Block)] {
				if finite(float64(v)) {
					largest = max(largest, math.Abs(float64(v)))
				}
			}
			want, got := float64(value), float64(got[i])
			// A scale stops at 2^-127, as if every block held a value of 2^-112.
			bound := f.relative*math.Abs(want) + f.floor*max(largest, 0x1p-112)
			if finite(got) != finite(want) || finite(want) && math.Abs(got-want) > bound {
				t.Fatalf("value %d went from %g to %g, with a bound of %g", i, want, got, bound)
			}
		}
	})
}
