package collective

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// reducesTo checks that a buffer full of each rank's value reduces to want, in
// all-reduce, reduce and reduce-scatter. It uses the given methods, or every one if none is given.
func reducesTo[T ccl.Element](t *testing.T, op ccl.Op, values []T, want T, only ...method) {
	t.Helper()
	n, all := len(values), only
	if all == nil {
		all = slices.Concat(methods(tuning.AllReduce), methods(tuning.Reduce), methods(tuning.ReduceScatter))
		slices.Sort(all)
	}
	for _, m := range slices.Compact(all) {
		t.Run(string(m), func(t *testing.T) {
			m.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				for _, block := range []int{1, 20_000} {
					src := slices.Repeat(values[c.Rank():c.Rank()+1], n*block)
					everywhere, scattered, atRoot := make([]T, n*block), make([]T, block), make([]T, n*block)
					if c.Rank() != 1 {
						atRoot = nil
					}
					if err := errors.Join(
						ccl.AllReduce(ctx, c, everywhere, src, op), allAre(everywhere, want),
						ccl.ReduceScatter(ctx, c, scattered, src, op), allAre(scattered, want),
						ccl.Reduce(ctx, c, atRoot, src, op, 1), allAre(atRoot, want),
					); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

func TestBitsAgreeAndRepeat(t *testing.T) {
	for _, n := range lastIfShort(6, 5) {
		inputs := anyBits[ccl.Float16](n, 9001)
		for _, m := range methods(tuning.AllReduce) {
			for _, op := range []ccl.Op{ccl.Sum, ccl.Avg, ccl.Min} {
				check(t, oracle.Same(string(m), reduce(t, m.job(n), op, inputs), reduce(t, m.job(n), op, inputs)))
			}
		}
	}
}

// Min and Max may return either zero, but every rank must get the same one.
func TestSignOfZeroAgrees(t *testing.T) {
	inputs := anyBits[float32](6, 1001)
	for _, input := range inputs {
		for i, v := range input {
			input[i] = float32(math.Copysign(0, float64(v)))
		}
	}
	for _, m := range methods(tuning.AllReduce) {
		reduce(t, m.job(len(inputs)), ccl.Min, inputs)
		reduce(t, m.job(len(inputs)), ccl.Max, inputs)
	}
}

func TestDeterministicIgnoresSizePlacementAndTier(t *testing.T) {
	for _, tier := range lastIfShort(slices.DeleteFunc(tuning.Tiers(), func(t tuning.Tier) bool { return !kernels.Supported(t) })...) {
		for _, hosts := range []string{"aaaaa", "abcab"} {
			ranks.Job(hosts, "GOCCL_DETERMINISTIC=true", "GOCCL_CPU_TIER="+tier.String()).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				for _, f := range slices.DeleteFunc(oracle.Forms(), func(f oracle.Form) bool { return !f.Reduces() }) {
					for _, count := range []int{3, 100, 5000, 70_003} {
						typ := []dtype.Type{dtype.F32, dtype.BF16}[count/100%2]
						if err := (oracle.Call{Form: f, Type: typ, Op: ccl.Sum, Count: count, Root: 3, Ordered: true}).Run(ctx, c); err != nil {
							return err
						}
					}
				}
				return nil
			})
		}
	}
}

func TestDeterministicRefusesOtherOrders(t *testing.T) {
	for _, a := range []tuning.Algorithm{tuning.Ring, tuning.Tree, tuning.HalvingDoubling, tuning.Hierarchy, tuning.Binomial} {
		_, err := ccl.InitAll(t.Context(), 2, ranks.Params("GOCCL_DETERMINISTIC=true", "GOCCL_ALGO="+a.String())...)
		ranks.Want(t, err, errcode.InvalidArgument, nil, "GOCCL_DETERMINISTIC", "GOCCL_ALGO")
	}
}

func TestNarrowFloatsRoundOnce(t *testing.T) {
	bf16, half := oracle.Narrow[ccl.BFloat16], oracle.Narrow[ccl.Float16]
	// Rounded at each step, the ones would be lost.
	reducesTo(t, ccl.Sum, bf16(256, 1, 1, 1, 1), bf16(260)[0], "")
	// 2049 and 2051 are ties.
	reducesTo(t, ccl.Sum, half(2048, 1, 0, 0, 0), half(2048)[0], "")
	reducesTo(t, ccl.Sum, half(2048, 1, 1, 1, 0), half(2052)[0], "")
}

func TestAvgScalesBeforeItNarrows(t *testing.T) {
	half, e4m3 := oracle.Narrow[ccl.Float16](65504), oracle.Narrow[ccl.Float8E4M3](448)
	reducesTo(t, ccl.Avg, slices.Repeat(half, 5), half[0])
	reducesTo(t, ccl.Avg, slices.Repeat(e4m3, 7), e4m3[0])
}

// The mean of any of these values is a whole number, so it is exact in any order.
func TestAvgWeighsEveryRankAlike(t *testing.T) {
	half := oracle.Narrow[ccl.Float16]
	reducesTo(t, ccl.Avg, half(0, 60, 180, 420, 900), half(312)[0])
}

func TestNaNWinsFromAnyRank(t *testing.T) {
	nan := float32(math.NaN())
	for _, rank := range lastIfShort(0, 1, 2) {
		values := []float32{float32(math.Inf(1)), -3, float32(math.Inf(-1))}
		values[rank] = nan
		narrowed := oracle.Narrow[ccl.BFloat16](values...)
		for _, op := range []ccl.Op{ccl.Min, ccl.Max} {
			reducesTo(t, op, values, nan)
			reducesTo(t, op, narrowed, narrowed[rank])
		}
	}
}

func TestIntegersWrap(t *testing.T) {
	reducesTo(t, ccl.Sum, []int8{100, 100, 1}, -55)
	reducesTo(t, ccl.Prod, []uint16{300, 300, 2}, 48928)
}

func TestIntegerMeanIsExact(t *testing.T) {
	reducesTo(t, ccl.Avg, []int8{100, 100}, 100, "")
	reducesTo(t, ccl.Avg, []int8{-128, -128, -127}, -127)
	reducesTo(t, ccl.Avg, []int64{math.MinInt64, math.MinInt64, math.MinInt64 + 1, math.MinInt64}, math.MinInt64+1)
	for _, m := range []method{"", "Ring"} {
		reducesTo(t, ccl.Avg, []uint8{255, 255, 254}, 254, m)
		reducesTo(t, ccl.Avg, []int16{32767, 32767, -4}, 21843, m)
		reducesTo(t, ccl.Avg, []uint16{65535, 65535, 65535}, 65535, m)
		reducesTo(t, ccl.Avg, []int32{math.MinInt32, math.MinInt32, 3}, -1431655764, m)
		reducesTo(t, ccl.Avg, []uint32{math.MaxUint32, math.MaxUint32, 1}, 2863311530, m)
		reducesTo(t, ccl.Avg, []int64{math.MaxInt64, math.MaxInt64, -5}, 6148914691236517203, m)
		reducesTo(t, ccl.Avg, []uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64 - 1}, math.MaxUint64-1, m)
	}
}

// Whichever two ranks an algorithm starts with, one of the orders makes their partial result overflow.
func TestPartialResultsDoNotOverflow(t *testing.T) {
	half, e4m3, e5m2 := oracle.Narrow[ccl.Float16], oracle.Narrow[ccl.Float8E4M3], oracle.Narrow[ccl.Float8E5M2]
	reducesTo(t, ccl.Sum, half(40000, 40000, -40000, -40000), half(0)[0])
	reducesTo(t, ccl.Sum, half(40000, -40000, 40000, -40000), half(0)[0], "Tree", "HalvingDoubling")
	reducesTo(t, ccl.Prod, half(512, 512, 0.25, 0.5), half(32768)[0], "Hierarchy", "Ring")
	reducesTo(t, ccl.Sum, e4m3(448, 448, -448, -448, 3), e4m3(3)[0], "Hierarchy", "Ring", "Binomial")
	reducesTo(t, ccl.Sum, e5m2(57344, 57344, -57344, -57344, 3), e5m2(3)[0], "Hierarchy", "Bruck")
	// Rounded at each hop, the ones would be lost.
	reducesTo(t, ccl.Sum, e4m3(16, 1, 1, 1, 1), e4m3(20)[0], "Hierarchy", "Ring")
}

func TestPartialSumsDoNotOverflowBetweenHosts(t *testing.T) {
	// Compression is lossy, so it gets a value whose sums the wire type holds exactly.
	for setting, x := range map[string]float32{"GOCCL_RECOVERY_ENABLE=false": 40000, "GOCCL_RECOVERY_ENABLE=true": 40000, "GOCCL_COMPRESS_16BIT=float8e4m3": 40960} {
		inputs := oracle.Narrow[ccl.Float16](x, x, -x, -x)
		ranks.Job("aabb", setting).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			for _, count := range []int{1, 5000, 2<<20 + 77} {
				buf := slices.Repeat(inputs[c.Rank():][:1], count)
				if err := errors.Join(ccl.AllReduce(ctx, c, buf, buf, ccl.Sum), allAre(buf, 0)); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func TestScaledProductsDoNotOverflow(t *testing.T) {
	half := oracle.Narrow[ccl.Float16]
	ranks.Job("aa").Run(t, func(ctx context.Context, c *ccl.Comm) error {
		buf := half(40000, -32000)[c.Rank():][:1]
		return errors.Join(ccl.AllReduceScaled(ctx, c, buf, buf, half(4)[0]), allAre(buf, half(32000)[0]))
	})
}

// In the long call, the scaled rank starts by sending its factor.
func TestScaledAndPlainFloat16Mismatch(t *testing.T) {
	for algorithm, count := range map[string]int{"Hierarchy": 2, "TwoShot": 100_000} {
		errs := ranks.Each(ranks.On(t, "aabb", "GOCCL_ALGO="+algorithm), func(c *ccl.Comm) error {
			buf := slices.Repeat(oracle.Narrow[ccl.Float16](2), count)
			if c.Rank() == 1 {
				return ccl.AllReduceScaled(t.Context(), c, buf, buf, buf[1])
			}
			return ccl.AllReduce(t.Context(), c, buf, buf, ccl.Sum)
		})
		for _, err := range errs {
			ranks.Want(t, err, errcode.Mismatch, []int{1}, "scaling")
		}
	}
}

// These calls are so large that they are widened in several parts.
func TestWidenedCallsInParts(t *testing.T) {
	method("Ring").job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		for _, f := range slices.DeleteFunc(oracle.Forms(), func(f oracle.Form) bool { return !f.Reduces() || f.ByFunc }) {
			call := oracle.Call{Form: f, Type: dtype.I8, Op: ccl.Avg, Count: 1<<20 + 1001, Root: 1}
			if f.Scaled || f.Scans() {
				call.Type, call.Op, call.Count = dtype.F8E5M2, ccl.Sum, 2<<20+1001
			}
			if err := call.Run(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
}
