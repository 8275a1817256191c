package algo

import (
	"math/bits"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// builder appends the steps of one rank of a group. A hierarchy makes several
// builders for one plan, and runs the same patterns on each.
type builder struct {
	*plan.Plan
	ranks []int // the group, in the order of folding
	self  int   // index into ranks

	// The group works on units of unit chunks, starting at chunk first.
	first, unit int
	// byRank makes unit i the chunk of member i's rank, as blocks need.
	byRank bool
	// input is where this rank's contribution lies.
	input plan.Place
	// weights says how many ranks each member's contribution holds. nil means 1.
	weights []int

	stage int32
	// staged has each step that takes a message start the next stage.
	staged bool
}

func newBuilder(rank, size int) *builder {
	b := &builder{Plan: &plan.Plan{Chunks: 1, MessageChunks: 1}, ranks: make([]int, size), self: rank, unit: 1}
	for i := range b.ranks {
		b.ranks[i] = i
	}
	return b
}

// among returns a builder for the same plan and a subgroup that this rank is in.
func (b *builder) among(ranks []int) *builder {
	return &builder{Plan: b.Plan, ranks: ranks, self: slices.Index(ranks, b.rank()), unit: 1}
}

func (b *builder) rank() int { return b.ranks[b.self] }
func (b *builder) size() int { return len(b.ranks) }

// index is the position that lies distance places after this rank's, going round.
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

// at is a unit in a place of a member. As a source it holds that member's contribution.
func (b *builder) at(place plan.Place, member, unit int) plan.Operand {
	if b.byRank {
		unit = b.ranks[unit]
	}
	return plan.Operand{Place: place, Rank: int32(b.ranks[member]), Chunk: int32(b.first + unit*b.unit), Weight: int32(b.weight(member))}
}

func (b *builder) local(place plan.Place, unit int) plan.Operand { return b.at(place, b.self, unit) }
func (b *builder) in(unit int) plan.Operand                      { return b.local(b.input, unit) }
func (b *builder) out(unit int) plan.Operand                     { return b.local(plan.Output, unit) }

// others lists a place of every other member, the next one first, so that ranks
// do not all start with the same peer.
func (b *builder) others(place plan.Place, unit int) []plan.Operand {
	operands := make([]plan.Operand, 0, b.size())
	for d := 1; d < b.size(); d++ {
		operands = append(operands, b.at(place, b.index(d), unit))
	}
	return operands
}

// contributions lists all members' data in group order, the others' at place.
func (b *builder) contributions(place plan.Place, unit int) []plan.Operand {
	operands := make([]plan.Operand, b.size())
	for member := range operands {
		operands[member] = b.at(place, member, unit)
	}
	operands[b.self] = b.in(unit)
	return operands
}

// step adds a step on adjacent units.
func (b *builder) step(units int, srcs, dsts []plan.Operand) {
	if b.staged && slices.ContainsFunc(srcs, func(o plan.Operand) bool { return o.Place.IsMessage() }) {
		b.stage++
	}
	b.Steps = append(b.Steps, plan.Step{Srcs: srcs, Dsts: dsts, Count: int32(units * b.unit), Stage: b.stage})
}

// move adds a step that copies one unit.
func (b *builder) move(src plan.Operand, dsts ...plan.Operand) { b.step(1, list(src), dsts) }

func list(operands ...plan.Operand) []plan.Operand { return operands }

func weighing(o plan.Operand, weight int) plan.Operand {
	o.Weight = int32(weight)
	return o
}

// floorPow2 is the largest power of two up to n.
func floorPow2(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// rounds is how many doublings reach n.
func rounds(n int) int { return bits.Len(uint(n - 1)) }
