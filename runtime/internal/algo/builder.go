package algo

import (
	"math/bits"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// none stands for a missing rank or channel.
const none = -1

// builder appends the steps that one member of a group runs. Several builders may
// share a plan, so that one pattern can run on a subgroup as it does on all ranks.
type builder struct {
	*plan.Plan
	ranks []int // the group, in the order of reduction
	self  int   // this rank's index in ranks

	// Each unit has unit chunks, and unit 0 starts at chunk first.
	first, unit int
	// byRank makes unit i the chunk whose number is member i's rank, as collectives on blocks need.
	byRank bool
	// input is where this rank's contribution lies.
	input plan.Place
	// weights has the weight of each member's input. If it is nil, each is 1.
	weights []int

	// stage is the Stage of the next step.
	stage int32
	// staged makes each step that receives a message begin a new stage.
	staged bool
}

func newBuilder(rank, size int) *builder {
	b := &builder{Plan: &plan.Plan{Chunks: 1, MessageChunks: 1}, ranks: make([]int, size), self: rank, unit: 1}
	for i := range b.ranks {
		b.ranks[i] = i
	}
	return b
}

// subgroup returns a builder for the same plan and a subgroup that this rank is in.
func (b *builder) subgroup(ranks []int) *builder {
	return &builder{Plan: b.Plan, ranks: ranks, self: slices.Index(ranks, b.rank()), unit: 1}
}

func (b *builder) rank() int { return b.ranks[b.self] }
func (b *builder) size() int { return len(b.ranks) }

// index returns the member that is distance places after this rank, wrapping round. distance may be negative.
func (b *builder) index(distance int) int {
	i := (b.self + distance) % b.size()
	if i < 0 {
		i += b.size()
	}
	return i
}

func (b *builder) weight(member int) int {
	if b.weights == nil {
		return 1
	}
	return b.weights[member]
}

// at returns the operand for a unit in one of a member's buffers, or in a message from
// or to that member. It has the weight of that member's input.
func (b *builder) at(place plan.Place, member, unit int) plan.Operand {
	if b.byRank {
		unit = b.ranks[unit]
	}
	return plan.Operand{Place: place, Rank: int32(b.ranks[member]), Chunk: int32(b.first + unit*b.unit), Weight: int32(b.weight(member))}
}

func (b *builder) local(place plan.Place, unit int) plan.Operand { return b.at(place, b.self, unit) }
func (b *builder) in(unit int) plan.Operand                      { return b.local(b.input, unit) }
func (b *builder) out(unit int) plan.Operand                     { return b.local(plan.Output, unit) }

// outAnd returns a unit of the output, followed by further destinations.
func (b *builder) outAnd(unit int, dsts []plan.Operand) []plan.Operand {
	return append(list(b.out(unit)), dsts...)
}

// others lists a unit at a place of every other member. It starts with the next
// member, so that the ranks do not all start with the same peer.
func (b *builder) others(place plan.Place, unit int) []plan.Operand {
	operands := make([]plan.Operand, 0, b.size())
	for d := 1; d < b.size(); d++ {
		operands = append(operands, b.at(place, b.index(d), unit))
	}
	return operands
}

// contributions lists a unit of every member's input, in group order. The other members' are at place.
func (b *builder) contributions(place plan.Place, unit int) []plan.Operand {
	operands := make([]plan.Operand, b.size())
	for member := range operands {
		operands[member] = b.at(place, member, unit)
	}
	operands[b.self] = b.in(unit)
	return operands
}

// step adds a step on so many adjacent units.
func (b *builder) step(units int, srcs, dsts []plan.Operand) {
	if b.staged && slices.ContainsFunc(srcs, func(o plan.Operand) bool { return o.Place.IsMessage() }) {
		b.stage++
	}
	b.Steps = append(b.Steps, plan.Step{Srcs: srcs, Dsts: dsts, Count: int32(units * b.unit), Stage: b.stage})
}

// reduce adds a step that reduces one unit.
func (b *builder) reduce(srcs []plan.Operand, dsts ...plan.Operand) { b.step(1, srcs, dsts) }

// copy adds a step that copies one unit.
func (b *builder) copy(src plan.Operand, dsts ...plan.Operand) { b.step(1, list(src), dsts) }

// copyUnits adds a step that copies so many adjacent units.
func (b *builder) copyUnits(units int, src, dst plan.Operand) { b.step(units, list(src), list(dst)) }

// keepOwn adds a step that copies this rank's own unit from its input to its output.
func (b *builder) keepOwn() { b.copy(b.in(b.self), b.out(b.self)) }

// peer returns the operand for a unit in a Peer message from or to a member.
func (b *builder) peer(member, unit int) plan.Operand { return b.at(plan.Peer, member, unit) }

func list(operands ...plan.Operand) []plan.Operand { return operands }

func withWeight(o plan.Operand, weight int) plan.Operand {
	o.Weight = int32(weight)
	return o
}

// floorPow2 returns the largest power of two that is at most n.
func floorPow2(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// rounds returns how often 1 must be doubled to reach at least n.
func rounds(n int) int { return bits.Len(uint(n - 1)) }
