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
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// This file has calls on memory from Alloc, which ranks read and write directly in each other's buffers.

var sharedRoles = map[string]body{
	"reuse after a failure": reuseAfterFailure,
	"rank 1 cannot attach": func(ctx context.Context, c *ccl.Comm) error {
		buf, err := ccl.Alloc[float32](c, 1<<18)
		if err == nil && c.Rank() == 1 {
			err = useUpDescriptors(0)
		}
		return errors.Join(err, c.Barrier(ctx), sum(ctx, c, buf, 0), sum(ctx, c, buf, 1))
	},
}

// reuseAfterFailure spends nearly all its time writing to its peers, until a call fails.
// The call's buffer starts and ends in the middle of pages that hold other data.
func reuseAfterFailure(ctx context.Context, c *ccl.Comm) error {
	const count, margin, before, after = 4 << 20, 100, 5, 7
	whole, err := ccl.Alloc[float32](c, margin+count+margin)
	if err != nil {
		return err
	}
	buf := whole[margin:][:count]
	whole[margin-1], whole[margin+count] = before, before
	for call := 0; err == nil; call++ {
		err = ccl.AllReduce(ctx, c, buf, buf, ccl.Min)
		if call == 2 {
			fmt.Println("running")
		}
	}
	smaller, err := c.Shrink(ctx)
	if err != nil {
		return err
	}
	if whole[margin-1] != before || whole[margin+count] != before {
		return errors.New("data beside the buffer was lost")
	}
	copy(buf, slices.Repeat([]float32{after}, count))
	fmt.Println("reused")
	procs.Hold()
	if i := slices.IndexFunc(buf, func(x float32) bool { return x != after }); i >= 0 {
		return fmt.Errorf("element %d became %v after the call had returned", i, buf[i])
	}
	return sum(ctx, smaller, buf, 0)
}

func TestResumedRankWritesNobodysBuffer(t *testing.T) {
	for round := range 3 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			all := procs.NewJob(t, 2, "GOCCL_TIMEOUT=node=1500ms").Running("reuse after a failure")
			time.Sleep(time.Duration(round+1) * 7 * time.Millisecond)
			all[1].Signal(syscall.SIGSTOP)
			all[0].Await("reused")
			all[1].Signal(syscall.SIGCONT)
			procs.Fail(errcode.RankFailed, []int{1}, "evicted", all[1])
			procs.Succeed(all[0])
		})
	}
}

func TestCallCopiesIfOneRankCannotAttach(t *testing.T) {
	procs.Succeed(procs.NewJob(t, 3).StartAll("rank 1 cannot attach")...)
}
