package verify

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// cell is a chunk of an output, with the step that wrote it last.
type cell struct {
	value  symbol
	writer position
}

// memory is the model in which steps copy and reduce symbols.
type memory struct {
	Call
	symbols
	plans   []*plan.Plan
	outputs []cell   // by rank, then chunk
	scratch []symbol // by rank, then chunk; made on first use
	sent    []symbol // the chunks of all messages; a payload is the index of a message's first
	sources []symbol // a buffer for reuse
	// wrongWeight is the first violation of Weight. It is reported last, since
	// a lost or doubled contribution also causes one and explains more.
	wrongWeight error
}

func newMemory(c Call, plans []*plan.Plan) *memory {
	chunks := plans[0].Chunks
	m := &memory{Call: c, symbols: newSymbols(chunks), plans: plans, outputs: make([]cell, len(plans)*chunks)}
	if c.Collective == tuning.Broadcast {
		for chunk := range chunks {
			m.outputs[c.Root*chunks+chunk] = cell{m.contribution(c.Root, chunk), anyStep(c.Root)}
		}
	}
	return m
}

// step finishes each chunk before it reads the next, as the engine does with blocks.
func (m *memory) step(at position, s *plan.Step, inbox []payload) (payload, error) {
	p := m.plans[at.rank]
	carried := payload(len(m.sent))
	sends, rounds := false, false
	for _, o := range s.Dsts {
		sends = sends || o.Place.IsMessage()
		rounds = rounds || o.Place == plan.Compressed
	}
	if len(s.Srcs) == 1 && s.Srcs[0].Place == plan.Compressed {
		rounds = false // A compressed message is forwarded as it is.
	}
	for j := range int(s.Count) {
		m.sources = m.sources[:0]
		for i, o := range s.Srcs {
			if o.Place.IsMessage() {
				m.sources = append(m.sources, m.sent[int(inbox[i])+j])
				continue
			}
			value, err := m.read(at, o, p.Chunk(s, o, j))
			if err != nil {
				return 0, err
			}
			m.sources = append(m.sources, value)
		}
		value := m.sources[0]
		if len(m.sources) > 1 {
			value = m.reduction(m.sources)
			if err := m.checkReduction(at, s, j, value); err != nil {
				return 0, err
			}
		}
		if rounds {
			value = m.round(value)
		}
		if sends {
			m.sent = append(m.sent, value)
		}
		for _, o := range s.Dsts {
			if !o.Place.IsMessage() {
				m.write(at, o, p.Chunk(s, o, j), value)
			}
		}
	}
	return carried, nil
}

func (m *memory) read(at position, o plan.Operand, chunk int) (value symbol, err error) {
	switch i := int(o.Rank)*m.chunks + chunk; {
	case o.Place == plan.Identity:
		value = identity
	case o.Place == plan.Scratch:
		if m.scratch != nil {
			value = m.scratch[i]
		}
	case isOutput(o.Place) || m.Collective == tuning.Broadcast:
		value = m.outputs[i].value
	default:
		value = m.contribution(int(o.Rank), chunk)
		// In a reduction even a copy changes a chunk, since the engine may scale what it reads from Input.
		if out := m.outputs[i]; !m.OutOfPlace && out.value != unwritten && (out.value != value || m.Collective.Reduces()) {
			return 0, at.violation(InPlace, chunk, "reads %s, which in place step %d has overwritten", placeNames[o.Place], out.writer.step)
		}
	}
	if value == unwritten {
		return 0, at.violation(Unwritten, chunk, "reads %s, which nothing has written", placeNames[o.Place])
	}
	return value, nil
}

func (m *memory) write(at position, o plan.Operand, chunk int, value symbol) {
	i := int(o.Rank)*m.chunks + chunk
	if o.Place != plan.Scratch {
		m.outputs[i] = cell{value, at}
		return
	}
	if m.scratch == nil {
		m.scratch = make([]symbol, len(m.outputs))
	}
	m.scratch[i] = value
}

// checkReduction checks the reduction of a step's j-th chunks. By refusing one with
// more contributions than ranks, it also bounds the size of every expression.
func (m *memory) checkReduction(at position, s *plan.Step, j int, reduction symbol) error {
	p := m.plans[at.rank]
	if int(m.weight(reduction)) > len(m.plans) {
		all := m.appendContributions(nil, reduction)
		slices.Sort(all)
		for i := 1; ; i++ {
			before, _ := m.origin(all[i-1])
			if rank, _ := m.origin(all[i]); rank == before {
				return at.violation(Contribution, p.Chunk(s, s.Dsts[0], j), "reduces rank %d twice", rank)
			}
		}
	}
	for i, o := range s.Srcs {
		if held := m.weight(m.sources[i]); held != o.Weight && m.wrongWeight == nil {
			m.wrongWeight = at.violation(Weight, p.Chunk(s, o, j), "source %d has Weight %d, but holds %d contributions", i, o.Weight, held)
		}
	}
	return nil
}
