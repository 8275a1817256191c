package collective

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func done(w *ccl.Work) bool {
	select {
	case <-w.Done():
		return true
	default:
		return false
	}
}

func startSum(ctx context.Context, c *ccl.Comm, dst, src []int32) *ccl.Work {
	return c.Start(ctx, func(g *ccl.Comm) error { return ccl.AllReduce(ctx, g, dst, src, ccl.Sum) })
}

func TestWorkRunsWithoutBeingWaitedFor(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx := on.comms(t, 2), t.Context()
		first, second := slices.Repeat([]int32{1}, large), slices.Repeat([]int32{2}, large)
		work := startSum(ctx, comms[0], first, first)
		if done(work) {
			t.Error("the work is done before rank 1 has called")
		}
		check(t, ccl.AllReduce(ctx, comms[1], second, second, ccl.Sum), allAre(second, 3))
		<-work.Done()
		check(t, allAre(first, 3), work.Wait(), work.Wait())
		if !slices.Equal(work.Live(), []int{0, 1}) {
			t.Errorf("live ranks are %v", work.Live())
		}
	})
}

// Each call reads the result of the one before.
func TestCollectivesRunInIssueOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, count := range []int{1, 50_000} {
			on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				const calls = 9
				bufs := [][]int32{slices.Repeat([]int32{1}, count)}
				var works []*ccl.Work
				for i := range calls {
					bufs = append(bufs, make([]int32, count))
					if (i+c.Rank())%4 != 3 {
						works = append(works, startSum(ctx, c, bufs[i+1], bufs[i]))
					} else if err := ccl.AllReduce(ctx, c, bufs[i+1], bufs[i], ccl.Sum); err != nil {
						return err
					}
				}
				for _, w := range slices.Backward(works) {
					if err := w.Wait(); err != nil {
						return err
					}
				}
				return allAre(bufs[calls], 19683) // 3⁹
			})
		}
	})
}

func TestRecordedCallsOnlyRecord(t *testing.T) {
	ccltest.Run(t, 2, func(ctx context.Context, c *ccl.Comm) error {
		src, dst, counts := []int32{0}, make([]int32, 3), []int{1, 1}
		err := c.Group(ctx, func(g *ccl.Comm) error {
			if g.Rank() != c.Rank() || g.Size() != c.Size() {
				t.Errorf("g is rank %d of %d on rank %d", g.Rank(), g.Size(), c.Rank())
			}
			err := errors.Join(g.Barrier(ctx), ccl.AllGatherV(ctx, g, dst[:2], src, counts),
				g.Group(ctx, func(inner *ccl.Comm) error { return ccl.AllReduce(ctx, inner, dst[2:], src, ccl.Sum) }))
			src[0] = int32(c.Rank() + 1)
			return err
		})
		return errors.Join(err, oracle.Same("dst", dst, []int32{1, 2, 3}), c.Group(ctx, func(*ccl.Comm) error { return nil }))
	})
}

func TestRecordingRefusesWhatItCannotRecord(t *testing.T) {
	ctx := t.Context()
	for name, call := range map[string]func(g *ccl.Comm) error{
		"start on g": func(g *ccl.Comm) error { return g.Start(ctx, func(*ccl.Comm) error { return nil }).Wait() },
		"close on g": func(g *ccl.Comm) error { return g.Close() },
		"split on g": func(g *ccl.Comm) error {
			_, err := g.Split(ctx, 0, 0)
			return err
		},
		"mesh on g": func(g *ccl.Comm) error {
			_, err := ccl.NewMesh(ctx, g, ccl.Axis{Name: "data", Size: 1})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := ranks.New(t, 1)[0]
			_ = c.Group(ctx, func(g *ccl.Comm) error {
				ranks.Want(t, call(g), errcode.InvalidUsage, nil)
				return nil
			})
		})
	}
}

func TestRecorderIsUnusableAfterItsGroup(t *testing.T) {
	ccltest.Run(t, 2, func(ctx context.Context, c *ccl.Comm) error {
		var kept *ccl.Comm
		err := c.Group(ctx, func(g *ccl.Comm) error {
			kept = g
			return g.Barrier(ctx)
		})
		ranks.Want(t, kept.Barrier(ctx), errcode.InvalidUsage, nil)
		return errors.Join(err, verify(ctx, c), c.Group(ctx, func(*ccl.Comm) error {
			ranks.Want(t, sum[int8](ctx, kept, 1), errcode.InvalidUsage, nil)
			return nil
		}))
	})
}

func TestErrorFromRecordRunsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx, cause := on.comms(t, 2), t.Context(), errors.New("the batch is missing")
		buf := []int32{1}
		peer := startSum(ctx, comms[1], make([]int32, 1), []int32{2})
		err := comms[0].Group(ctx, func(g *ccl.Comm) error { return errors.Join(ccl.AllReduce(ctx, g, buf, buf, ccl.Sum), cause) })
		if !errors.Is(err, cause) {
			t.Errorf("%v does not wrap the cause", err)
		}
		ranks.Want(t, err, errcode.Aborted, []int{0})
		ranks.Want(t, peer.Wait(), errcode.Aborted, []int{0})
		check(t, allAre(buf, 1))
	})
}

func TestPanicInRecordLeavesTheCommunicatorClosable(t *testing.T) {
	c := ranks.New(t, 1)[0]
	defer func() {
		if p := recover(); p != "oops" {
			t.Errorf("recovered %v", p)
		}
		check(t, c.Close())
	}()
	_ = c.Group(t.Context(), func(*ccl.Comm) error { panic("oops") })
}

