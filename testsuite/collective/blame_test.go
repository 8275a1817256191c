package collective

import (
	"context"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// shortTimeout is long enough for a rank that has begun a call to get as far as waiting in it.
const shortTimeout = 500 * time.Millisecond

// Rank 1 makes no call. Rank 0 waits for it in a gather. Rank 2 only sends in that
// gather, so it goes on and times out in the next call. It must blame rank 1, not rank 0.
func TestRankThatWaitsInAnEarlierCallIsNotBlamed(t *testing.T) {
	for name, giveUp := range map[string]func(context.Context, *ccl.Comm) error{
		"deadline": barrierWithin,
		"deadline behind a started call": func(ctx context.Context, c *ccl.Comm) error {
			c.Start(ctx, func(g *ccl.Comm) error { return g.Barrier(ctx) })
			return barrierWithin(ctx, c)
		},
		"job timeout": func(ctx context.Context, c *ccl.Comm) error {
			limits := c.Timeouts()
			limits.Job = shortTimeout
			if err := c.SetTimeouts(limits); err != nil {
				return err
			}
			return c.Barrier(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everywhere(t, func(t *testing.T, on layout) {
				comms := on.comms(t, 3, smallPool)
				root := stallIn(t, func() error { return gather(t.Context(), comms[0]) })
				check(t, gather(t.Context(), comms[2]))
				ranks.Want(t, giveUp(t.Context(), comms[2]), errcode.Timeout, []int{1}, "rank 1 ")
				comms[0].Abort()
				<-root
			})
		})
	}
}

func barrierWithin(ctx context.Context, c *ccl.Comm) error {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	return c.Barrier(ctx)
}

func gather(ctx context.Context, c *ccl.Comm) error {
	return ccl.Gather(ctx, c, make([]int8, 3), []int8{0}, 0)
}

// Over TCP, a sender can get further ahead than a status page remembers.
func TestRankThatWaitsFarBehindIsNotBlamed(t *testing.T) {
	comms := ranks.On(t, "abc", smallPool)
	root := stallIn(t, func() error { return gather(t.Context(), comms[0]) })
	for range 200 {
		check(t, gather(t.Context(), comms[2]))
	}
	ranks.Want(t, barrierWithin(t.Context(), comms[2]), errcode.Timeout, []int{1})
	comms[0].Abort()
	<-root
}

func TestRankThatWaitsIsNotBlamedWithRecoveryOn(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3, smallPool, "GOCCL_RECOVERY_ENABLE=true")
		waiting := stall(t, comms[0])
		comms[2].Start(t.Context(), func(g *ccl.Comm) error { return g.Barrier(t.Context()) })
		ranks.Want(t, barrierWithin(t.Context(), comms[2]), errcode.Timeout, []int{1})
		ranks.Want(t, <-waiting, errcode.Timeout, []int{1})
	})
}

// Rank 2 waits for rank 0, the coordinator, which in turn waits for rank 1.
func TestShrinkBlamesTheRankThatNeverCallsIt(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3, smallPool)
		shrink := func(ctx context.Context, c *ccl.Comm) error {
			_, err := c.Shrink(ctx)
			return err
		}
		waiting, stop := context.WithCancel(t.Context())
		first := stallIn(t, func() error { return shrink(waiting, comms[0]) })
		ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
		defer cancel()
		ranks.Want(t, shrink(ctx, comms[2]), errcode.Timeout, []int{1})
		stop()
		<-first
	})
}

func receiveFrom(ctx context.Context, c *ccl.Comm, rank int) error {
	return ccl.Recv(ctx, c, []int8{0}, rank)
}

