package algo

import (
	"math/bits"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the all-reduce by recursive halving and doubling (Rabenseifner's).
//
// It needs a group whose size is a power of two, p. In a larger group the first
// members form pairs, and the second of each pair hands its input to the first and
// gets the result back from it. That leaves p members, which have virtual ranks 0 to p-1.

func halvingAllReduce(b *builder, r Request) {
	b.Chunks = floorPow2(b.size())
	b.MessageChunks = halvingMessageChunks(b.size())
	b.AllPingPong = b.Chunks == b.size()
	// In this order the closest ranks exchange the most data.
	b.subgroup(layoutOf(r).ranks()).halvingAllReduce()
}

// halvingMessageChunks returns the chunks in the longest message: all of them
// if a pair hands over its input, and otherwise half.
func halvingMessageChunks(ranks int) int {
	if p := floorPow2(ranks); p < ranks {
		return p
	}
	return ranks / 2
}

// halvingAllReduce works on p units.
func (b *builder) halvingAllReduce() {
	p := floorPow2(b.size())
	pairs := b.size() - p
	switch {
	case b.self >= 2*pairs:
		b.halveAndDouble(plan.PingPong, b.input, p)
	case b.self%2 == 0:
		second := b.peer(b.self+1, 0)
		b.step(p, list(b.in(0), second), list(b.out(0)))
		b.halveAndDouble(plan.PingPong, plan.Output, p)
		b.copyUnits(p, b.out(0), second)
	default:
		first := b.peer(b.self-1, 0)
		b.copyUnits(p, b.in(0), first)
		b.copyUnits(p, first, b.out(0))
	}
}

// memberOf returns the member that has a virtual rank, in a group with so many pairs.
func memberOf(virtual, pairs int) int { return virtual + min(virtual, pairs) }

// halveAndDouble all-reduces the units at place held among the p virtual ranks.
// There are p or p/2 units. With p/2, the partners of the last round both reduce
// their one unit, which saves a hop and sends no more data.
func (b *builder) halveAndDouble(via, held plan.Place, units int) {
	p := floorPow2(b.size())
	pairs := b.size() - p
	self := b.self - min(b.self/2, pairs)

	// weight is that of the partial result that a virtual rank brings to the round of distance d.
	weight := func(virtual, d int) int {
		first := virtual &^ (d - 1)
		sum := 0
		for member := memberOf(first, pairs); member < memberOf(first+d, pairs); member++ {
			sum += b.weight(member)
		}
		return sum
	}
	// firstUnit is the first of the units that a virtual rank keeps in the round of distance d.
	firstUnit := func(virtual, d int) int {
		choices := uint(virtual & (2*d - 1)) // one bit for each round so far
		return int(bits.Reverse(choices) >> (bits.UintSize - rounds(units)))
	}

	for d := 1; d < p; d *= 2 {
		partner := memberOf(self^d, pairs)
		count := max(units/(2*d), 1)
		kept, given := firstUnit(self, d), firstUnit(self^d, d)
		ours := withWeight(b.local(held, kept), weight(self, d))
		theirs := withWeight(b.at(via, partner, kept), weight(self^d, d))
		srcs := list(ours, theirs)
		if kept == given && self&d != 0 {
			slices.Reverse(srcs) // Both partners must reduce in one order to get the same bits.
		}
		b.copyUnits(count, b.local(held, given), b.at(via, partner, given))
		b.step(count, srcs, list(b.out(kept)))
		held = plan.Output
	}
	for d := units / 2; d >= 1; d /= 2 {
		partner := memberOf(self^d, pairs)
		count := units / (2 * d)
		kept, given := firstUnit(self, d), firstUnit(self^d, d)
		b.copyUnits(count, b.out(kept), b.at(via, partner, kept))
		b.copyUnits(count, b.at(via, partner, given), b.out(given))
	}
}
