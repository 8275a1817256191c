package collective

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// These tests interrupt calls at awkward moments. Each repeats, so as to try many timings.

func TestRecordingFromTwoGoroutinesLosesNoCall(t *testing.T) {
	const each = 500
	for range 30 {
		c := ranks.New(t, 1, smallPool)[0]
		src, dst := slices.Repeat([]int32{1}, 2*each), make([]int32, 2*each)
		err := c.Group(t.Context(), func(g *ccl.Comm) error {
			var recording sync.WaitGroup
			for half := range 2 {
				recording.Go(func() {
					for i := half * each; i < (half+1)*each; i++ {
						_ = ccl.AllReduce(t.Context(), g, dst[i:i+1], src[i:i+1], ccl.Sum)
					}
				})
			}
			recording.Wait()
			return nil
		})
		if err == nil {
			check(t, allAre(dst, 1))
		} else {
			ranks.Want(t, err, errcode.InvalidUsage, []int{0}, "two goroutines")
		}
	}
}

func TestCloseDoesNotCutAnAbortShort(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for range 40 / on.repeatDivisor() {
			comms := on.comms(t, 6, smallPool, "GOCCL_TIMEOUT=20s")
			time.AfterFunc(time.Millisecond, comms[0].Abort)
			// Rank 5 waits for rank 4, so only the control message about the abort can end its call.
			for _, err := range ranks.Each([]*ccl.Comm{comms[0], comms[5]}, func(c *ccl.Comm) error {
				defer func() { check(t, c.Close()) }()
				return ccl.Recv(t.Context(), c, []int8{0}, 4)
			}) {
				ranks.Want(t, err, errcode.Aborted, []int{0})
			}
		}
	})
}

func TestDeadlineBehindStartedCallsNamesTheLateRank(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, blocking := range []bool{false, true} {
			c := on.comms(t, 2, smallPool)[0]
			barrier := func(g *ccl.Comm) error { return g.Barrier(context.Background()) }
			first := c.Start(t.Context(), barrier)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			if blocking {
				ranks.Want(t, c.Barrier(ctx), errcode.Timeout, []int{1})
			} else {
				ranks.Want(t, c.Start(ctx, barrier).Wait(), errcode.Timeout, []int{1})
			}
			ranks.Want(t, first.Wait(), errcode.Timeout, []int{1})
			cancel()
		}
	})
}

func TestOtherTrafficDoesNotDelayTheJobTimeout(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 2, smallPool, "GOCCL_TIMEOUT=200ms")
		c, ctx := comms[0], t.Context()
		stuck := make(chan error)
		go func() { stuck <- ccl.Recv(ctx, c, []int8{0}, 1) }()
		eventually(t, "the job timeout is reached", func() bool {
			return errors.Join(ccl.Send(ctx, c, []int8{0}, 0), ccl.Recv(ctx, c, []int8{0}, 0)) != nil
		})
		ranks.Want(t, <-stuck, errcode.Timeout, []int{1}, "recv from rank 1")
	})
}

// A split that is aborted half-way neither leaves a child that waits for a rank
// which has none, nor keeps memory from a fixed pool.
func TestAbortedSplitsLeaveNothingBehind(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		ctx := t.Context()
		world := on.comms(t, 2, "GOCCL_BUFFSIZE=1M", "GOCCL_BUFFSIZE_MAX=1M", "GOCCL_TIMEOUT=20s")
		countSplits := func() (fitted int) {
			ranks.Must(t, world, func(c *ccl.Comm) error {
				for n := 0; ; n++ {
					child, err := c.Split(ctx, 0, 0)
					if errors.Is(err, errcode.OutOfMemory) {
						if c.Rank() == 0 {
							fitted = n
						}
						return nil
					}
					if err != nil {
						return err
					}
					defer func() { check(t, child.Close()) }()
				}
			})
			return fitted
		}
		before := countSplits()
		for round := 0; round < 200; round += on.repeatDivisor() {
			ranks.Must(t, world, func(c *ccl.Comm) error {
				parent, err := c.Split(ctx, 0, 0)
				if err != nil {
					return err
				}
				if c.Rank() == 0 {
					time.AfterFunc(time.Duration(round*on.repeatDivisor())*2*time.Microsecond, parent.Abort)
				}
				for err == nil {
					var child *ccl.Comm
					if child, err = parent.Split(ctx, 0, 0); err == nil {
						if err := errors.Join(child.Barrier(ctx), child.Close()); errors.Is(err, errcode.Timeout) {
							return err
						}
					}
				}
				return parent.Close()
			})
		}
		eventually(t, "the pool is whole again", func() bool { return countSplits() == before })
	})
}

func TestBuffersOfAClosedRankAreUnmapped(t *testing.T) {
	comms := ranks.New(t, 2, smallPool)
	buffers := [][]float32{alloc[float32](t, comms[0], directCount), alloc[float32](t, comms[1], directCount)}
	ranks.Must(t, comms, func(c *ccl.Comm) error {
		return ccl.AllReduce(t.Context(), c, buffers[c.Rank()], buffers[c.Rank()], ccl.Sum)
	})
	before := sharedMappings(t)
	check(t, comms[1].Close())
	// Rank 1 unmaps both pools and the buffer that it has imported, and rank 0 unmaps the buffer that it has imported.
	eventually(t, "rank 0 unmaps the buffer", func() bool { return sharedMappings(t) <= before-4 })
}

func TestALongErrorReachesThePeersBeforeClose(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for range 20 {
			comms := on.comms(t, 2, smallPool)
			cause := errors.New(strings.Repeat("<stack>", 20_000))
			ranks.Want(t, comms[0].Group(t.Context(), func(*ccl.Comm) error { return cause }), errcode.Aborted, []int{0})
			check(t, comms[0].Close())
			ranks.Want(t, comms[1].Barrier(t.Context()), errcode.Aborted, []int{0}, "<stack>")
		}
	})
}

func TestFinishedWorkReleasesItsBuffers(t *testing.T) {
	c := ranks.New(t, 1, smallPool)[0]
	buf := make([]int8, 1<<20)
	kept := weak.Make(&buf[0])
	check(t, c.Start(t.Context(), func(g *ccl.Comm) error { return ccl.AllReduce(t.Context(), g, buf, buf, ccl.Sum) }).Wait())
	eventually(t, "the buffer is collected", func() bool {
		runtime.GC()
		return kept.Value() == nil
	})
}
