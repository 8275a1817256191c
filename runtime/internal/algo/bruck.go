package algo

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the algorithms in which blocks travel 1, 2, 4... ranks on. A
// message holds the blocks of adjacent ranks, so they cannot be placed by host.

// bruckSpan is for all-gather and reduce-scatter, which can split a round's message.
func bruckSpan(ranks, hosts int) int {
	if hosts == 1 {
		return ranks / 2
	}
	return min(ranks/2, int(tuning.BruckBlocks.Value()))
}

// bundle is the blocks of one message, counted from the first of its round.
type bundle struct{ first, count int }

// bundles cuts the blocks from first up to end.
func (b *builder) bundles(first, end int) (all []bundle) {
	for ; first < end; first += b.MessageChunks {
		all = append(all, bundle{first, min(b.MessageChunks, end-first)})
	}
	return all
}

// exchange sends as many bundles as a queue holds, takes as many, and so on.
func exchange(all []bundle, send, take func(bundle)) {
	for some := range slices.Chunk(all, plan.MinDepth) {
		for _, x := range some {
			send(x)
		}
		for _, x := range some {
			take(x)
		}
	}
}

// bruckAllGather has a rank hold the blocks from its own on, twice as many after each round.
func bruckAllGather(b *builder, r Request) {
	n := b.size()
	b.Chunks, b.MessageChunks = n, bruckSpan(n, slices.Max(r.Hosts)+1)
	b.move(b.in(b.self), b.out(b.self))
	for d := 1; d < n; d *= 2 {
		exchange(b.bundles(0, min(d, n-d)), func(x bundle) {
			block := b.index(x.first)
			b.step(x.count, list(b.out(block)), list(b.at(plan.Peer, b.index(-d), block)))
		}, func(x bundle) {
			block := b.index(d + x.first)
			b.step(x.count, list(b.at(plan.Peer, b.index(d), block)), list(b.out(block)))
		})
	}
}

// bruckReduceScatter is bruckAllGather backwards. After the round of distance d,
// a rank holds partial results for the d blocks from its own on.
func bruckReduceScatter(b *builder, r Request) {
	n := b.size()
	b.Chunks, b.MessageChunks = n, bruckSpan(n, slices.Max(r.Hosts)+1)
	for d := floorPow2(n - 1); d >= 1; d /= 2 {
		// held is the block that lies distance places on, as the rounds before have left it.
		held := func(distance int) plan.Operand {
			if weight := (n - distance + 2*d - 1) / (2 * d); weight > 1 {
				return weighing(b.local(plan.Scratch, b.index(distance)), weight)
			}
			return b.in(b.index(distance))
		}
		// A step has one weight for all its blocks, and those before the edge have more.
		end := min(d, n-d)
		edge := min(n%d, end)
		exchange(append(b.bundles(0, edge), b.bundles(edge, end)...), func(x bundle) {
			b.step(x.count, list(held(d+x.first)), list(b.at(plan.Peer, b.index(d), b.index(d+x.first))))
		}, func(x bundle) {
			block := b.index(x.first)
			theirs, dst := weighing(b.at(plan.Peer, b.index(-d), block), int(held(d+x.first).Weight)), b.local(plan.Scratch, block)
			if d == 1 {
				dst = b.out(block)
			}
			b.step(x.count, list(held(x.first), theirs), list(dst))
		})
	}
}

// bruckMoves is how many numbers below n have bit d.
func bruckMoves(n, d int) int { return n/(2*d)*d + max(n%(2*d)-d, 0) }

// bruckAllToAll keeps in scratch chunk i a block that has i places to go in all.
// It moves in the rounds of the bits of i.
func bruckAllToAll(b *builder, _ Request) {
	n := b.size()
	b.Chunks, b.MessageChunks = n, n/2
	b.step(n, list(b.in(b.self)), list(b.local(plan.Scratch, 0)))
	for d := 1; d < n; d *= 2 {
		count, moving := int32(bruckMoves(n, d)), list(b.local(plan.Scratch, d))
		b.Steps = append(b.Steps,
			plan.Step{Srcs: moving, Dsts: list(b.at(plan.Peer, b.index(d), d)), Count: count, RunLength: int32(d)},
			plan.Step{Srcs: list(b.at(plan.Peer, b.index(-d), d)), Dsts: moving, Count: count, RunLength: int32(d)})
	}
	for i := range n {
		b.move(b.local(plan.Scratch, i), b.out(b.index(-i)))
	}
}
