package verify

import (
	"fmt"
	"slices"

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
	segment, step, chunk int32 // the sender's
	payload              payload
	place                plan.Place
}

// queue carries messages from one rank to another. A message keeps its slot
// until the step that receives it has room for all that it sends.
type queue struct {
	messages []message // the oldest first
	lag      int32     // the stages between a send and its receive
	hasLag   bool      // whether a message has been received, which sets lag
}

// progress is how far a rank has got.
type progress struct {
	pass, step int
	first      int    // the first step that has segments left
	ready      int    // how many of the step's operands, sources first, are known to be ready
	waitsOn    *queue // nil if the rank can run, or has finished
}

// machine runs plans in the engine's order, on the smallest queues.
type machine struct {
	Call
	plans    []*plan.Plan
	queues   []queue // by sender, then receiver
	inbox    []payload
	runnable []int32
	sent     int // the number of messages so far

	// These belong to one run.
	segments int
	model    model // may be nil
	ranks    []progress
}

func newMachine(c Call, plans []*plan.Plan) *machine {
	n := len(plans)
	return &machine{Call: c, plans: plans, queues: make([]queue, n*n), inbox: make([]payload, n+1)}
}

// runOverlapping runs several segments of plans with stages, after one segment has run. It needs no model, because
// a step touches only its own segment. The result is therefore right if each segment receives its own messages.
func (m *machine) runOverlapping() error {
	last := lastStage(m.plans)
	if last == 0 {
		return nil
	}
	// The first run has too few segments to fill the stages. The second has enough, unless that would take too long.
	const maxMessages = 1 << 13
	for _, segments := range slices.Compact([]int{2, min(last+2, max(maxMessages/max(m.sent, 1), 2))}) {
		if err := m.run(segments, nil); err != nil {
			return err
		}
	}
	return nil
}

