package algo

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the plans for ranks that have mapped each other's buffers. Such a
// plan sends no messages, so all ranks must pass a barrier before it and after it.

// DirectPull returns the direct all-reduce that writes to no peer: each rank reduces its
// own chunk, and then reads the others'. All ranks must also pass a barrier after its first step.
func DirectPull(rank, size int) *plan.Plan {
	b := newBuilder(rank, size)
	b.Chunks = size
	b.reduce(b.contributions(plan.PeerInput, rank), b.out(rank))
	b.gatherUnits(plan.PeerOutput)
	return b.Plan
}

// Direct returns a collective's direct plan, or nil if it has none. Only the
// all-reduce writes to peers' buffers. The all-to-all is not safe in place.
func Direct(c tuning.Collective, rank, size, root int) *plan.Plan {
	b := newBuilder(rank, size)
	b.Chunks = size
	//nolint:exhaustive // a collective needs no direct plan
	switch c {
	case tuning.AllReduce:
		b.step(1, b.contributions(plan.PeerInput, rank), b.outAnd(rank, b.others(plan.PeerOutput, rank)))
	case tuning.ReduceScatter:
		b.reduce(b.contributions(plan.PeerInput, rank), b.out(rank))
	case tuning.AllGather:
		b.keepOwn()
		b.gatherUnits(plan.PeerInput)
	case tuning.AllToAll:
		b.keepOwn()
		for _, o := range b.others(plan.PeerInput, rank) {
			b.copy(o, b.out(int(o.Rank)))
		}
	case tuning.Broadcast:
		b.Chunks = 1
		if rank != root {
			b.copy(b.at(plan.PeerInput, root, 0), b.out(0))
		}
	default:
		return nil
	}
	return b.Plan
}