// Rank 0 makes no call. Rank 1 waits for it, and rank 2, which gives up first, waits for rank 1.
func TestTimeoutNamesTheEndOfAChainOfWaits(t *testing.T) {
	for name, c := range map[string]struct {
		first, second func(ctx context.Context, world, part *ccl.Comm) error
	}{
		"a pipeline": {
			func(ctx context.Context, world, _ *ccl.Comm) error { return receiveFrom(ctx, world, 0) },
			func(ctx context.Context, world, _ *ccl.Comm) error { return receiveFrom(ctx, world, 1) },
		},
		"a collective behind a receive": {
			func(ctx context.Context, world, _ *ccl.Comm) error { return receiveFrom(ctx, world, 0) },
			func(ctx context.Context, world, _ *ccl.Comm) error { return world.Barrier(ctx) },
		},
		"a receive behind another communicator's collective": {
			func(ctx context.Context, _, part *ccl.Comm) error { return part.Barrier(ctx) },
			func(ctx context.Context, world, _ *ccl.Comm) error { return receiveFrom(ctx, world, 1) },
		},
	} {
		for _, limit := range []string{"deadline", "job"} {
			t.Run(name+"/"+limit, func(t *testing.T) {
				t.Parallel()
				everywhere(t, func(t *testing.T, on layout) {
					comms, parts := on.comms(t, 3, smallPool), make([]*ccl.Comm, 3)
					ranks.Must(t, comms, func(c *ccl.Comm) (err error) {
						parts[c.Rank()], err = c.Split(t.Context(), c.Rank()/2, 0)
						return err
					})
					waiting := waitIn(t, comms[1], func() error { return c.first(t.Context(), comms[1], parts[1]) })
					ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
					defer cancel()
					if limit == "job" {
						limits := comms[2].Timeouts()
						ctx, limits.Job = t.Context(), shortTimeout
						check(t, comms[2].SetTimeouts(limits))
					}
					ranks.Want(t, c.second(ctx, comms[2], parts[2]), errcode.Timeout, []int{0}, "rank 0 ", "holds up rank 1")
					parts[1].Abort()
					comms[1].Abort()
					<-waiting
					ranks.Must(t, parts, (*ccl.Comm).Close)
				})
			})
		}
	}
}

// Rank 1 has started a receive from rank 0 but does not wait for it, so rank 1 itself is the one that is late.
func TestRankWithAStartedReceiveIsLate(t *testing.T) {
	comms := ranks.New(t, 3, smallPool)
	comms[1].Start(t.Context(), func(g *ccl.Comm) error { return receiveFrom(t.Context(), g, 0) })
	ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
	defer cancel()
	ranks.Want(t, receiveFrom(ctx, comms[2], 1), errcode.Timeout, []int{1})
}

// Rank 1 has started a barrier that rank 2 never enters. Rank 2 is to blame for rank 1's
// lateness only if rank 1 is waiting for that barrier.
func TestBlameFollowsAStartedCollectiveOnlyIfItIsAwaited(t *testing.T) {
	for blamed, waits := range map[int]bool{1: false, 2: true} {
		comms, parts := ranks.New(t, 3, smallPool), make([]*ccl.Comm, 3)
		ranks.Must(t, comms, func(c *ccl.Comm) (err error) {
			parts[c.Rank()], err = c.Split(t.Context(), min(c.Rank(), 1), 0)
			return err
		})
		work := parts[1].Start(t.Context(), func(g *ccl.Comm) error { return g.Barrier(t.Context()) })
		if waits {
			go work.Wait() //nolint:errcheck // the barrier is aborted below
		}
		ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
		ranks.Want(t, receiveFrom(ctx, comms[0], 1), errcode.Timeout, []int{blamed})
		cancel()
		parts[1].Abort()
		ranks.Must(t, parts, (*ccl.Comm).Close)
	}
}

func TestErrorDescribesTheCallersOwnCall(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 4, smallPool)
		inBarrier := stallIn(t, func() error { return comms[0].Barrier(t.Context()) })
		ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
		defer cancel()
		ranks.Want(t, ccl.Send(ctx, comms[2], make([]int32, 8*large), 3), errcode.Timeout, []int{3}, "goccl: send to rank 3: rank 3 ")
		ranks.Want(t, <-inBarrier, errcode.Timeout, []int{3}, "goccl: barrier #1: ", "rank 2's send to rank 3: ")
		ranks.Want(t, receiveFrom(t.Context(), comms[3], 1), errcode.Timeout, []int{3}, "goccl: recv from rank 1: ", "rank 2's send to rank 3: ")
		ranks.Want(t, sum[int8](t.Context(), comms[0], 1), errcode.Timeout, []int{3}, "goccl: all-reduce #2: ")
	})
}
