package verify

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// barrier is the model for a barrier. A message carries the set of ranks that its sender knows to have entered.
type barrier struct {
	sets  [][]bool  // by payload, then by rank; a set never changes once it is made
	known []payload // each rank's current set
}

func newBarrier(n int) *barrier {
	b := &barrier{}
	for rank := range n {
		b.sets = append(b.sets, make([]bool, n))
		b.sets[rank][rank] = true
		b.known = append(b.known, payload(rank))
	}
	return b
}

func (b *barrier) step(at position, s *plan.Step, inbox []payload) (payload, error) {
	if len(s.Srcs) > 0 {
		set := slices.Clone(b.sets[b.known[at.rank]])
		for _, heard := range inbox[:len(s.Srcs)] {
			for rank, begun := range b.sets[heard] {
				set[rank] = set[rank] || begun
			}
		}
		b.known[at.rank] = payload(len(b.sets))
		b.sets = append(b.sets, set)
	}
	return b.known[at.rank], nil
}

func (b *barrier) checkResult() error {
	for rank, known := range b.known {
		if other := slices.Index(b.sets[known], false); other >= 0 {
			return anyStep(rank).violation(Early, None, "can end before rank %d has begun", other)
		}
	}
	return nil
}
