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
	// step runs a step. inbox[i] is the payload of source i, if that is a message.
	// The result is the payload of every message that the step sends.
	step(at position, s *plan.Step, inbox []payload) (payload, error)
	// checkResult is called once all ranks have finished.
	checkResult() error
}

type message struct {
	step, chunk, count int32 // the sender's
	payload            payload
	place              plan.Place
}

// queue carries messages from one rank to another. A message keeps its slot
// until the step that receives it has room for all that it sends.
type queue struct {
	messages       [plan.MinDepth]message
	received, sent uint32
	from, to       int32
}

func (q *queue) head() *message { return &q.messages[q.received%plan.MinDepth] }

// progress is how far a rank has got.
type progress struct {
	step    int
	ready   int    // how many of the step's operands, sources first, are known to be ready
	waitsOn *queue // nil if the rank can run, or has finished
}

// machine runs plans in the engine's order, on the smallest queues.
type machine struct {
	plans      []*plan.Plan
	model      model
	sameChunks bool // whether both ends of a message must name the same chunks
	ranks      []progress
	runnable   []int32
	queues     []*queue // by sender, then receiver; made on first use
	unused     []queue
	inbox      []payload
}

func run(c Call, plans []*plan.Plan, model model) error {
	n := len(plans)
	m := machine{
		plans: plans, model: model, sameChunks: c.lengthsDiffer() && !c.isAllToAllV(),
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
		if q != nil && q.received != q.sent {
			return position{q.from, q.head().step}.violation(Match, int(q.head().chunk), "rank %d never receives this message", q.to)
		}
	}
	return nil
}

// operand returns a step's i-th operand, counting the sources and then the destinations.
func operand(s *plan.Step, i int) (plan.Operand, direction) {
	if i < len(s.Srcs) {
		return s.Srcs[i], source
	}
	return s.Dsts[i-len(s.Srcs)], destination
}

func (m *machine) queue(from, to int32) *queue {
	q := &m.queues[int(from)*len(m.plans)+int(to)]
	if *q == nil {
		if len(m.unused) == 0 {
			m.unused = make([]queue, len(m.plans))
		}
		*q = &m.unused[0]
		m.unused = m.unused[1:]
		(*q).from, (*q).to = from, to
	}
	return *q
}

// advance runs a rank until it waits or has finished.
func (m *machine) advance(rank int32) error {
	r, steps := &m.ranks[rank], m.plans[rank].Steps
	for ; r.step < len(steps); r.step++ {
		s := &steps[r.step]
		for ; r.ready < len(s.Srcs)+len(s.Dsts); r.ready++ {
			r.waitsOn = m.blockingQueue(rank, s, r.ready)
			if r.waitsOn != nil {
				return nil
			}
		}
		if err := m.step(position{rank, int32(r.step)}, s); err != nil {
			return err
		}
		r.ready = 0
	}
	return nil
}

// blockingQueue returns the queue of a step's i-th operand if that is an empty source or a full destination, and otherwise nil.
func (m *machine) blockingQueue(rank int32, s *plan.Step, i int) *queue {
	switch o, d := operand(s, i); {
	case !o.Place.IsMessage():
	case d == source:
		if q := m.queue(o.Rank, rank); q.sent == q.received {
			return q
		}
	default:
		if q := m.queue(rank, o.Rank); q.sent-q.received == plan.MinDepth {
			return q
		}
	}
	return nil
}

// step runs a step that has nothing to wait for. It runs as a whole, so no rank sees it half done.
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
		q.received++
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

// checkEnds checks that the receiver of a message describes it as its sender did.
func (m *machine) checkEnds(at position, s *plan.Step, o plan.Operand, sent *message) error {
	if sent.place != o.Place || sent.count != s.Count {
		return at.violation(Match, int(o.Chunk), "receives %d chunks as %s, but rank %d sent %d as %s in step %d",
			s.Count, placeNames[o.Place], o.Rank, sent.count, placeNames[sent.place], sent.step)
	}
	if !m.sameChunks || s.Count == 0 || sent.chunk == o.Chunk && s.Count == 1 {
		return nil
	}
	p, sender := m.plans[at.rank], &m.plans[o.Rank].Steps[sent.step]
	for j := range int(s.Count) {
		if theirs, ours := p.Chunk(sender, plan.Operand{Chunk: sent.chunk}, j), p.Chunk(s, o, j); theirs != ours {
			return at.violation(Length, ours, "rank %d sent it as chunk %d in step %d", o.Rank, theirs, sent.step)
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
	const maxShown = 4
	awaited := func(rank int32) plan.Operand {
		r := m.ranks[rank]
		o, _ := operand(&m.plans[rank].Steps[r.step], r.ready)
		return o
	}
	seen := make([]bool, len(m.ranks))
	for !seen[rank] && m.ranks[awaited(rank).Rank].waitsOn != nil {
		seen[rank] = true
		rank = awaited(rank).Rank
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
		case i+1 == maxShown:
			text.WriteString(", and so on in a cycle")
		default:
			fmt.Fprintf(&text, ", which in step %d ", m.ranks[waiter].step)
			continue
		}
		return position{rank, int32(m.ranks[rank].step)}.violation(Deadlock, int(awaited(rank).Chunk), "%s", text.String())
	}
}