func TestCloseWaitsForWork(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			buf := slices.Repeat([]int32{1}, large)
			work := startSum(ctx, c, buf, buf)
			if err := c.Close(); err != nil || !done(work) {
				return errors.Join(err, errors.New("closed before the work was done"))
			}
			ranks.Want(t, startSum(ctx, c, buf, buf).Wait(), errcode.InvalidUsage, nil, "closed")
			return errors.Join(work.Wait(), allAre(buf, 3))
		})
	})
}

func TestInterruptionEndsAllWork(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, mode := range []string{"abort", "cancel"} {
			t.Run(mode, func(t *testing.T) {
				comms := on.comms(t, 3)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var works []*ccl.Work
				for rank, ctx := range []context.Context{ctx, t.Context()} {
					c := comms[rank]
					works = append(works, startSum(ctx, c, nil, nil), startSum(t.Context(), c, nil, nil),
						c.Start(t.Context(), func(g *ccl.Comm) error { return ccl.Recv(t.Context(), g, []int8{0}, 2) }))
				}
				if mode == "abort" {
					comms[0].Abort()
				} else {
					cancel()
				}
				for _, w := range works {
					ranks.Want(t, w.Wait(), errcode.Aborted, []int{0})
				}
			})
		}
	})
}

// The calls are more than one fused all-reduce can hold, and their type and op change along the way.
func TestManySmallAllReducesInAGroup(t *testing.T) {
	for _, settings := range [][]string{nil, {"GOCCL_BUFFSIZE=96K"}, {"GOCCL_DETERMINISTIC=true"}} {
		ranks.Job("aaaa", settings...).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			var trials []*oracle.Trial
			err := c.Group(ctx, func(g *ccl.Comm) error {
				for i := range 1500 {
					call := oracle.Call{Form: oracle.Form{Collective: tuning.AllReduce, Scaled: i%211 > 207}, Type: dtype.F32, Op: ccl.Sum, Count: i % 150, InPlace: i%3 == 0, Seed: i}
					if i > 1200 {
						call.Type, call.Ordered = dtype.BF16, true
					}
					if i > 1400 && !call.Scaled {
						call.Op = ccl.Avg
					}
					trial, err := call.Prepare(c)
					if err != nil {
						return err
					}
					trials = append(trials, trial)
					if err := trial.Issue(ctx, g); err != nil {
						return err
					}
				}
				return nil
			})
			for _, trial := range trials {
				if err := trial.Finish(err); err != nil {
					return err
				}
			}
			return err
		})
	}
}

// A chain is a sequence of all-reduces of 4 elements in one buffer. Each is given by the offsets of its dst and its src.
type chain [][2]int

func (ch chain) issue(ctx context.Context, c *ccl.Comm, buf []int32) (err error) {
	for _, at := range ch {
		err = errors.Join(err, ccl.AllReduce(ctx, c, buf[at[0]:][:4], buf[at[1]:][:4], ccl.Sum))
	}
	return err
}

func (ch chain) group(ctx context.Context, c *ccl.Comm, buf []int32) error {
	return c.Group(ctx, func(g *ccl.Comm) error { return ch.issue(ctx, g, buf) })
}

func TestGroupedCallsMayDependOnEachOther(t *testing.T) {
	for name, ch := range map[string]chain{
		"read after write":  {{4, 0}, {8, 4}, {12, 8}},
		"partly":            {{4, 0}, {12, 6}, {20, 15}},
		"write after read":  {{4, 0}, {0, 8}, {8, 12}},
		"write after write": {{0, 4}, {0, 8}, {2, 12}},
		"in place":          {{0, 0}, {0, 0}, {0, 0}},
		"not adjacent":      {{4, 0}, {12, 8}, {16, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			ccltest.Run(t, 3, func(ctx context.Context, c *ccl.Comm) error {
				got, want := message(c.Rank(), 24), message(c.Rank(), 24)
				return errors.Join(ch.issue(ctx, c, want), ch.group(ctx, c, got), oracle.Same("buf", got, want))
			})
		})
	}
}

// A call that reads an earlier one's result cannot be fused with it, and all ranks must fuse the same calls.
func TestDependenceOnOneRankIsAMismatch(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		grouped := func(ch chain) body {
			return func(ctx context.Context, c *ccl.Comm) error { return ch.group(ctx, c, make([]int32, 16)) }
		}
		wantMismatch(t, on.oneDiffers(t, grouped(chain{{4, 0}, {12, 8}}), grouped(chain{{4, 0}, {12, 4}})), "in a group of 2 calls")
	})
}

func TestBroadcastFromCopiesInIssueOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			src, dst := slices.Repeat([]int32{int32(c.Rank())}, large), make([]int32, large)
			err := c.Group(ctx, func(g *ccl.Comm) error {
				return errors.Join(ccl.Reduce(ctx, g, src, src, ccl.Sum, 1), ccl.BroadcastFrom(ctx, g, dst, src, 1), ccl.AllReduce(ctx, g, dst, dst, ccl.Sum))
			})
			return errors.Join(err, allAre(dst, 9), allAre(src, []int32{0, 3, 2}[c.Rank()]))
		})
		buf := make([]int32, 3)
		ranks.WantCode(t, ccl.BroadcastFrom(t.Context(), on.comms(t, 2)[0], buf[1:], buf[:2], 0), errcode.InvalidArgument, "overlaps")
	})
}
