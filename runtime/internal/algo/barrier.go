package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// Barrier is the dissemination barrier: in round k each rank signals the rank
// 2^k places on, and hears from the one 2^k places back.
func Barrier(g Group) *plan.Plan {
	p := &plan.Plan{Chunks: 1}
	for d := 1; d < len(g.Ranks); d *= 2 {
		p.Steps = append(p.Steps,
			plan.Step{Chunk: plan.NoChunk, Dsts: list(g.at(plan.Peer, d))},
			plan.Step{Chunk: plan.NoChunk, Srcs: list(g.at(plan.Peer, -d))})
	}
	return p
}
