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
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// reduce returns the result, once it has seen that every rank has the same bits.
func reduce[T ccl.Element](t *testing.T, comms []*ccl.Comm, op ccl.Op, inputs [][]T) []T {
	t.Helper()
	results := make([][]T, len(comms))
	ranks.Must(t, comms, func(c *ccl.Comm) error {
		results[c.Rank()] = make([]T, len(inputs[0]))
		return ccl.AllReduce(t.Context(), c, results[c.Rank()], inputs[c.Rank()], op)
	})
	for rank, result := range results {
		if err := same(fmt.Sprint("rank ", rank), result, results[0]); err != nil {
			t.Fatal(err)
		}
	}
	return results[0]
}

// spread gives each rank a buffer full of its value.
func spread[T any](count int, values ...T) [][]T {
	inputs := make([][]T, len(values))
	for rank, v := range values {
		inputs[rank] = slices.Repeat([]T{v}, count)
	}
	return inputs
}

func wantAll[T ccl.Element](t *testing.T, got []T, want T) {
	t.Helper()
	if err := same(dtype.Of[T]().String(), got, slices.Repeat([]T{want}, len(got))); err != nil {
		t.Error(err)
	}
}

func anyBits[T ccl.Element](n, count int) [][]T {
	source := rand.NewChaCha8([32]byte{})
	inputs := make([][]T, n)
	for rank := range inputs {
		inputs[rank] = make([]T, count)
		_, _ = source.Read(raw(inputs[rank]))
	}
	return inputs
}

func TestBitsAgreeAndRepeat(t *testing.T) {
	inputs := anyBits[ccl.Float16](5, 9001)
	for _, m := range methods() {
		first := reduce(t, ranks.New(t, 5, m.settings...), ccl.Sum, inputs)
		if err := same(m.name, reduce(t, ranks.New(t, 5, m.settings...), ccl.Sum, inputs), first); err != nil {
			t.Error(err)
		}
	}
}

func TestDeterministicIgnoresSizeAndTier(t *testing.T) {
	const n, count = 5, 100_003
	inputs := anyBits[float32](n, count)
	var want []float32
	for _, tier := range slices.DeleteFunc(tuning.Tiers(), func(t tuning.Tier) bool { return !kernels.Supported(t) }) {
		comms := ranks.New(t, n, "GOCCL_DETERMINISTIC=true", "GOCCL_CPU_TIER="+tier.String())
		for _, length := range []int{count, 5000, 100, 3} {
			var prefixes [][]float32
			for _, input := range inputs {
				prefixes = append(prefixes, input[:length])
			}
			got := reduce(t, comms, ccl.Sum, prefixes)
			if want == nil {
				want = got
			}
			if err := same(tier.String(), got, want[:length]); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestDeterministicRefusesRingAlone(t *testing.T) {
	_, err := ccl.InitAll(t.Context(), 2, ranks.Params("GOCCL_DETERMINISTIC=true", "GOCCL_ALGO=Ring")...)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "GOCCL_DETERMINISTIC", "GOCCL_ALGO")
}

func TestNarrowFloatsRoundOnce(t *testing.T) {
	comms := ranks.New(t, 5)
	for _, count := range []int{1, 100_000} {
		// Rounded at each step, the ones would be lost.
		wantAll(t, reduce(t, comms, ccl.Sum, spread(count, narrow[ccl.BFloat16](256, 1, 1, 1, 1)...)), narrow[ccl.BFloat16](260)[0])
		// 2049 and 2051 are ties.
		wantAll(t, reduce(t, comms, ccl.Sum, spread(count, narrow[ccl.Float16](2048, 1, 0, 0, 0)...)), narrow[ccl.Float16](2048)[0])
		wantAll(t, reduce(t, comms, ccl.Sum, spread(count, narrow[ccl.Float16](2048, 1, 1, 1, 0)...)), narrow[ccl.Float16](2052)[0])
	}
}

func TestAvgScalesBeforeItNarrows(t *testing.T) {
	for _, m := range methods() {
		comms := ranks.New(t, 4, m.settings...)
		half, eighth := narrow[ccl.Float16](65504)[0], narrow[ccl.Float8E4M3](448)[0]
		wantAll(t, reduce(t, comms, ccl.Avg, spread(5000, half, half, half, half)), half)
		wantAll(t, reduce(t, comms, ccl.Avg, spread(5000, eighth, eighth, eighth, eighth)), eighth)
	}
}

func TestRingAvgWeighsEveryRankAlike(t *testing.T) {
	comms := ranks.New(t, 4, "GOCCL_ALGO=Ring")
	for i, got := range widen(reduce(t, comms, ccl.Avg, spread(1000, narrow[ccl.Float16](0, 12, 24, 48)...))) {
		if got != 21 {
			t.Fatalf("element %d is %v, want 21", i, got)
		}
	}
}

func TestNaNWinsFromAnyRank(t *testing.T) {
	const n, count = 4, 1001
	inputs := spread[float32](count, 1, float32(math.Inf(1)), -3, float32(math.Inf(-1)))
	narrowed := make([][]ccl.BFloat16, n)
	for rank := range inputs {
		for i := rank; i < count; i += n {
			inputs[rank][i] = float32(math.NaN())
		}
		narrowed[rank] = narrow[ccl.BFloat16](inputs[rank]...)
	}
	for _, m := range methods() {
		comms := ranks.New(t, n, m.settings...)
		for _, op := range []ccl.Op{ccl.Min, ccl.Max} {
			got := append(reduce(t, comms, op, inputs), widen(reduce(t, comms, op, narrowed))...)
			if i := slices.IndexFunc(got, func(v float32) bool { return !math.IsNaN(float64(v)) }); i >= 0 {
				t.Errorf("%s, %v: element %d is %v", m.name, op, i, got[i])
			}
		}
	}
}

func TestIntegersWrap(t *testing.T) {
	for _, m := range methods() {
		comms := ranks.New(t, 3, m.settings...)
		for _, count := range []int{1, 10_000} {
			wantAll(t, reduce(t, comms, ccl.Sum, spread[int8](count, 100, 100, 1)), -55)
			wantAll(t, reduce(t, comms, ccl.Avg, spread[int8](count, 100, 100, 1)), -18)
			wantAll(t, reduce(t, comms, ccl.Prod, spread[uint16](count, 300, 300, 2)), 48928)
		}
	}
}
