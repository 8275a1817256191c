package verify

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// checkFusedCopies checks Step.FusedCopy, which allows the engine to take a
// fast path. A plan need not have any, but each that it has must be true.
func checkFusedCopies(rank int, p *plan.Plan) error {
	if !slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.FusedCopy != nil }) {
		return nil
	}
	if !p.AllPingPong || p.HasChannels || p.Stages() > 0 {
		return anyStep(rank).violation(Mark, None, "has a FusedCopy, which needs AllPingPong, no channels and no stages")
	}
	first, last := p.FirstAndLastMessages()
	for i := range p.Steps {
		s := &p.Steps[i]
		if s.FusedCopy == nil {
			continue
		}
		at, chunk := position{int32(rank), int32(i)}, int(s.FusedCopy.Chunk)
		if !s.CopiesOneChunkFrom(plan.PingPong) || len(s.Dsts) != 1 || s.Dsts[0].Place != plan.Output {
			return at.violation(Mark, chunk, "has a FusedCopy, but does not just copy one message to Output")
		}
		peer := s.Srcs[0].Rank
		if last[peer] != i {
			return at.violation(Mark, chunk, "has a FusedCopy, but step %d has a later message of rank %d", last[peer], peer)
		}
		send := &p.Steps[first[peer]]
		if !send.CopiesOneChunkFrom(plan.Input) || send.Srcs[0] != *s.FusedCopy {
			return at.violation(Mark, chunk, "has a FusedCopy that is not what step %d first sends to rank %d", first[peer], peer)
		}
	}
	return nil
}
