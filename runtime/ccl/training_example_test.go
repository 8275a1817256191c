package ccl_test

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/runtime/ccl"
)

// Data-parallel training: each rank has one sample of y = 3x, and all apply the mean gradient.
func Example_trainingStep() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		x := float32(c.Rank() + 1)
		weights := []float32{float32(c.Rank())}
		if err := ccl.Broadcast(ctx, c, weights, 0); err != nil {
			return err
		}
		for range 20 {
			grads := []float32{(weights[0]*x - 3*x) * x}
			if err := ccl.AllReduce(ctx, c, grads, grads, ccl.Avg); err != nil {
				return err
			}
			weights[0] -= 0.2 * grads[0]
		}
		fmt.Printf("y = %.2f x\n", weights[0])
		return ccl.Verify(ctx, c, weights)
	})
	// Output:
	// y = 3.00 x
	// y = 3.00 x
}
