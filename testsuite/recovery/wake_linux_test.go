package recovery

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// sumThenShrink prints the result of an all-reduce that it makes once it is told to. It ends when released.
func sumThenShrink(ctx context.Context, c *ccl.Comm) error {
	sum := []int32{0}
	if err := ccl.AllReduce(ctx, c, sum, sum, ccl.Sum); err != nil {
		return err
	}
	fmt.Println("running")
	if _, err := fmt.Scan(&sum[0]); err != nil {
		return err
	}
	if err := ccl.AllReduce(ctx, c, sum, sum, ccl.Sum); err != nil {
		return err
	}
	fmt.Println(sum[0])
	smaller, err := c.Shrink(ctx)
	if err != nil {
		return err
	}
	fmt.Println("shrunk")
	procs.Hold()
	return errors.Join(smaller.Close(), c.Close())
}

// Rank 2 finds all the messages of the call waiting when it wakes, along with the report that the others have returned from it.
func TestEvictedRankGetsNoResultOfItsOwn(t *testing.T) {
	long(t)
	t.Parallel()
	var jobs [][]*procs.Rank
	for range 8 {
		all := procs.NewJob(t, 3, recovering, shortNodeTimeout).Running("sum, then shrink")
		all[2].Signal(syscall.SIGSTOP)
		for rank, r := range all {
			r.Tell(1 << rank)
		}
		jobs = append(jobs, all)
	}
	for _, all := range jobs {
		for _, r := range all[:2] {
			r.Await("3")
			r.Await("shrunk")
		}
		all[2].Signal(syscall.SIGCONT)
		procs.Fail(errcode.RankFailed, []int{2}, "", all[2])
		procs.Succeed(all[:2]...)
	}
}