// run runs a call of so many segments.
func (m *machine) run(segments int, model model) error {
	n := len(m.plans)
	m.segments, m.model, m.ranks = segments, model, make([]progress, n)
	for rank := range int32(n) {
		m.runnable = append(m.runnable, rank)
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
	for i, q := range m.queues {
		if len(q.messages) > 0 {
			return position{int32(i / n), q.messages[0].step}.violation(Match, int(q.messages[0].chunk), "rank %d never receives this message", i%n)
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

func (m *machine) queue(from, to int32) *queue { return &m.queues[int(from)*len(m.plans)+int(to)] }

// advance runs a rank until it waits or has finished.
func (m *machine) advance(rank int32) error {
	r, p := &m.ranks[rank], m.plans[rank]
	for ; r.pass < m.segments+p.Stages(); r.pass++ {
		for ; r.step < len(p.Steps) && int(p.Steps[r.step].Stage) <= r.pass; r.step++ {
			s := &p.Steps[r.step]
			for ; r.ready < len(s.Srcs)+len(s.Dsts); r.ready++ {
				r.waitsOn = m.blockingQueue(rank, s, r.ready)
				if r.waitsOn != nil {
					return nil
				}
			}
			segment := r.pass - int(s.Stage)
			if err := m.step(position{rank, int32(r.step)}, s, int32(segment)); err != nil {
				return err
			}
			r.ready = 0
			if segment == m.segments-1 {
				r.first = r.step + 1
			}
		}
		r.step = r.first
	}
	return nil
}

// blockingQueue returns the queue of a step's i-th operand if that is an empty source or a full destination, and otherwise nil.
func (m *machine) blockingQueue(rank int32, s *plan.Step, i int) *queue {
	switch o, d := operand(s, i); {
	case !o.Place.IsMessage():
	case d == source:
		if q := m.queue(o.Rank, rank); len(q.messages) == 0 {
			return q
		}
	case m.Depth == 0 && m.segments > 1 && m.crosses(rank, o.Rank): // Such a link has room; see maxMessagesPerPass.
	default:
		if q := m.queue(rank, o.Rank); len(q.messages) == max(m.Depth, plan.MinDepth) {
			return q
		}
	}
	return nil
}

// step runs a step that has nothing to wait for. It runs as a whole, so no rank sees it half done.
func (m *machine) step(at position, s *plan.Step, segment int32) (err error) {
	for i, o := range s.Srcs {
		if !o.Place.IsMessage() {
			continue
		}
		q := m.queue(o.Rank, at.rank)
		head := q.messages[0]
		if head.segment != segment {
			return at.violation(Stage, None, "on segment %d, receives what rank %d sent in step %d of segment %d", segment, o.Rank, head.step, head.segment)
		}
		if m.segments == 1 {
			if err := m.checkEnds(at, s, o, q); err != nil {
				return err
			}
		}
		m.inbox[i] = head.payload
		q.messages = slices.Delete(q.messages, 0, 1)
		m.wake(o.Rank, q)
	}
	var carried payload
	if m.model != nil {
		if carried, err = m.model.step(at, s, m.inbox); err != nil {
			return err
		}
	}
	for _, o := range s.Dsts {
		if o.Place.IsMessage() {
			q := m.queue(at.rank, o.Rank)
			q.messages = append(q.messages, message{segment, at.step, o.Chunk, carried, o.Place})
			m.sent++
			m.wake(o.Rank, q)
		}
	}
	return nil
}

// checkEnds checks that the receiver of a queue's oldest message describes it as its sender did, and in the right stage.
func (m *machine) checkEnds(at position, s *plan.Step, o plan.Operand, q *queue) error {
	sent := q.messages[0]
	p, sender := m.plans[at.rank], &m.plans[o.Rank].Steps[sent.step]
	lag := s.Stage - sender.Stage
	switch {
	case sent.place != o.Place || sender.Count != s.Count:
		return at.violation(Match, int(o.Chunk), "receives %d chunks as %s, but rank %d sent %d as %s in step %d",
			s.Count, placeNames[o.Place], o.Rank, sender.Count, placeNames[sent.place], sent.step)
	case lag < 0 || lag > 1 || lag == 1 && !m.crosses(o.Rank, at.rank):
		return at.violation(Stage, None, "receives a message %d stages after rank %d sent it", lag, o.Rank)
	case q.hasLag && lag != q.lag:
		return at.violation(Stage, None, "receives messages of rank %d both %d and %d stages later", o.Rank, q.lag, lag)
	}
	q.lag, q.hasLag = lag, true
	if !m.lengthsDiffer() || m.isPerPair() && !m.Collective.HasRoot() {
		return nil // The two ends need not name the same chunks.
	}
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
	awaited := func(rank int32) (plan.Operand, direction) {
		r := m.ranks[rank]
		return operand(&m.plans[rank].Steps[r.step], r.ready)
	}
	seen := make([]bool, len(m.ranks))
	first, _ := awaited(rank)
	for !seen[rank] && m.ranks[first.Rank].waitsOn != nil {
		seen[rank] = true
		rank = first.Rank
		first, _ = awaited(rank)
	}
	text := ""
	if m.segments > 1 {
		text = fmt.Sprintf("in pass %d of a call of %d segments, ", m.ranks[rank].pass, m.segments)
	}
	for i, waiter := 0, rank; ; i++ {
		o, d := awaited(waiter)
		waiter = o.Rank
		text += fmt.Sprintf("waits for %s rank %d", [...]string{source: "a message from", destination: "room at"}[d], waiter)
		switch {
		case m.ranks[waiter].waitsOn == nil:
			text += ", which has finished"
		case waiter == rank:
		case i+1 == maxShown:
			text += ", and so on in a cycle"
		default:
			text += fmt.Sprintf(", which in step %d ", m.ranks[waiter].step)
			continue
		}
		return position{rank, int32(m.ranks[rank].step)}.violation(Deadlock, int(first.Chunk), "%s", text)
	}
}
