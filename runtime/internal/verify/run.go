package verify

import (
	"fmt"
	"strings"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// payload is a model's handle on what a message carries.
type payload int32

// A model gives steps their meaning.
type model interface {
	// step gets the payload of each source that is a message, by the source's
	// index, and returns the one that all of the step's messages carry.
	step(at position, s *plan.Step, inbox []payload) (payload, error)
	// checkResult is called once all ranks have finished.
	checkResult() error
}

type message struct {
	step, chunk, count int32 // the sender's
	payload            payload
	place              plan.Place
}

// queue holds a message until the step that takes it has sent its own.
type queue struct {
	messages    [plan.MinDepth]message
	taken, sent uint32
	from, to    int32
}

func (q *queue) head() *message { return &q.messages[q.taken%plan.MinDepth] }

// progress is how far a rank has got.
type progress struct {
	step    int
	ready   int    // operands of the step, sources first, that it need not wait for
	waitsOn *queue // nil if the rank can run, or has finished
}

// machine runs plans in the engine's order, on the smallest queues.
type machine struct {
	plans    []*plan.Plan
	model    model
	labelled bool // both ends of a message must name the same chunks
	ranks    []progress
	runnable []int32
	queues   []*queue // by sender, then receiver; made on first use
	spare    []queue
	inbox    []payload
}

func run(c Call, plans []*plan.Plan, model model) error {
	n := len(plans)
	m := machine{
		plans: plans, model: model, labelled: c.lengthsDiffer() && !c.perPair(),
		ranks: make([]progress, n), queues: make([]*queue, n*n), inbox: make([]payload, n+1),
	}
	for rank := range plans {
		m.runnable = append(m.runnable, int32(rank))
	}
	for len(m.runnable) > 0 {
		rank := m.runnable[0]
		m.runnable = m.runnable[1:]
		if err := m.advance(rank); err != nil {
			return err
		}
	}
	for rank, r := range m.ranks {
		if r.waitsOn != nil {
			return m.deadlock(int32(rank))
		}
	}
	for _, q := range m.queues {
		if q != nil && q.taken != q.sent {
			return position{q.from, q.head().step}.broke(Match, int(q.head().chunk), "rank %d never takes this message", q.to)
		}
	}
	return nil
}

// operand numbers a step's sources and then its destinations.
func operand(s *plan.Step, i int) (plan.Operand, direction) {
	if i < len(s.Srcs) {
		return s.Srcs[i], source
	}
	return s.Dsts[i-len(s.Srcs)], destination
}

func (m *machine) queue(from, to int32) *queue {
	q := &m.queues[int(from)*len(m.plans)+int(to)]
	if *q == nil {
		if len(m.spare) == 0 {
			m.spare = make([]queue, len(m.plans))
		}
		*q, m.spare = &m.spare[0], m.spare[1:]
		(*q).from, (*q).to = from, to
	}
	return *q
}

// advance runs a rank until it waits or has finished.
func (m *machine) advance(rank int32) error {
	r, steps := &m.ranks[rank], m.plans[rank].Steps
	for ; r.step < len(steps); r.step, r.ready = r.step+1, 0 {
		s := &steps[r.step]
		for ; r.ready < len(s.Srcs)+len(s.Dsts); r.ready++ {
			if r.waitsOn = m.obstacle(rank, s, r.ready); r.waitsOn != nil {
				return nil
			}
		}
		if err := m.step(position{rank, int32(r.step)}, s); err != nil {
			return err
		}
	}
	return nil
}

// obstacle returns the queue of an operand, if it is an empty source or a full destination.
func (m *machine) obstacle(rank int32, s *plan.Step, i int) *queue {
	switch o, d := operand(s, i); {
	case !o.Place.IsMessage():
	case d == source:
		if q := m.queue(o.Rank, rank); q.sent == q.taken {
			return q
		}
	default:
		if q := m.queue(rank, o.Rank); q.sent-q.taken == plan.MinDepth {
			return q
		}
	}
	return nil
}

// step runs one that has nothing to wait for, so no rank sees it half done.
func (m *machine) step(at position, s *plan.Step) error {
	for i, o := range s.Srcs {
		if !o.Place.IsMessage() {
			continue
		}
		q := m.queue(o.Rank, at.rank)
		if err := m.checkEnds(at, s, o, q.head()); err != nil {
			return err
		}
		m.inbox[i] = q.head().payload
		q.taken++
		m.wake(o.Rank, q)
	}
	carried, err := m.model.step(at, s, m.inbox)
	if err != nil {
		return err
	}
	for _, o := range s.Dsts {
		if o.Place.IsMessage() {
			q := m.queue(at.rank, o.Rank)
			q.messages[q.sent%plan.MinDepth] = message{at.step, o.Chunk, s.Count, carried, o.Place}
			q.sent++
			m.wake(o.Rank, q)
		}
	}
	return nil
}

func (m *machine) checkEnds(at position, s *plan.Step, o plan.Operand, sent *message) error {
	if sent.place != o.Place || sent.count != s.Count {
		return at.broke(Match, int(o.Chunk), "takes %d chunks as %s, but rank %d sent %d as %s in step %d",
			s.Count, placeNames[o.Place], o.Rank, sent.count, placeNames[sent.place], sent.step)
	}
	if !m.labelled || s.Count == 0 || sent.chunk == o.Chunk && s.Count == 1 {
		return nil
	}
	p, sender := m.plans[at.rank], &m.plans[o.Rank].Steps[sent.step]
	for j := range int(s.Count) {
		if theirs, ours := p.Chunk(sender, plan.Operand{Chunk: sent.chunk}, j), p.Chunk(s, o, j); theirs != ours {
			return at.broke(Length, ours, "rank %d sent it as chunk %d in step %d", o.Rank, theirs, sent.step)
		}
	}
	return nil
}

func (m *machine) wake(rank int32, q *queue) {
	if r := &m.ranks[rank]; r.waitsOn == q {
		r.waitsOn = nil
		m.runnable = append(m.runnable, rank)
	}
}

// deadlock follows the waits from a rank to their cause: a rank that has finished, or a cycle.
func (m *machine) deadlock(rank int32) error {
	const shown = 4
	awaited := func(rank int32) plan.Operand {
		r := m.ranks[rank]
		o, _ := operand(&m.plans[rank].Steps[r.step], r.ready)
		return o
	}
	for seen := make([]bool, len(m.ranks)); !seen[rank] && m.ranks[awaited(rank).Rank].waitsOn != nil; rank = awaited(rank).Rank {
		seen[rank] = true
	}
	var text strings.Builder
	for i, waiter := 0, rank; ; i++ {
		need := "a message from"
		if m.ranks[waiter].waitsOn.from == waiter {
			need = "room at"
		}
		waiter = awaited(waiter).Rank
		fmt.Fprintf(&text, "waits for %s rank %d", need, waiter)
		switch {
		case m.ranks[waiter].waitsOn == nil:
			text.WriteString(", which has finished")
		case waiter == rank:
		case i+1 == shown:
			text.WriteString(", and so on in a cycle")
		default:
			fmt.Fprintf(&text, ", which in step %d ", m.ranks[waiter].step)
			continue
		}
		return position{rank, int32(m.ranks[rank].step)}.broke(Deadlock, int(awaited(rank).Chunk), "%s", text.String())
	}
}
