package verify

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// checkMarks checks Step.FusedCopy, which allows the engine to take a
// fast path. A plan need not have any, but each that it has must be true.
func checkMarks(plans []*plan.Plan) error {
	for rank, p := range plans {
		if err := checkFusedCopies(rank, p); err != nil {
			return err
		}
	}
	return nil
}

func checkFusedCopies(rank int, p *plan.Plan) error {
	if !slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.FusedCopy != nil }) {
		return nil
	}
	if !p.AllPingPong || p.HasChannels || p.Stages() > 0 {
		return anyStep(rank).violation(Mark, None, "has a FusedCopy, which needs AllPingPong, no channels and no stages")
	}
	first, last := firstAndLastMessages(p)
	for i := range p.Steps {
		s := &p.Steps[i]
		if s.FusedCopy == nil {
			continue
		}
		at, chunk := position{int32(rank), int32(i)}, int(s.FusedCopy.Chunk)
		if !copiesOneChunk(s, plan.PingPong) || len(s.Dsts) != 1 || s.Dsts[0].Place != plan.Output {
			return at.violation(Mark, chunk, "has a FusedCopy, but does not just copy one message to Output")
		}
		peer := s.Srcs[0].Rank
		if last[peer] != i {
			return at.violation(Mark, chunk, "has a FusedCopy, but step %d has a later message of rank %d", last[peer], peer)
		}
		send := &p.Steps[first[peer]]
		if !copiesOneChunk(send, plan.Input) || send.Srcs[0] != *s.FusedCopy {
			return at.violation(Mark, chunk, "has a FusedCopy that is not what step %d first sends to rank %d", first[peer], peer)
		}
	}
	return nil
}

// firstAndLastMessages returns, by peer, the first and the last step that has a message from or to it.
func firstAndLastMessages(p *plan.Plan) (first, last map[int32]int) {
	first, last = map[int32]int{}, map[int32]int{}
	for i := range p.Steps {
		s := &p.Steps[i]
		for k := range len(s.Srcs) + len(s.Dsts) {
			o, _ := operand(s, k)
			if !o.Place.IsMessage() {
				continue
			}
			if _, seen := first[o.Rank]; !seen {
				first[o.Rank] = i
			}
			last[o.Rank] = i
		}
	}
	return first, last
}

func copiesOneChunk(s *plan.Step, from plan.Place) bool {
	return s.Count == 1 && len(s.Srcs) == 1 && s.Srcs[0].Place == from
}
