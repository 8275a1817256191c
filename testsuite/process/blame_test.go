//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// This file has a rank that stops inside a call, while healthy ranks wait for it and for each other.

var blameRoles = map[string]body{
	"all-reduce": pausing(call(tuning.AllReduce, 1000).Run),
	// Rank 3 only sends in the first call, so it gets to the second while the root waits for what rank 2 relays.
	"gather, then barriers": pausing(func(ctx context.Context, c *ccl.Comm) error {
		if err := ccl.Gather(ctx, c, make([]int8, c.Size()), []int8{0}, 0); err != nil {
			return err
		}
		return errors.Join(c.Barrier(ctx), c.Barrier(ctx)) // where rank 2 relays nothing, it gets into the first
	}),
	// The later deadlines pass while rank 0 is looking for the culprit.
	"staggered deadlines": pausing(func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() != 2 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Second+time.Duration(c.Rank())*20*time.Millisecond)
			defer cancel()
		}
		buf := make([]int32, 1000)
		err := ccl.AllReduce(ctx, c, buf, buf, ccl.Sum)
		if deadline, ok := ctx.Deadline(); ok && time.Since(deadline) > 400*time.Millisecond && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%q does not wrap the context's error", fmt.Sprint(err))
		}
		return err
	}),
}

// isolating evicts any rank that delays its all-reduce, and prints the live ranks.
func isolating(ctx context.Context) error {
	c, err := ccl.Init(ctx, ccl.OnTimeout(func(ccl.TimeoutEvent) ccl.TimeoutAction { return ccl.ActionIsolate }))
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Println("running")
	procs.Hold()
	buf := make([]int32, 1000)
	if err := ccl.AllReduce(ctx, c, buf, buf, ccl.Sum); err != nil {
		return err
	}
	fmt.Println(c.Live())
	return nil
}

// stopInside has rank 2 stop in its first call, which the others then begin. The ranks listed get a short job timeout.
func stopInside(j *procs.Job, role string, shortTimeout ...int) (all []*procs.Rank) {
	for number := range j.Size {
		if slices.Contains(shortTimeout, number) {
			all = append(all, j.Start(number, role, "GOCCL_TIMEOUT=job=1s"))
		} else {
			all = append(all, j.Start(number, role))
		}
	}
	for _, r := range all {
		r.Await("running")
	}
	all[2].Release()
	time.Sleep(200 * time.Millisecond) // if it has not got into the call, it is to blame all the same
	all[2].Signal(syscall.SIGSTOP)
	release(all...)
	return all
}

func TestStoppedRankIsNamedRatherThanItsRelay(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := stopInside(on.job(t, 4, "GOCCL_ALGO=Ring"), "all-reduce", 0)
		procs.Fail(errcode.Timeout, []int{2}, "rank 2 ", all[0])
	})
}

func TestStoppedRankIsNamedRatherThanOneThatItKeepsBehind(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := stopInside(on.job(t, 4, "GOCCL_ALGO=gather:Binomial"), "gather, then barriers", 3)
		procs.Fail(errcode.Timeout, []int{2}, "rank 2 ", all[3])
	})
}

func TestEachDeadlineIsWrappedThoughAnotherRankFailsFirst(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := stopInside(on.job(t, 4, "GOCCL_ALGO=Ring"), "staggered deadlines")
		procs.Fail(errcode.Timeout, []int{2}, "rank 2 ", without(all, 2)...)
	})
}

func TestRankThatStopsInsideACallCanBeIsolated(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		live := without(stopInside(on.job(t, 4, "GOCCL_ALGO=Ring", "GOCCL_RECOVERY_ENABLE=true"), "isolating", 0), 2)
		for _, r := range live {
			r.Await("[0 1 3]")
		}
		procs.Succeed(live...)
	})
}
