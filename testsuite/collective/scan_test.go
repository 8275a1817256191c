package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestScanRefusesAvg(t *testing.T) {
	data := []float32{1}
	err := ccl.Scan(t.Context(), ranks.New(t, 1)[0], data, data, ccl.Avg)
	ranks.WantCode(t, err, errcode.InvalidArgument, "avg is not an op for a scan")
}

// Each rank has its own bit, so a result shows whose shares it holds.
func TestScansGoOnWithoutADeadRank(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, dead := range []int{0, 2} {
			job := on.job(4, "GOCCL_RECOVERY_ENABLE=true", smallPool)
			job.Faults = []ccltest.Fault{ccltest.Kill(dead, 2+dead/2)}
			job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
				for call := range 4 {
					data, scan, last := slices.Repeat([]int32{1 << c.Rank()}, 30_000), ccl.Scan[int32], c.Rank()
					if call%2 == 1 {
						scan, last = ccl.ExclusiveScan[int32], c.Rank()-1
					}
					if err := scan(ctx, c, data, data, ccl.Sum); err != nil {
						return err
					}
					var want int32
					for _, rank := range c.Live() {
						if rank <= last {
							want += 1 << rank
						}
					}
					if err := allAre(data, want); err != nil {
						return fmt.Errorf("call %d: %w", call, err)
					}
				}
				if slices.Contains(c.Live(), dead) {
					return errors.New("the dead rank counts as live")
				}
				counts := make([]int, c.Size())
				ranks.Want(t, ccl.GatherV[int32](ctx, c, nil, nil, counts, 1), errcode.RankFailed, []int{dead}, "Shrink")
				ranks.Want(t, ccl.ScatterV[int32](ctx, c, nil, nil, counts, 1), errcode.RankFailed, []int{dead}, "Shrink")
				return nil
			})
		}
	})
}

// A scan's first rank needs nothing from the others, so its exit is no failure while they have yet to enter.
func TestFirstRankOfAScanMayLeaveFirst(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3, "GOCCL_ALGO=Ring")
		scan := func(c *ccl.Comm) error {
			data := []int32{1}
			return errors.Join(ccl.Scan(t.Context(), c, data, data, ccl.Sum), allAre(data, int32(c.Rank()+1)))
		}
		ranks.Must(t, comms, scan)
		check(t, scan(comms[0]), comms[0].Close())
		last := stallIn(t, func() error { return scan(comms[2]) })
		check(t, scan(comms[1]), <-last)
	})
}

// The blocks range from nothing to far more than a link holds, and only the root knows their lengths.
func TestScatterVAndGatherVOfVeryUnevenBlocks(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		const root = 1
		lengths := []int{large, 5, 0, 20_000}
		ranks.Must(t, on.comms(t, len(lengths)), func(c *ccl.Comm) error {
			var all, back []int32
			var counts []int
			if c.Rank() == root {
				counts = lengths
				for rank, count := range counts {
					all = append(all, message(rank, count)...)
				}
				back = make([]int32, len(all))
			}
			mine := make([]int32, lengths[c.Rank()])
			work := c.Start(t.Context(), func(g *ccl.Comm) error {
				return errors.Join(ccl.ScatterV(t.Context(), g, mine, all, counts, root), ccl.GatherV(t.Context(), g, back, mine, counts, root))
			})
			return errors.Join(work.Wait(), oracle.Same("block", mine, message(c.Rank(), len(mine))), oracle.Same("all", back, all))
		})
	})
}

func TestCountThatDiffersFromTheRootsIsAMismatch(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, lengths := range [][2]int{{3, 4}, {0, 1}, {1, 0}, {large, 2}, {2, large}, {large, large - 1}} {
			for name, call := range map[string]func(c *ccl.Comm, all, mine []int32, counts []int) error{
				"gather": func(c *ccl.Comm, all, mine []int32, counts []int) error {
					return ccl.GatherV(t.Context(), c, all, mine, counts, 0)
				},
				"scatter": func(c *ccl.Comm, all, mine []int32, counts []int) error {
					return ccl.ScatterV(t.Context(), c, mine, all, counts, 0)
				},
			} {
				counts, own := []int{7, 7, lengths[0]}, []int{7, 7, lengths[1]}
				recovery := fmt.Sprint("GOCCL_RECOVERY_ENABLE=", lengths[0]%2 == 1)
				errs := ranks.Each(on.comms(t, 3, smallPool, recovery), func(c *ccl.Comm) error {
					if err := call(c, make([]int32, 14+lengths[0]), make([]int32, own[c.Rank()]), counts); err != nil {
						return err
					}
					return c.Barrier(t.Context())
				})
				for _, err := range errs {
					ranks.Want(t, err, errcode.Mismatch, []int{0, 2}, name, fmt.Sprint(lengths[0], " × int32"), fmt.Sprint(lengths[1], " × int32"))
				}
			}
		}
	})
}

func TestGatherVIsNotAGather(t *testing.T) {
	errs := ranks.Each(ranks.New(t, 2), func(c *ccl.Comm) error {
		if c.Rank() == 0 {
			return ccl.Gather(t.Context(), c, make([]int32, 2), make([]int32, 1), 0)
		}
		return ccl.GatherV(t.Context(), c, nil, make([]int32, 1), nil, 0)
	})
	ranks.WantCode(t, errs[0], errcode.Mismatch, "uneven blocks of int32")
}
