package collective

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// wantVerifyResult has each rank verify its data, and expects the same result on all.
func wantVerifyResult[T ccl.Element](t *testing.T, comms []*ccl.Comm, data [][]T, blamed []int, phrases ...string) {
	t.Helper()
	errs := ranks.Each(comms, func(c *ccl.Comm) error { return ccl.Verify(t.Context(), c, data[c.Rank()]) })
	if blamed == nil {
		check(t, errs...)
		return
	}
	for rank, err := range errs {
		ranks.Want(t, err, errcode.InconsistentData, blamed, phrases...)
		if err != nil && errs[0] != nil && err.Error() != errs[0].Error() {
			t.Errorf("rank %d got %q, but rank 0 %q", rank, err, errs[0])
		}
	}
	ranks.Must(t, comms, func(c *ccl.Comm) error { return verify(t.Context(), c) })
}

func TestVerifyBlamesRanksOutsideTheLargestSet(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		// Ranks with one letter hold the same data.
		for sets, blamed := range map[string][]int{
			"a":     nil,
			"aaaaa": nil,
			"ab":    {1},
			"baaa":  {0},
			"abba":  {1, 2},
			"baba":  {1, 3},
			"abcd":  {1, 2, 3},
			"abccb": {0, 2, 3},
			"aabbb": {0, 1},
		} {
			t.Run(sets, func(t *testing.T) {
				var data [][]int32
				for _, set := range sets {
					data = append(data, message(int(set), 1000))
				}
				wantVerifyResult(t, on.comms(t, len(sets), smallPool), data, blamed)
			})
		}
	})
}

func TestVerifySeesEveryBit(t *testing.T) {
	comms, same := ranks.New(t, 3, smallPool), []uint64{1, 2, 3}
	for bit := range 64 * len(same) {
		other := []uint64{1, 2, 3}
		other[bit/64] ^= 1 << (bit % 64)
		wantVerifyResult(t, comms, [][]uint64{same, other, same}, []int{1}, "the data on rank 1 differs from that on ranks 0,2")
	}
	long, other := message(0, large), message(0, large)
	other[large-1]++
	wantVerifyResult(t, comms, [][]int32{other, long, long}, []int{0})
}

func TestVerifyComparesLengths(t *testing.T) {
	comms := ranks.New(t, 3, smallPool)
	wantVerifyResult(t, comms, [][]ccl.BFloat16{nil, {}, nil}, nil)
	wantVerifyResult(t, comms, [][]ccl.BFloat16{{0}, {0}, {0, 0}}, []int{2}, "the length on rank 2 is 2, not 1")
	wantVerifyResult(t, comms, [][]uint8{nil, {0}, {0}}, []int{0}, "the length on rank 0 is 0, not 1")
}

func TestVerifyComparesBitsNotValues(t *testing.T) {
	comms, nan := ranks.New(t, 2, smallPool), math.NaN()
	wantVerifyResult(t, comms, [][]float64{{nan}, {nan}}, nil)
	wantVerifyResult(t, comms, [][]float64{{0}, {math.Copysign(0, -1)}}, []int{1})
}

func TestVerifyIsRefusedInAGroup(t *testing.T) {
	oneHost.job(2, smallPool).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		err := c.Group(ctx, func(g *ccl.Comm) error {
			ranks.Want(t, ccl.Verify(ctx, g, []int8{1}), errcode.InvalidUsage, nil, "Verify cannot be part of a group")
			return nil
		})
		return errors.Join(err, ccl.Verify(ctx, c, []int8{1}))
	})
}

func TestVerifyReportsTheCommunicatorsErrors(t *testing.T) {
	ranks.Want(t, ccl.Verify(t.Context(), nil, []int8{1}), errcode.InvalidArgument, nil, "nil")
	comms := ranks.New(t, 2, smallPool)
	comms[1].Abort()
	ranks.Want(t, ccl.Verify(t.Context(), comms[0], []int8{1}), errcode.Aborted, []int{1})
}
