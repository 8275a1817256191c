package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// This file has the rings and the chains. In a ring, a step holds one message while
// it sends another. That is why plan.MinDepth is 2.

// ring gives the plan one chunk for each rank, and returns a builder for all ranks in the order of their layout.
func (b *builder) ring(r Request) *builder {
	b.Chunks = b.size()
	ring := b.subgroup(layoutOf(r).ranks())
	ring.byRank = true
	return ring
}

func ringAllReduce(b *builder, r Request) { b.ring(r).ringAllReduce(plan.Peer) }

func (b *builder) ringAllReduce(via plan.Place) {
	b.ringReduce(via, b.out(b.self), b.at(via, b.index(1), b.self))
	b.ringCopy(via)
}

func ringReduceScatter(b *builder, r Request) {
	b = b.ring(r)
	b.ringReduce(plan.Peer, b.out(b.self))
}

func ringAllGather(b *builder, r Request) {
	b = b.ring(r)
	b.copy(b.in(b.self), b.out(b.self), b.peer(b.index(1), b.self))
	b.ringCopy(plan.Peer)
}

// ringReduce is a reduce-scatter. Unit i starts at the member after member i and goes
// round the ring, so that member i reduces it last and writes it to dsts.
func (b *builder) ringReduce(via plan.Place, dsts ...plan.Operand) {
	prev, next := b.index(-1), b.index(1)
	b.copy(b.in(prev), b.at(via, next, prev))
	behind := 0 // the weight of the partial result that arrives
	for hop := 1; hop < b.size(); hop++ {
		unit := b.index(-hop - 1)
		behind += b.weight(b.index(-hop))
		to := dsts
		if unit != b.self {
			to = list(b.at(via, next, unit))
		}
		b.step(1, list(withWeight(b.at(via, prev, unit), behind), b.in(unit)), to)
	}
}

// ringCopy completes an all-gather in which each member has sent its own unit to the next.
// It keeps each unit that arrives, and forwards it unless the next member owns it.
func (b *builder) ringCopy(via plan.Place) {
	prev, next := b.index(-1), b.index(1)
	for hop := 1; hop < b.size(); hop++ {
		unit := b.index(-hop)
		if unit == next {
			b.copy(b.at(via, prev, unit), b.out(unit))
		} else {
			b.copy(b.at(via, prev, unit), b.out(unit), b.at(via, next, unit))
		}
	}
}

// chainBroadcast is a pipeline: a rank passes a segment on while the next is on its way.
func chainBroadcast(b *builder, r Request) {
	b = b.subgroup(layoutOf(r).rotateToRoot(r, 0).ranks())
	prev, next := b.peer(b.index(-1), 0), b.peer(b.index(1), 0)
	switch b.self {
	case 0:
		b.copy(b.in(0), next)
	case b.size() - 1:
		b.copy(prev, b.out(0))
	default:
		b.copy(prev, b.out(0), next)
	}
}

// chainReduce is the pipeline that ends at the root.
func chainReduce(b *builder, r Request) {
	b = b.subgroup(layoutOf(r).rotateToRoot(r, 1).ranks())
	srcs := list(b.in(0))
	if b.self > 0 {
		srcs = list(withWeight(b.peer(b.index(-1), 0), b.self), b.in(0))
	}
	dst := b.peer(b.index(1), 0)
	if r.Rank == r.Root {
		dst = b.out(0)
	}
	b.reduce(srcs, dst)
}
