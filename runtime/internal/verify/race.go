package verify

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// access is a step's use of one chunk of a caller's buffer.
type access struct {
	position
	operand plan.Operand
	chunk   int
	writes  bool
	// keeps marks a write that the engine skips in place: a chunk's copy onto itself.
	keeps bool
}

// checkRaces is for direct plans, in which nothing orders two ranks' steps.
func checkRaces(c Call, plans []*plan.Plan) error {
	type write struct {
		position
		done, changes bool
	}
	chunks := plans[0].Chunks
	writes := make([]write, len(plans)*chunks)
	for a := range accesses(plans) {
		if w := &writes[int(a.operand.Rank)*chunks+a.chunk]; a.writes && !w.changes {
			*w = write{a.position, true, !a.keeps}
		}
	}
	aliased := !c.OutOfPlace || c.Collective == tuning.Broadcast
	for a := range accesses(plans) {
		switch w := writes[int(a.operand.Rank)*chunks+a.chunk]; {
		case !w.done || w.rank == a.rank:
		case isOutput(a.operand.Place):
			return a.broke(Race, a.chunk, "uses the output of rank %d, which rank %d writes in step %d", a.operand.Rank, w.rank, w.step)
		case aliased && w.changes:
			return a.broke(Race, a.chunk, "reads the input of rank %d, which in place rank %d writes in step %d", a.operand.Rank, w.rank, w.step)
		}
	}
	return nil
}

func accesses(plans []*plan.Plan) func(yield func(access) bool) {
	return func(yield func(access) bool) {
		for rank, p := range plans {
			for i := range p.Steps {
				s := &p.Steps[i]
				keeps := len(s.Srcs) == 1 && len(s.Dsts) > 0 && isInput(s.Srcs[0].Place) &&
					s.Srcs[0].Rank == s.Dsts[0].Rank && s.Srcs[0].Chunk == s.Dsts[0].Chunk
				for k := range len(s.Srcs) + len(s.Dsts) {
					o, d := operand(s, k)
					if o.Place == plan.Scratch {
						continue
					}
					for j := range int(s.Count) {
						if !yield(access{position{int32(rank), int32(i)}, o, p.Chunk(s, o, j), d == destination, keeps && k == len(s.Srcs)}) {
							return
						}
					}
				}
			}
		}
	}
}
