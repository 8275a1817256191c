package ccl

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// GatherV is [Gather] with counts[i] elements from rank i. The blocks lie back to back in dst.
// The counts must add up to its length. All ranks make the call, but
// only root needs dst and counts: other ranks' are ignored and may be nil.
// If the length of a rank's src is not its count, root gets a Mismatch error and the communicator fails.
func GatherV[T any](ctx context.Context, c *Comm, dst, src []T, counts []int, root int) error {
	args := call.Args{Collective: tuning.Gather, Root: root}
	return c.do(ctx, withBuffers(withRootCounts(&args, c, counts), dst, src))
}

// ScatterV is [Scatter] with counts[i] elements for rank i. The blocks lie back to back in src.
// The counts must add up to its length. All ranks make the call, but
// only root needs src and counts: other ranks' are ignored and may be nil.
// If the length of a rank's dst is not its count, that rank gets a Mismatch error and the communicator fails.
func ScatterV[T any](ctx context.Context, c *Comm, dst, src []T, counts []int, root int) error {
	args := call.Args{Collective: tuning.Scatter, Root: root}
	return c.do(ctx, withBuffers(withRootCounts(&args, c, counts), dst, src))
}

// withRootCounts makes the call a v-variant whose counts only the root has, and returns args.
func withRootCounts(args *call.Args, c *Comm, counts []int) *call.Args {
	args.VVariant = true
	if c.Rank() == args.Root {
		args.DstCounts, args.SrcCounts = counts, counts
	}
	return args
}
