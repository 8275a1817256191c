// Package algo holds the algorithms: pure functions from a rank and its group
// to that rank's plan.
package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// Group is an ordered set of ranks, seen from one of them. Contributions that
// are folded in one step are folded in this order.
type Group struct {
	Ranks []int
	Self  int // index into Ranks
}

// World is the group of ranks 0 to size-1.
func World(rank, size int) Group {
	g := Group{Ranks: make([]int, size), Self: rank}
	for i := range g.Ranks {
		g.Ranks[i] = i
	}
	return g
}

// index is the position that lies distance places after this rank's, going round.
func (g Group) index(distance int) int {
	n := len(g.Ranks)
	return ((g.Self+distance)%n + n) % n
}

// at is a place of the rank that lies distance places after this one.
func (g Group) at(place plan.Place, distance int) plan.Operand {
	return plan.Operand{Place: place, Rank: g.Ranks[g.index(distance)]}
}

func (g Group) input() plan.Operand  { return g.at(plan.Input, 0) }
func (g Group) output() plan.Operand { return g.at(plan.Output, 0) }

// others lists a place of every other rank, the next one first, so that ranks
// do not all start with the same peer.
func (g Group) others(place plan.Place) []plan.Operand {
	var operands []plan.Operand
	for d := 1; d < len(g.Ranks); d++ {
		operands = append(operands, g.at(place, d))
	}
	return operands
}

// contributions lists all ranks' data in group order, the others' at place.
func (g Group) contributions(place plan.Place) []plan.Operand {
	operands := make([]plan.Operand, len(g.Ranks))
	for i, rank := range g.Ranks {
		operands[i] = plan.Operand{Place: place, Rank: rank}
	}
	operands[g.Self] = g.input()
	return operands
}

func list(operands ...plan.Operand) []plan.Operand { return operands }

func move(chunk int, src plan.Operand, dsts ...plan.Operand) plan.Step {
	return plan.Step{Chunk: chunk, Srcs: list(src), Dsts: dsts}
}
