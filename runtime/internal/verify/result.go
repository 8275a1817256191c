package verify

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// expectation is what a chunk of an output must hold: the reduction of one chunk of the inputs of ranks first to last.
// If there are no such ranks, that is the identity.
type expectation struct{ first, last, chunk int }

func (m *memory) expected(rank, chunk int) expectation {
	switch c := m.Collective; {
	case c == tuning.Scan:
		return expectation{0, rank, chunk}
	case c == tuning.ExclusiveScan:
		return expectation{0, rank - 1, chunk}
	case c.Reduces():
		return expectation{0, len(m.plans) - 1, chunk}
	case c == tuning.Broadcast || c == tuning.Scatter:
		return expectation{m.Root, m.Root, chunk}
	case c == tuning.AllToAll:
		return expectation{chunk, chunk, rank}
	}
	return expectation{chunk, chunk, chunk}
}

// result is a chunk of a rank's output when all have finished.
type result struct {
	cell
	rank, chunk int
	want        expectation
}

func (m *memory) checkResult() error {
	// firsts has each chunk's first result. A later one with the same expectation must be the same expression.
	firsts := make([]result, m.chunks)
	for rank := range m.plans {
		has := m.buffer(rank, plan.Output)
		for chunk := range m.chunks {
			if has == tuning.NoBlock || m.isOwnBlock(has) && chunk != rank {
				continue
			}
			r := result{m.outputs[rank*m.chunks+chunk], rank, chunk, m.expected(rank, chunk)}
			first := &firsts[chunk]
			if r.value == unwritten {
				return anyStep(rank).violation(Contribution, chunk, "the output is never written")
			}
			shared := first.value != unwritten && first.want == r.want
			if shared && m.same(first.value, r.value) {
				continue
			}
			if err := m.checkContributions(r); err != nil {
				return err
			}
			if shared {
				return r.writer.violation(Order, chunk, "rank %d ends with %.100s, but rank %d with %.100s", rank, m.format(r.value), first.rank, m.format(first.value))
			}
			if m.ReducesOnce && !m.isReducedOnce(r) {
				return r.writer.violation(Order, chunk, "rank %d ends with %.100s, not one reduction in rank order", rank, m.format(r.value))
			}
			if m.FoldsInRankOrder && !m.isLeftFold(r.value, r.want) {
				return r.writer.violation(Order, chunk, "rank %d ends with %.100s, which is not reduced from left to right in rank order", rank, m.format(r.value))
			}
			*first = r
		}
	}
	return m.wrongWeight
}

func (m *memory) checkContributions(r result) error {
	if r.want.first == r.want.last && r.value == m.contribution(r.want.first, r.want.chunk) {
		return nil
	}
	held := make([]bool, len(m.plans))
	m.sources = m.appendContributions(m.sources[:0], r.value)
	for _, s := range m.sources {
		rank, chunk := m.origin(s)
		if chunk != r.want.chunk || rank < r.want.first || rank > r.want.last {
			return r.writer.violation(Contribution, r.chunk, "rank %d ends with chunk %d of rank %d, which does not belong here", r.rank, chunk, rank)
		}
		if held[rank] {
			return r.writer.violation(Contribution, r.chunk, "rank %d ends with rank %d reduced twice", r.rank, rank)
		}
		held[rank] = true
	}
	for rank := r.want.first; rank <= r.want.last; rank++ {
		if !held[rank] {
			return r.writer.violation(Contribution, r.chunk, "rank %d ends without rank %d", r.rank, rank)
		}
	}
	return nil
}

// isReducedOnce reports whether a result is a single reduction in rank order. It must hold the right contributions.
func (m *memory) isReducedOnce(r result) bool {
	for i, o := range m.operandsOf(r.value) {
		if r.want.first == r.want.last || o != m.contribution(r.want.first+i, r.want.chunk) {
			return false
		}
	}
	return true
}

// isLeftFold reports whether a value that holds the right contributions took them in one by one, in rank order.
func (m *memory) isLeftFold(value symbol, want expectation) bool {
	for rank := want.last; rank > want.first; {
		operands := m.operandsOf(value)
		for _, o := range slices.Backward(operands[1:]) {
			if o != m.contribution(rank, want.chunk) {
				return false
			}
			rank--
		}
		value = operands[0]
	}
	return true
}
