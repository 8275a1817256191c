package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// In a ring a step holds one message while it sends another, which is why a
// queue needs room for two.

func ringAllReduce(b *builder, _ Request) {
	b.Chunks = b.size()
	b.ringAllReduce(plan.Peer)
}

func (b *builder) ringAllReduce(via plan.Place) {
	b.reduceRound(via, b.out(b.self), b.at(via, b.index(1), b.self))
	b.copyRound(via)
}

func ringReduceScatter(b *builder, _ Request) {
	b.Chunks = b.size()
	b.reduceRound(plan.Peer, b.out(b.self))
}

func ringAllGather(b *builder, _ Request) {
	b.Chunks = b.size()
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
	prev, next := b.at(plan.Peer, b.index(-1), 0), b.at(plan.Peer, b.index(1), 0)
	switch r.Root {
	case b.self:
		b.move(b.in(0), next)
	case b.index(1):
		b.move(prev, b.out(0))
	default:
		b.move(prev, b.out(0), next)
	}
}

// chainReduce is the pipeline that starts after the root and ends at it.
func chainReduce(b *builder, r Request) {
	behind := b.index(-r.Root - 1)
	srcs, dst := list(b.in(0)), b.at(plan.Peer, b.index(1), 0)
	if behind > 0 {
		srcs = list(weighing(b.at(plan.Peer, b.index(-1), 0), behind), b.in(0))
	}
	if b.self == r.Root {
		dst = b.out(0)
	}
	b.step(1, srcs, list(dst))
}
