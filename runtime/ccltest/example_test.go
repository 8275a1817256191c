package ccltest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// t stands for the argument of the test that an example is the body of.
var t *testing.T

// An example that prints nothing is only compiled, so this runs them.
func TestExamples(test *testing.T) {
	t = test
	ExampleRun()
	ExampleKill()
}

func ExampleRun() {
	ccltest.Run(t, 4, func(ctx context.Context, c *ccl.Comm) error {
		count := []int32{1}
		if err := ccl.AllReduce(ctx, c, count, count, ccl.Sum); err != nil {
			return err
		}
		if count[0] != 4 {
			return fmt.Errorf("counted %d ranks", count[0])
		}
		return nil
	})
}

// With recovery on, three ranks go on when the fourth dies at its second collective.
func ExampleKill() {
	ccltest.Job{
		Size:    4,
		Options: []ccl.Option{ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true")},
		Faults:  []ccltest.Fault{ccltest.Kill(3, 2)},
	}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		for range 3 {
			if err := c.Barrier(ctx); err != nil {
				return err
			}
		}
		if live := c.Live(); len(live) != 3 {
			return fmt.Errorf("ranks %v are live", live)
		}
		return nil
	})
}
