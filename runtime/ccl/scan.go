package ccl

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// Scan leaves in the dst of rank i the reduction of the src of ranks 0 to i, element by element.
// The two have equal lengths, and may be the same slice. It takes every op but Avg.
// With recovery on, a dead rank's share is left out of all results.
func Scan[T Reducible](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	args := call.Args{Collective: tuning.Scan, Op: op}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// ExclusiveScan is [Scan] without the rank's own src: rank i gets the reduction of ranks 0 to i-1.
// With Sum, that turns each rank's count into its offset.
//
// The first live rank gets the op's identity: 0 for Sum, BitOr and BitXor, 1 for Prod, all bits set
// for BitAnd, and T's highest value for Min and its lowest for Max, which are infinities if T has any.
// For bools that is true for BitAnd and Min, and false for the others.
func ExclusiveScan[T Reducible](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	args := call.Args{Collective: tuning.ExclusiveScan, Op: op}
	return c.do(ctx, withBuffers(&args, dst, src))
}
