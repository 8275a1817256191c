package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// In a ring a step holds one message while it sends another, which is why a
// queue needs room for two.

// ring returns the builder for all ranks in the order of their layout, with a chunk for each.
func (b *builder) ring(r Request) *builder {
	b.Chunks = b.size()
	ring := b.among(layoutOf(r).ranks())
	ring.byRank = true
	return ring
}

func ringAllReduce(b *builder, r Request) { b.ring(r).ringAllReduce(plan.Peer) }

func (b *builder) ringAllReduce(via plan.Place) {
	b.reduceRound(via, b.out(b.self), b.at(via, b.index(1), b.self))
	b.copyRound(via)
}

func ringReduceScatter(b *builder, r Request) {
	b = b.ring(r)
	b.reduceRound(plan.Peer, b.out(b.self))
}

func ringAllGather(b *builder, r Request) {
	b = b.ring(r)
	b.move(b.in(b.self), b.out(b.self), b.at(plan.Peer, b.index(1), b.self))
	b.copyRound(plan.Peer)
}

// reduceRound starts unit i one place after member i, which gets it last and
// writes it to dsts.
func (b *builder) reduceRound(via plan.Place, dsts ...plan.Operand) {
	prev, next := b.index(-1), b.index(1)
	b.move(b.in(prev), b.at(via, next, prev))
	behind := 0 // the weight of the members that a unit has passed
	for hop := 1; hop < b.size(); hop++ {
		unit := b.index(-hop - 1)
		behind += b.weight(b.index(-hop))
		to := dsts
		if unit != b.self {
			to = list(b.at(via, next, unit))
		}
		b.step(1, list(weighing(b.at(via, prev, unit), behind), b.in(unit)), to)
	}
}

// copyRound keeps and passes on the units that the other members have sent round.
func (b *builder) copyRound(via plan.Place) {
	prev, next := b.index(-1), b.index(1)
	for hop := 1; hop < b.size(); hop++ {
		unit := b.index(-hop)
		if unit == next {
			b.move(b.at(via, prev, unit), b.out(unit))
		} else {
			b.move(b.at(via, prev, unit), b.out(unit), b.at(via, next, unit))
		}
	}
}

// chainBroadcast is a pipeline: a rank passes a segment on while the next is on its way.
func chainBroadcast(b *builder, r Request) {
	b = b.among(layoutOf(r).from(r, 0).ranks())
	prev, next := b.at(plan.Peer, b.index(-1), 0), b.at(plan.Peer, b.index(1), 0)
	switch b.self {
	case 0:
		b.move(b.in(0), next)
	case b.size() - 1:
		b.move(prev, b.out(0))
	default:
		b.move(prev, b.out(0), next)
	}
}

// chainReduce is the pipeline that ends at the root.
func chainReduce(b *builder, r Request) {
	b = b.among(layoutOf(r).from(r, 1).ranks())
	srcs, dst := list(b.in(0)), b.at(plan.Peer, b.index(1), 0)
	if b.self > 0 {
		srcs = list(weighing(b.at(plan.Peer, b.index(-1), 0), b.self), b.in(0))
	}
	if r.Rank == r.Root {
		dst = b.out(0)
	}
	b.step(1, srcs, list(dst))
}
