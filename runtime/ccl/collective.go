package ccl

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// AllReduce combines all ranks' src element by element, and leaves the same bits in every
// rank's dst. The two have equal lengths, and may be the same slice. The package's doc says
// how results are rounded.
func AllReduce[T Reducible](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	args := call.Args{Collective: tuning.AllReduce, Op: op}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// Reduce is AllReduce with a result on root only. Other ranks' dst is ignored and may be nil.
func Reduce[T Reducible](ctx context.Context, c *Comm, dst, src []T, op Op, root int) error {
	args := call.Args{Collective: tuning.Reduce, Op: op, Root: root}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// ReduceScatter combines all ranks' src, which has a block of len(dst) elements
// for each rank, and leaves block i in the dst of rank i. dst may be the rank's
// own block of src.
func ReduceScatter[T Reducible](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	args := call.Args{Collective: tuning.ReduceScatter, Op: op}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// AllGather leaves all ranks' src in every rank's dst, in rank order. src may be
// the rank's own block of dst.
func AllGather[T any](ctx context.Context, c *Comm, dst, src []T) error {
	args := call.Args{Collective: tuning.AllGather}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// AllToAll sends one block to each rank: block j of rank i's src becomes block i of rank j's
// dst. All blocks have the same length. dst may be src.
func AllToAll[T any](ctx context.Context, c *Comm, dst, src []T) error {
	args := call.Args{Collective: tuning.AllToAll}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// Gather is AllGather with a result on root only. Other ranks' dst is ignored and may be nil.
func Gather[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	args := call.Args{Collective: tuning.Gather, Root: root}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// Scatter leaves block i of root's src in the dst of rank i. Root's dst may be
// its own block of src. Other ranks' src is ignored and may be nil.
func Scatter[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	args := call.Args{Collective: tuning.Scatter, Root: root}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// Broadcast copies root's buf to every other rank's.
func Broadcast[T any](ctx context.Context, c *Comm, buf []T, root int) error {
	args := call.Args{Collective: tuning.Broadcast, Root: root}
	return c.do(ctx, withBuffers(&args, buf, buf))
}

// BroadcastFrom copies root's src to every rank's dst, root's too. The two have equal lengths,
// and are one buffer or do not overlap. Other ranks' src is ignored, and they may call Broadcast.
func BroadcastFrom[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	if c.Rank() != root {
		src = dst
	}
	args := call.Args{Collective: tuning.Broadcast, Root: root}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// Barrier returns once every rank has entered it. It also fails if the ranks made
// different calls in an earlier collective. A rank that only sent in that collective,
// such as the root of a broadcast, may not have noticed at the time.
func (c *Comm) Barrier(ctx context.Context) error {
	return c.do(ctx, &call.Args{Collective: tuning.Barrier})
}

// AllGatherV is AllGather with counts[i] elements from rank i. All ranks pass the same counts.
func AllGatherV[T any](ctx context.Context, c *Comm, dst, src []T, counts []int) error {
	args := call.Args{Collective: tuning.AllGather, VVariant: true, DstCounts: counts, SrcCounts: counts}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// ReduceScatterV is ReduceScatter with counts[i] elements for rank i. All ranks pass the same counts.
func ReduceScatterV[T Reducible](ctx context.Context, c *Comm, dst, src []T, counts []int, op Op) error {
	args := call.Args{Collective: tuning.ReduceScatter, Op: op, VVariant: true, DstCounts: counts, SrcCounts: counts}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// AllToAllV is AllToAll in which this rank sends srcCounts[i] elements to rank
// i, and receives dstCounts[i] from it. Blocks lie back to back. dst may be src
// only if the two lists are equal.
func AllToAllV[T any](ctx context.Context, c *Comm, dst, src []T, dstCounts, srcCounts []int) error {
	args := call.Args{Collective: tuning.AllToAll, VVariant: true, DstCounts: dstCounts, SrcCounts: srcCounts}
	return c.do(ctx, withBuffers(&args, dst, src))
}

// AllReduceScaled multiplies each rank's src by that rank's factor and sums the products, like
// NCCL's PreMulSum. Each product is rounded to T, except that those of float16 and the 8-bit floats
// stay in float32, so that only the final sum can overflow. src is not changed unless it is dst.
func AllReduceScaled[T Reducible](ctx context.Context, c *Comm, dst, src []T, factor T) error {
	args := call.Args{Collective: tuning.AllReduce}
	return c.do(ctx, withBuffers(withFactor(&args, factor), dst, src))
}

// ReduceScaled is [AllReduceScaled] with a result on root only.
func ReduceScaled[T Reducible](ctx context.Context, c *Comm, dst, src []T, factor T, root int) error {
	args := call.Args{Collective: tuning.Reduce, Root: root}
	return c.do(ctx, withBuffers(withFactor(&args, factor), dst, src))
}

// ReduceScatterScaled is [ReduceScatter] with Sum, in which each rank's src is first
// multiplied by that rank's factor, as in [AllReduceScaled].
func ReduceScatterScaled[T Reducible](ctx context.Context, c *Comm, dst, src []T, factor T) error {
	args := call.Args{Collective: tuning.ReduceScatter}
	return c.do(ctx, withBuffers(withFactor(&args, factor), dst, src))
}

// withFactor makes the call a sum of scaled inputs, and returns args.
func withFactor[T Reducible](args *call.Args, factor T) *call.Args {
	args.Op = Sum
	args.Scaled = true
	*(*T)(unsafe.Pointer(&args.Factor)) = factor
	return args
}
