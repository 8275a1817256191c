package verify

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// maxMessagesPerPass is how many messages of the greatest size a staged plan may send to
// one remote rank in a pass. A link between hosts buffers what two passes send.
const maxMessagesPerPass = 2

func (c Call) crosses(from, to int32) bool { return c.Hosts != nil && c.Hosts[from] != c.Hosts[to] }

// checkStages checks the contract of plan.Step.Stage, in plans whose messages are known to match.
func checkStages(c Call, plans []*plan.Plan) error {
	last := 0
	for rank, p := range plans {
		for i := range p.Steps {
			if stage := p.Steps[i].Stage; stage < 0 || i > 0 && stage < p.Steps[i-1].Stage {
				return position{int32(rank), int32(i)}.violation(Stage, None, "falls to stage %d", stage)
			}
		}
		last = max(last, p.Stages())
	}
	if last == 0 {
		return nil
	}
	s := pipeline{Call: c, plans: plans}
	if err := s.checkRoutes(); err != nil {
		return err
	}
	// The first run has too few segments to fill the stages. The second has enough, unless that would take too long.
	const maxWork = 1 << 14
	uses := 1
	for _, some := range s.uses {
		uses += len(some)
	}
	for _, segments := range slices.Compact([]int{2, min(last+2, max(maxWork/uses, 2))}) {
		if err := s.run(segments); err != nil {
			return err
		}
	}
	return nil
}

// messageID names a message by its segment and its number in the route.
type messageID struct{ segment, number int32 }

// route is the messages that one rank sends to another in a segment.
type route struct {
	from, to int32
	crosses  bool
	stages   []int32 // the stage that sends each message
	chunks   int     // in all its messages
	received int     // the receives counted so far
	lag      int32   // the stages between a send and its receive
	queue    []messageID
}

// messageUse is an operand that is a message.
type messageUse struct {
	*route
	number, step int32
	direction
}

// pipeline runs several segments in the engine's order. It needs no symbols, because a step
// touches only its own segment. The result is therefore right if each segment receives its own messages.
type pipeline struct {
	Call
	plans  []*plan.Plan
	routes []*route       // by sender, then receiver; made on first use
	uses   [][]messageUse // by rank, in the order in which the rank waits for them
}

func (s *pipeline) route(from, to int32) *route {
	r := &s.routes[int(from)*len(s.plans)+int(to)]
	if *r == nil {
		*r = &route{from: from, to: to, crosses: s.crosses(from, to)}
	}
	return *r
}

// checkRoutes lists the routes and the uses, and checks the lag of each message.
func (s *pipeline) checkRoutes() error {
	n := len(s.plans)
	s.routes, s.uses = make([]*route, n*n), make([][]messageUse, n)
	for rank, p := range s.plans {
		s.uses[rank] = make([]messageUse, 0, 2*len(p.Steps))
		for i := range p.Steps {
			if err := s.addUses(position{int32(rank), int32(i)}, p); err != nil {
				return err
			}
		}
	}
	for rank, uses := range s.uses {
		for _, u := range uses {
			if u.direction == destination {
				continue
			}
			at := position{int32(rank), u.step}
			lag := s.plans[rank].Steps[u.step].Stage - u.stages[u.number]
			switch {
			case lag < 0 || lag > 1 || lag == 1 && !u.crosses:
				return at.violation(Stage, None, "receives a message %d stages after rank %d sent it", lag, u.from)
			case u.number > 0 && lag != u.lag:
				return at.violation(Stage, None, "receives messages of rank %d both %d and %d stages later", u.from, u.lag, lag)
			}
			u.lag = lag
		}
	}
	return nil
}

func (s *pipeline) addUses(at position, p *plan.Plan) error {
	step := &p.Steps[at.step]
	for k := range len(step.Srcs) + len(step.Dsts) {
		switch o, d := operand(step, k); {
		case o.Place == plan.Scratch:
			return at.violation(Stage, int(o.Chunk), "uses Scratch, which holds one segment")
		case o.Place == plan.PingPong:
			return at.violation(Stage, int(o.Chunk), "uses PingPong, whose alternation stages would break")
		case !o.Place.IsMessage():
		case d == source:
			r := s.route(o.Rank, at.rank)
			s.uses[at.rank] = append(s.uses[at.rank], messageUse{r, int32(r.received), at.step, d})
			r.received++
		default:
			r := s.route(at.rank, o.Rank)
			s.uses[at.rank] = append(s.uses[at.rank], messageUse{r, int32(len(r.stages)), at.step, d})
			r.stages = append(r.stages, step.Stage)
			r.chunks += int(step.Count)
			if r.crosses && r.chunks > maxMessagesPerPass*p.MessageChunks {
				return at.violation(Stage, int(o.Chunk), "sends rank %d over %d full messages in a pass", o.Rank, maxMessagesPerPass)
			}
		}
	}
	return nil
}

// cursor is how far a rank has got.
type cursor struct {
	pass  int
	use   int // the index of its next use of a message
	first int // the index of its first use that has segments left
}

// run runs a call of so many segments. Queues hold plan.MinDepth messages within a host, and any number between hosts.
func (s *pipeline) run(segments int) error {
	cursors := make([]cursor, len(s.plans))
	for moved := true; moved; {
		moved = false
		for rank := range cursors {
			before := cursors[rank]
			if err := s.advance(rank, &cursors[rank], segments); err != nil {
				return err
			}
			moved = moved || cursors[rank] != before
		}
	}
	for rank, c := range cursors {
		if c.pass < segments+s.plans[rank].Stages() {
			return position{int32(rank), s.uses[rank][c.use].step}.violation(Deadlock, None, "waits for ever in pass %d of a call of %d segments", c.pass, segments)
		}
	}
	return nil
}

// advance runs a rank until it waits or has finished.
func (s *pipeline) advance(rank int, c *cursor, segments int) error {
	p, uses := s.plans[rank], s.uses[rank]
	for ; c.pass < segments+p.Stages(); c.pass++ {
		for c.use < len(uses) {
			step, end := uses[c.use].step, c.use
			for end < len(uses) && uses[end].step == step {
				end++
			}
			segment := c.pass - int(p.Steps[step].Stage)
			if segment < 0 {
				break
			}
			if slices.ContainsFunc(uses[c.use:end], messageUse.mustWait) {
				return nil
			}
			for _, u := range uses[c.use:end] {
				if err := u.transmit(int32(segment)); err != nil {
					return err
				}
			}
			c.use = end
			if segment == segments-1 {
				c.first = end
			}
		}
		c.use = c.first
	}
	return nil
}

func (u messageUse) mustWait() bool {
	if u.direction == source {
		return len(u.queue) == 0
	}
	return !u.crosses && len(u.queue) == plan.MinDepth
}

// transmit sends or receives the message.
func (u messageUse) transmit(segment int32) error {
	id := messageID{segment, u.number}
	if u.direction == destination {
		u.queue = append(u.queue, id)
		return nil
	}
	if head := u.queue[0]; head != id {
		return position{u.to, u.step}.violation(Stage, None, "on segment %d, receives what rank %d sent as message %d of segment %d", segment, u.from, head.number, head.segment)
	}
	u.queue = u.queue[1:]
	return nil
}
