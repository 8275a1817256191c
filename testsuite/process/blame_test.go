//go:build linux

package process

import (
	"context"
	"errors"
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
}

// stopInside has rank 2 stop in its first call, and checks whom one rank with a short job limit then blames.
func stopInside(j *procs.Job, role string, impatient int) {
	var all []*procs.Rank
	for number := range j.Size {
		if number == impatient {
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
	procs.Fail(errcode.Timeout, []int{2}, "rank 2 ", all[impatient])
}

func TestStoppedRankIsNamedRatherThanItsRelay(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, on layout) { stopInside(on.job(t, 4, "GOCCL_ALGO=Ring"), "all-reduce", 0) })
}

func TestStoppedRankIsNamedRatherThanOneThatItKeepsBehind(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, on layout) {
		stopInside(on.job(t, 4, "GOCCL_ALGO=gather:Binomial"), "gather, then barriers", 3)
	})
}
