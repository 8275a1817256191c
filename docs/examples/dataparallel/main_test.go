package main

import (
	"context"
	"math"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

func TestRanksReachTheLossOfOneProcess(t *testing.T) {
	var alone []float32
	ccltest.Run(t, 1, func(ctx context.Context, c *ccl.Comm) (err error) {
		alone, err = train(ctx, c)
		return err
	})
	if first, last := alone[0], alone[steps-1]; !(last < 0.01 && last < first/20) {
		t.Fatalf("the loss went from %v to %v", first, last)
	}
	// 7 ranks share the batch unevenly.
	for _, n := range []int{2, 7} {
		ccltest.Run(t, n, func(ctx context.Context, c *ccl.Comm) error {
			losses, err := train(ctx, c)
			for step, loss := range losses {
				if !(math.Abs(float64(loss/alone[step]-1)) < 1e-3) {
					t.Fatalf("step %d: the loss is %v on %d ranks, and %v on one", step, loss, n, alone[step])
				}
			}
			return err
		})
	}
}
