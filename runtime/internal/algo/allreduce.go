package algo

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// AllReduce returns the plan of an algorithm, or nil for an unknown one.
func AllReduce(a tuning.Algorithm, g Group) *plan.Plan {
	if len(g.Ranks) == 1 {
		return &plan.Plan{Chunks: 1, Steps: []plan.Step{move(0, g.input(), g.output())}}
	}
	switch a {
	case tuning.OneShot:
		return oneShot(g)
	case tuning.TwoShot:
		return twoShot(g)
	case tuning.Ring:
		return ring(g)
	}
	return nil
}

func oneShot(g Group) *plan.Plan {
	return &plan.Plan{Chunks: 1, Swapped: true, Steps: []plan.Step{
		move(0, g.input(), g.others(plan.Swap)...),
		{Srcs: g.contributions(plan.Swap), Dsts: list(g.output()), Weight: 1},
	}}
}

// twoShot has the rank at index i reduce chunk i.
func twoShot(g Group) *plan.Plan {
	n := len(g.Ranks)
	p := &plan.Plan{Chunks: n, Swapped: true}
	for d := 1; d < n; d++ {
		p.Steps = append(p.Steps, move(g.index(d), g.input(), g.at(plan.Swap, d)))
	}
	p.Steps = append(p.Steps, plan.Step{
		Chunk:  g.Self,
		Srcs:   g.contributions(plan.Swap),
		Dsts:   append(list(g.output()), g.others(plan.Swap)...),
		Weight: 1,
	})
	for d := 1; d < n; d++ {
		p.Steps = append(p.Steps, move(g.index(d), g.at(plan.Swap, d), g.output()))
	}
	return p
}

// ring starts chunk i at index i. It is complete one place before that, and
// goes round once more. A step holds one message while it sends another, so
// a link needs room for two.
func ring(g Group) *plan.Plan {
	n := len(g.Ranks)
	prev, next := g.at(plan.Peer, -1), g.at(plan.Peer, 1)
	p := &plan.Plan{Chunks: n, Steps: []plan.Step{move(g.Self, g.input(), next)}}
	for hop := 1; hop <= 2*(n-1); hop++ {
		s := plan.Step{Chunk: g.index(-hop), Srcs: list(prev)}
		if hop < n {
			s.Srcs, s.Weight = list(prev, g.input()), hop
		}
		if hop >= n-1 {
			s.Dsts = list(g.output())
		}
		if hop < 2*(n-1) {
			s.Dsts = append(s.Dsts, next)
		}
		p.Steps = append(p.Steps, s)
	}
	return p
}

// DirectAllReduce is two-shot for ranks that can reach each other's buffers.
// It sends nothing, so all ranks must meet before it and after it.
func DirectAllReduce(g Group) *plan.Plan {
	return &plan.Plan{Chunks: len(g.Ranks), Steps: []plan.Step{{
		Chunk:  g.Self,
		Srcs:   g.contributions(plan.PeerInput),
		Dsts:   append(list(g.output()), g.others(plan.PeerOutput)...),
		Weight: 1,
	}}}
}
