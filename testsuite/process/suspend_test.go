//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// In each of these roles, rank 0 waits for rank 1, which waits to be released.
var suspendRoles = map[string]body{
	"late barrier": lateRank(func(ctx context.Context, c *ccl.Comm) error { return c.Barrier(ctx) }),
	"late send": lateRank(func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() == 1 {
			return ccl.Send(ctx, c, []int8{1}, 0)
		}
		return ccl.Recv(ctx, c, []int8{0}, 1)
	}),
	"late shrink": lateRank(func(ctx context.Context, c *ccl.Comm) error {
		smaller, err := c.Shrink(ctx)
		if err != nil {
			return err
		}
		return errors.Join(smaller.Barrier(ctx), smaller.Close())
	}),
}

func lateRank(f body) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		fmt.Println("running")
		if c.Rank() == 1 {
			procs.Hold()
		}
		return f(ctx, c)
	}
}

// limit is each timeout in these tests. The job is stopped for longer.
const limit = 3 * time.Second

func suspend(all ...*procs.Rank) {
	time.Sleep(200 * time.Millisecond) // for the waiting rank to begin its wait
	for _, r := range all {
		r.Signal(syscall.SIGSTOP)
	}
	time.Sleep(limit + 500*time.Millisecond)
	for _, r := range all {
		r.Signal(syscall.SIGCONT)
	}
	time.Sleep(200 * time.Millisecond) // for it to look at its timeouts
}

func TestSuspendedJobGoesOn(t *testing.T) {
	t.Parallel()
	settings := []string{fmt.Sprint("GOCCL_TIMEOUT=", limit), fmt.Sprint("GOCCL_RECOVERY_TIMEOUT=", limit)}
	var all []*procs.Rank
	for role := range suspendRoles {
		for _, layout := range []string{"aa", "ab"} {
			for _, r := range procs.Pretending(t, layout, settings...).Running(role) {
				r.Name = fmt.Sprintf("%s of %q on %s", r.Name, role, layout)
				all = append(all, r)
			}
		}
	}
	suspend(all...)
	procs.Succeed(all...)
}

func TestSuspendedInitGoesOn(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 2, fmt.Sprint("GOCCL_CONNECT_TIMEOUT=", limit))
	first := j.Start(0, "late barrier")
	awaitSockets(t, first, serverSockets)
	suspend(first)
	second := j.Start(1, "late barrier")
	first.Await("running")
	second.Await("running")
	procs.Succeed(first, second)
}
