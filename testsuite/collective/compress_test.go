package collective

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// A codec compresses values of T. Each rounding on the wire is off by at most
// relative × the value + floor × the largest magnitude in its block.
type codec[T ccl.Element] struct {
	setting         string
	relative, floor float64
	// roundoff and largest describe T itself.
	roundoff float64
	largest  float32
	narrow   func(...float32) []T
	widen    func(...T) []float32
}

func TestCompression(t *testing.T) {
	keep := func(values ...float32) []float32 { return values }
	codec[float32]{"GOCCL_COMPRESS_FLOAT32=bfloat16", 0x1p-8, 0x1p-39, 0x1p-24, math.MaxFloat32, keep, keep}.test(t)
	codec[float32]{"GOCCL_COMPRESS_FLOAT32=float16", 0x1p-11, 0x1p-39, 0x1p-24, math.MaxFloat32, keep, keep}.test(t)
	codec[ccl.Float16]{"GOCCL_COMPRESS_16BIT=float8e4m3", 0x1p-4, 0x1p-17, 0x1p-11, 65504, oracle.Narrow[ccl.Float16], oracle.Widen[ccl.Float16]}.test(t)
	codec[ccl.BFloat16]{"GOCCL_COMPRESS_16BIT=float8e4m3", 0x1p-4, 0x1p-17, 0x1p-8, 0x1.fep127, oracle.Narrow[ccl.BFloat16], oracle.Widen[ccl.BFloat16]}.test(t)
}

func (k codec[T]) test(t *testing.T) {
	t.Run(fmt.Sprint(dtype.Of[T](), "/", k.setting), func(t *testing.T) {
		t.Run("bound", k.testBound)
		t.Run("exact", k.testExact)
		t.Run("extremes", k.testExtremes)
		_, err := ccl.InitAll(t.Context(), 2, ranks.Params(k.setting, "GOCCL_DETERMINISTIC=true")...)
		ranks.Want(t, err, errcode.InvalidArgument, nil, "GOCCL_DETERMINISTIC", "GOCCL_COMPRESS_")
	})
}

// threshold is the fewest elements that are compressed.
func (codec[T]) threshold() int { return int(tuning.CompressFrom.Value()) / dtype.Of[T]().Size() }

// inputs change in magnitude every 1000 elements, over most of T's range.
func (k codec[T]) inputs(n, count int) [][]T {
	random, inputs := rand.New(rand.NewPCG(1, 2)), make([][]T, n)
	span := math.Ilogb(float64(k.largest)) / 2
	for rank := range inputs {
		wide := make([]float32, count)
		for i := range wide {
			wide[i] = float32(math.Ldexp((random.Float64()+0.5)*float64(1-2*random.IntN(2)), i/1000*5%(2*span)-span+4))
		}
		inputs[rank] = k.narrow(wide...)
	}
	return inputs
}

func (k codec[T]) testBound(t *testing.T) {
	const block = 256
	for _, hosts := range lastIfShort("ab", "abcab", "aab") {
		n, crossings := len(hosts), float64(slices.Max([]byte(hosts))-'a'+1)
		inputs := k.inputs(n, k.threshold()+77)
		sums, magnitudes := make([]float64, len(inputs[0])), make([]float64, len(inputs[0]))
		for _, input := range inputs {
			for i, v := range k.widen(input...) {
				sums[i] += float64(v)
				magnitudes[i] += math.Abs(float64(v)) // bounds every partial sum
			}
		}
		var nearby []float64 // bounds any block that holds an element, wherever blocks start
		for at := 0; at < len(sums); at += block {
			nearby = append(nearby, slices.Max(magnitudes[max(at-block, 0):min(at+2*block, len(sums))]))
		}
		for op, divisor := range map[ccl.Op]float64{ccl.Sum: 1, ccl.Avg: float64(n)} {
			lossy := 0
			for i, got := range k.widen(reduce(t, ranks.Job(hosts, k.setting), op, inputs)...) {
				plain := float64(n) * k.roundoff * magnitudes[i]
				wire := (math.Pow(1+k.relative, crossings)-1)*magnitudes[i] + crossings*k.floor*nearby[i/block]
				off := math.Abs(float64(got)*divisor - sums[i])
				if !(off <= plain+wire) {
					t.Fatalf("%v on hosts %s: element %d is %v, want %v ± %v", op, hosts, i, got, sums[i]/divisor, (plain+wire)/divisor)
				}
				if off > plain {
					lossy++
				}
			}
			if lossy < len(sums)/100 {
				t.Errorf("%v on hosts %s: only %d of %d elements show compression", op, hosts, lossy, len(sums))
			}
		}
	}
}

func (k codec[T]) testExact(t *testing.T) {
	for name, c := range map[string]struct {
		hosts string
		op    ccl.Op
		count int
	}{
		"one host": {"aaa", ccl.Sum, k.threshold()},
		"small":    {"aab", ccl.Sum, k.threshold() - 1},
		"max":      {"aab", ccl.Max, k.threshold()},
	} {
		inputs := k.inputs(len(c.hosts), c.count)
		check(t, oracle.Same(name, reduce(t, ranks.Job(c.hosts, k.setting), c.op, inputs), reduce(t, ranks.Job(c.hosts), c.op, inputs)))
	}
}

// Rank 0 passes the extremes between ones, and the others pass zeros.
func (k codec[T]) testExtremes(t *testing.T) {
	extremes := []float32{k.largest, -k.largest, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()), 0}
	wide := slices.Repeat([]float32{1}, k.threshold())
	for i := 0; i < len(wide); i += 97 {
		wide[i] = extremes[i/500%len(extremes)]
	}
	finite := func(v float32) bool { return math.Abs(float64(v)) <= math.MaxFloat32 }
	inputs := [][]T{k.narrow(wide...), make([]T, len(wide)), make([]T, len(wide))}
	for i, got := range k.widen(reduce(t, ranks.Job("abc", k.setting), ccl.Sum, inputs)...) {
		if finite(got) != finite(wide[i]) {
			t.Fatalf("element %d went from %v to %v", i, wide[i], got)
		}
	}
}
