package algo

import (
	"math/bits"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

func halvingAllReduce(b *builder, r Request) {
	b.Chunks, b.MessageChunks = floorPow2(b.size()), halvingSpan(b.size())
	b.AllPingPong = b.Chunks == b.size()
	b.among(layoutOf(r).ranks()).halvingAllReduce()
}

func halvingSpan(n int) int {
	if p := floorPow2(n); p < n {
		return p
	}
	return n / 2
}

// halvingAllReduce works on p units, where p is the largest power of two that
// fits. Members beyond p first hand everything to a neighbour, and get the
// result from it. The nearest partners exchange the most.
func (b *builder) halvingAllReduce() {
	p := floorPow2(b.size())
	pairs := b.size() - p
	paired := b.self < 2*pairs
	if paired && b.self%2 == 1 {
		b.step(p, list(b.in(0)), list(b.at(plan.Peer, b.self-1, 0)))
		b.step(p, list(b.at(plan.Peer, b.self-1, 0)), list(b.out(0)))
		return
	}
	held := b.input
	if paired {
		b.step(p, list(b.in(0), b.at(plan.Peer, b.self+1, 0)), list(b.out(0)))
		held = plan.Output
	}
	b.halve(plan.PingPong, held, p)
	if paired {
		b.step(p, list(b.out(0)), list(b.at(plan.Peer, b.self+1, 0)))
	}
}

// seated is the member in a seat, once the second of each of the first pairs has handed over.
func seated(seat, pairs int) int { return seat + min(seat, pairs) }

// halvingAcross is for a group whose size is a power of two, and half as many units.
func (b *builder) halvingAcross() { b.halve(plan.Peer, b.input, b.size()/2) }

// halve all-reduces the units at held among the p members that are not handed
// over, which have seats 0 to p-1. If there are only p/2 units, the farthest
// partners both reduce the last one, which saves a hop and sends no more.
func (b *builder) halve(via, held plan.Place, units int) {
	p := floorPow2(b.size())
	pairs := b.size() - p
	member := func(seat int) int { return seated(seat, pairs) }
	seat := b.self - min(b.self/2, pairs)
	weight := func(seat, d int) (sum int) { // of the d seats around one
		for m := member(seat &^ (d - 1)); m < member(seat&^(d-1)+d); m++ {
			sum += b.weight(m)
		}
		return sum
	}
	// owned is the first of the units that a seat holds after meeting its partner at distance d.
	owned := func(seat, d int) int { return int(bits.Reverse(uint(seat&(2*d-1))) >> (bits.UintSize - rounds(units))) }

	for d := 1; d < p; d *= 2 {
		partner, count, kept, given := member(seat^d), max(units/(2*d), 1), owned(seat, d), owned(seat^d, d)
		srcs := list(weighing(b.local(held, kept), weight(seat, d)), weighing(b.at(via, partner, kept), weight(seat^d, d)))
		if kept == given && seat&d != 0 {
			slices.Reverse(srcs) // both must get the same bits
		}
		b.step(count, list(b.local(held, given)), list(b.at(via, partner, given)))
		b.step(count, srcs, list(b.out(kept)))
		held = plan.Output
	}
	for d := units / 2; d >= 1; d /= 2 {
		partner, count, kept, given := member(seat^d), units/(2*d), owned(seat, d), owned(seat^d, d)
		b.step(count, list(b.out(kept)), list(b.at(via, partner, kept)))
		b.step(count, list(b.at(via, partner, given)), list(b.out(given)))
	}
}
