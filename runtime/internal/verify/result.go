package verify

import (
	"github.com/goccl/goccl/generated/tuning"
)

// due is what a chunk of an output must hold: one chunk of each rank from first to last.
type due struct{ first, last, chunk int }

func (m *memory) due(rank, chunk int) due {
	switch c := m.Collective; {
	case c.Reduces():
		return due{0, len(m.plans) - 1, chunk}
	case c == tuning.Broadcast || c == tuning.Scatter:
		return due{m.Root, m.Root, chunk}
	case c == tuning.AllToAll:
		return due{chunk, chunk, rank}
	}
	return due{chunk, chunk, chunk}
}

// result is a chunk of a rank's output when all have finished.
type result struct {
	cell
	rank, chunk int
	due         due
}

func (m *memory) checkResult() error {
	// firsts has each chunk's first result. Later ones with the same due must equal it.
	firsts := make([]result, m.chunks)
	for rank := range m.plans {
		_, has, _ := m.extents(rank)
		for chunk := range m.chunks {
			if has == absent || has == ownBlock && chunk != rank {
				continue
			}
			r, first := result{m.outputs[rank*m.chunks+chunk], rank, chunk, m.due(rank, chunk)}, &firsts[chunk]
			if r.value == unwritten {
				return anyStep(rank).broke(Contribution, chunk, "the output is never written")
			}
			shared := first.value != unwritten && first.due == r.due
			if shared && m.same(first.value, r.value) {
				continue
			}
			if err := m.checkContributions(r); err != nil {
				return err
			}
			if shared {
				return r.writer.broke(Order, chunk, "rank %d ends with %s, but rank %d with %s", rank, m.format(r.value), first.rank, m.format(first.value))
			}
			if m.ReducesOnce && !m.isFoldedOnce(r) {
				return r.writer.broke(Order, chunk, "rank %d ends with %s, not one fold in rank order", rank, m.format(r.value))
			}
			*first = r
		}
	}
	return m.wrongWeight
}

func (m *memory) checkContributions(r result) error {
	if r.due.first == r.due.last && r.value == m.contribution(r.due.first, r.due.chunk) {
		return nil
	}
	held := make([]bool, len(m.plans))
	m.sources = m.appendContributions(m.sources[:0], r.value)
	for _, s := range m.sources {
		rank, chunk := m.origin(s)
		if chunk != r.due.chunk || rank < r.due.first || rank > r.due.last {
			return r.writer.broke(Contribution, r.chunk, "rank %d ends with chunk %d of rank %d, which does not belong here", r.rank, chunk, rank)
		}
		if held[rank] {
			return r.writer.broke(Contribution, r.chunk, "rank %d ends with rank %d folded in twice", r.rank, rank)
		}
		held[rank] = true
	}
	for rank := r.due.first; rank <= r.due.last; rank++ {
		if !held[rank] {
			return r.writer.broke(Contribution, r.chunk, "rank %d ends without rank %d", r.rank, rank)
		}
	}
	return nil
}

// isFoldedOnce is for a result that holds the right contributions.
func (m *memory) isFoldedOnce(r result) bool {
	for i, o := range m.operandsOf(r.value) {
		if r.due.first == r.due.last || o != m.contribution(r.due.first+i, r.due.chunk) {
			return false
		}
	}
	return true
}
