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
	// selfCopy marks the copy of a chunk of Input to the same chunk of Output, which the engine skips in place.
	selfCopy bool
}

// checkRaces checks direct plans, in which nothing orders the steps of two ranks.
func checkRaces(c Call, plans []*plan.Plan) error {
	type write struct {
		position
		exists  bool
		changes bool // even in place
	}
	chunks := plans[0].Chunks
	writes := make([]write, len(plans)*chunks)
	for a := range accesses(plans) {
		if w := &writes[int(a.operand.Rank)*chunks+a.chunk]; a.writes && !w.changes {
			*w = write{a.position, true, !a.selfCopy}
		}
	}
	aliased := !c.OutOfPlace || c.Collective == tuning.Broadcast
	for a := range accesses(plans) {
		switch w := writes[int(a.operand.Rank)*chunks+a.chunk]; {
		case !w.exists || w.rank == a.rank:
		case isOutput(a.operand.Place):
			return a.violation(Race, a.chunk, "uses the output of rank %d, which rank %d writes in step %d", a.operand.Rank, w.rank, w.step)
		case aliased && w.changes:
			return a.violation(Race, a.chunk, "reads the input of rank %d, which in place rank %d writes in step %d", a.operand.Rank, w.rank, w.step)
		}
	}
	return nil
}

// accesses yields every use of a chunk of Input or Output, on all ranks.
func accesses(plans []*plan.Plan) func(yield func(access) bool) {
	return func(yield func(access) bool) {
		for rank, p := range plans {
			for i := range p.Steps {
				s := &p.Steps[i]
				selfCopy := len(s.Srcs) == 1 && len(s.Dsts) > 0 && isInput(s.Srcs[0].Place) &&
					s.Srcs[0].Rank == s.Dsts[0].Rank && s.Srcs[0].Chunk == s.Dsts[0].Chunk
				for k := range len(s.Srcs) + len(s.Dsts) {
					o, d := operand(s, k)
					if o.Place == plan.Scratch {
						continue
					}
					for j := range int(s.Count) {
						a := access{
							position: position{int32(rank), int32(i)}, operand: o, chunk: p.Chunk(s, o, j),
							writes: d == destination, selfCopy: selfCopy && k == len(s.Srcs),
						}
						if !yield(a) {
							return
						}
					}
				}
			}
		}
	}
}
