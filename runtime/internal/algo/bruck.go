package algo

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has Bruck's algorithms, in which blocks travel 1, 2, 4... ranks in
// successive rounds. A message holds the blocks of ranks with adjacent numbers, so
// these algorithms cannot reorder the ranks by host.

// bruckMessageChunks returns the most blocks in one message of an all-gather or a
// reduce-scatter. Between hosts those split a round into several messages.
func bruckMessageChunks(ranks, hosts int) int {
	if hosts == 1 {
		return ranks / 2
	}
	return min(ranks/2, int(tuning.BruckBlocks.Value()))
}

// blockRange is the blocks of one message, numbered from the first block of its round.
type blockRange struct{ first, count int }

// splitBlocks divides the blocks from first up to end into messages.
func (b *builder) splitBlocks(first, end int) []blockRange {
	var messages []blockRange
	for ; first < end; first += b.MessageChunks {
		messages = append(messages, blockRange{first, min(b.MessageChunks, end-first)})
	}
	return messages
}

// exchange sends as many messages as a queue holds, receives as many, and so on.
func exchange(messages []blockRange, send, receive func(blockRange)) {
	for window := range slices.Chunk(messages, plan.MinDepth) {
		for _, m := range window {
			send(m)
		}
		for _, m := range window {
			receive(m)
		}
	}
}

// bruckAllGather doubles in each round the blocks that a rank holds, which are its own and those that follow it.
func bruckAllGather(b *builder, r Request) {
	n := b.size()
	b.MessageChunks = bruckMessageChunks(n, r.numHosts())
	b.keepOwn()
	for d := 1; d < n; d *= 2 {
		send := func(m blockRange) {
			block := b.index(m.first)
			b.copyUnits(m.count, b.out(block), b.peer(b.index(-d), block))
		}
		receive := func(m blockRange) {
			block := b.index(d + m.first)
			b.copyUnits(m.count, b.peer(b.index(d), block), b.out(block))
		}
		exchange(b.splitBlocks(0, min(d, n-d)), send, receive)
	}
}

// bruckReduceScatter is bruckAllGather backwards. After the round of distance d,
// a rank holds partial results for d blocks: its own and those that follow it.
func bruckReduceScatter(b *builder, r Request) {
	n := b.size()
	b.MessageChunks = bruckMessageChunks(n, r.numHosts())
	for d := floorPow2(n - 1); d >= 1; d /= 2 {
		// held returns the block that is distance places after this rank's, as the earlier rounds have left it.
		held := func(distance int) plan.Operand {
			weight := (n - distance + 2*d - 1) / (2 * d)
			if weight > 1 {
				return withWeight(b.local(plan.Scratch, b.index(distance)), weight)
			}
			return b.in(b.index(distance))
		}
		send := func(m blockRange) {
			dst := b.peer(b.index(d), b.index(d+m.first))
			b.copyUnits(m.count, held(d+m.first), dst)
		}
		receive := func(m blockRange) {
			block := b.index(m.first)
			// The sender's message has the same weight as the one that this rank has sent.
			theirs := withWeight(b.peer(b.index(-d), block), int(held(d+m.first).Weight))
			dst := b.local(plan.Scratch, block)
			if d == 1 {
				dst = b.out(block)
			}
			b.step(m.count, list(held(m.first), theirs), list(dst))
		}
		// All blocks of a step must have one weight, and those before edge have a greater one than the rest.
		end := min(d, n-d)
		edge := min(n%d, end)
		exchange(append(b.splitBlocks(0, edge), b.splitBlocks(edge, end)...), send, receive)
	}
}

// countWithBit returns how many of the numbers below n have a bit set, which is given by its value.
func countWithBit(n, bit int) int { return n/(2*bit)*bit + max(n%(2*bit)-bit, 0) }

// bruckAllToAll keeps in scratch chunk i a block whose whole journey is i ranks long.
// That block moves d ranks in each round whose distance d is a bit of i.
func bruckAllToAll(b *builder, _ Request) {
	n := b.size()
	b.MessageChunks = n / 2
	b.copyUnits(n, b.in(b.self), b.local(plan.Scratch, 0))
	for d := 1; d < n; d *= 2 {
		count := int32(countWithBit(n, d))
		moving := list(b.local(plan.Scratch, d))
		b.Steps = append(b.Steps,
			plan.Step{Srcs: moving, Dsts: list(b.peer(b.index(d), d)), Count: count, RunLength: int32(d)},
			plan.Step{Srcs: list(b.peer(b.index(-d), d)), Dsts: moving, Count: count, RunLength: int32(d)})
	}
	for i := range n {
		b.copy(b.local(plan.Scratch, i), b.out(b.index(-i)))
	}
}
