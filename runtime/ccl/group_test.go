package ccl_test

import (
	"context"
	"errors"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

func allReduce(dst, src int) call {
	return func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllReduce(ctx, c, make([]int32, dst), make([]int32, src), ccl.Sum)
	}
}

func started(calls ...call) call {
	return func(ctx context.Context, c *ccl.Comm) error {
		return c.Start(ctx, func(g *ccl.Comm) (err error) {
			for _, call := range calls {
				err = errors.Join(err, call(ctx, g))
			}
			return err
		}).Wait()
	}
}

func TestOnlySeveralCallsAreAGroup(t *testing.T) {
	good, short, bad := allReduce(4, 4), allReduce(3, 3), allReduce(3, 4)
	wantBoth(t, [2]call{started(good), started(short)}, errcode.Mismatch, "all-reduce #1: rank 0 passed 4 × int32, rank 1 passed 3 × int32 [")
	wantBoth(t, [2]call{started(good), started(good, good)}, errcode.Mismatch, "rank 0 passed 4 × int32, rank 1 passed 8 × int32 in a group of 2 calls")
	wantBoth(t, [2]call{good, started(bad)}, errcode.InvalidArgument, "all-reduce on rank 1: dst has 3 elements")
	wantBoth(t, [2]call{good, started(good, bad)}, errcode.InvalidArgument, "all-reduce in a group on rank 1: dst has 3 elements")
}

func TestAStartedCallThatNeverGetsItsTurnIsNamed(t *testing.T) {
	gaveUp := make(chan struct{})
	impatient := func(ctx context.Context, c *ccl.Comm) error {
		defer close(gaveUp)
		first := c.Start(ctx, func(g *ccl.Comm) error { return g.Barrier(ctx) })
		ended, cancel := context.WithCancel(ctx)
		cancel()
		err := started(allReduce(4, 4))(ended, c)
		<-first.Done()
		return err
	}
	late := func(ctx context.Context, c *ccl.Comm) error {
		<-gaveUp
		return allReduce(4, 4)(ctx, c)
	}
	wantBoth(t, [2]call{impatient, late}, errcode.Aborted, "all-reduce, behind started calls")
}
