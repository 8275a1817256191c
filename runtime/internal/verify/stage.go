package verify

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// backlog is the most that a staged plan may send to one rank of another host in
// a pass, in messages of full Span. The link holds two passes' worth.
const backlog = 2

func (c Call) crosses(from, to int32) bool { return c.Hosts != nil && c.Hosts[from] != c.Hosts[to] }

// checkStages checks the contract of plan.Step.Stage, for plans whose messages match.
func checkStages(c Call, plans []*plan.Plan) error {
	last := 0
	for rank, p := range plans {
		for i := range p.Steps {
			if stage := p.Steps[i].Stage; stage < 0 || i > 0 && stage < p.Steps[i-1].Stage {
				return position{int32(rank), int32(i)}.broke(Stage, None, "falls to stage %d", stage)
			}
		}
		last = max(last, p.Stages())
	}
	if last == 0 {
		return nil
	}
	s := skew{Call: c, plans: plans}
	if err := s.checkRoutes(); err != nil {
		return err
	}
	// Too few segments to fill the stages, and then enough if that takes little time.
	const quick = 1 << 14
	uses := 1
	for _, some := range s.uses {
		uses += len(some)
	}
	for _, segments := range slices.Compact([]int{2, min(last+2, max(quick/uses, 2))}) {
		if err := s.run(segments); err != nil {
			return err
		}
	}
	return nil
}

// stamp names a message by its segment and its number in the route.
type stamp struct{ segment, number int32 }

// route is the messages from one rank to another.
type route struct {
	from, to int32
	crosses  bool
	stages   []int32 // at which each is sent
	chunks   int
	taken    int
	lag      int32
	queue    []stamp
}

// use is an operand that is a message.
type use struct {
	*route
	number, step int32
	direction
}

// skew runs several segments in the engine's order. It needs no symbols: a step
// touches only its own segment, so the result is right if each takes its own messages.
type skew struct {
	Call
	plans  []*plan.Plan
	routes []*route // by sender, then receiver; made on first use
	uses   [][]use  // by rank, in the order of waiting
}

func (s *skew) route(from, to int32) *route {
	r := &s.routes[int(from)*len(s.plans)+int(to)]
	if *r == nil {
		*r = &route{from: from, to: to, crosses: s.crosses(from, to)}
	}
	return *r
}

func (s *skew) checkRoutes() error {
	n := len(s.plans)
	s.routes, s.uses = make([]*route, n*n), make([][]use, n)
	for rank, p := range s.plans {
		s.uses[rank] = make([]use, 0, 2*len(p.Steps))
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
			at, lag := position{int32(rank), u.step}, s.plans[rank].Steps[u.step].Stage-u.stages[u.number]
			switch {
			case lag < 0 || lag > 1 || lag == 1 && !u.crosses:
				return at.broke(Stage, None, "takes a message %d stages after rank %d sent it", lag, u.from)
			case u.number > 0 && lag != u.lag:
				return at.broke(Stage, None, "takes messages of rank %d both %d and %d stages later", u.from, u.lag, lag)
			}
			u.lag = lag
		}
	}
	return nil
}

func (s *skew) addUses(at position, p *plan.Plan) error {
	step := &p.Steps[at.step]
	for k := range len(step.Srcs) + len(step.Dsts) {
		switch o, d := operand(step, k); {
		case o.Place == plan.Scratch:
			return at.broke(Stage, int(o.Chunk), "uses Scratch, which holds one segment")
		case o.Place == plan.PingPong:
			return at.broke(Stage, int(o.Chunk), "uses Swap, whose turns stages do not keep")
		case !o.Place.IsMessage():
		case d == source:
			r := s.route(o.Rank, at.rank)
			s.uses[at.rank] = append(s.uses[at.rank], use{r, int32(r.taken), at.step, d})
			r.taken++
		default:
			r := s.route(at.rank, o.Rank)
			s.uses[at.rank] = append(s.uses[at.rank], use{r, int32(len(r.stages)), at.step, d})
			r.stages = append(r.stages, step.Stage)
			if r.chunks += int(step.Count); r.crosses && r.chunks > backlog*p.MessageChunks {
				return at.broke(Stage, int(o.Chunk), "sends rank %d over %d full messages in a pass", o.Rank, backlog)
			}
		}
	}
	return nil
}

// cursor is a rank's next use, and its first that has segments left.
type cursor struct{ pass, use, first int }

// run has queues of plan.MinDepth within a host, and unbounded ones between hosts.
func (s *skew) run(segments int) error {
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
			return position{int32(rank), s.uses[rank][c.use].step}.broke(Deadlock, None, "waits for ever in pass %d of a call of %d segments", c.pass, segments)
		}
	}
	return nil
}

// advance runs a rank until it waits or has finished.
func (s *skew) advance(rank int, c *cursor, segments int) error {
	p, uses := s.plans[rank], s.uses[rank]
	for ; c.pass < segments+p.Stages(); c.pass, c.use = c.pass+1, c.first {
		for c.use < len(uses) {
			step, end := uses[c.use].step, c.use
			for end < len(uses) && uses[end].step == step {
				end++
			}
			segment := c.pass - int(p.Steps[step].Stage)
			if segment < 0 {
				break
			}
			if slices.ContainsFunc(uses[c.use:end], use.waits) {
				return nil
			}
			for _, u := range uses[c.use:end] {
				if err := u.pass(int32(segment)); err != nil {
					return err
				}
			}
			if c.use = end; segment == segments-1 {
				c.first = end
			}
		}
	}
	return nil
}

func (u use) waits() bool {
	if u.direction == source {
		return len(u.queue) == 0
	}
	return !u.crosses && len(u.queue) == plan.MinDepth
}

// pass sends or takes the message.
func (u use) pass(segment int32) error {
	due := stamp{segment, u.number}
	if u.direction == destination {
		u.queue = append(u.queue, due)
		return nil
	}
	if head := u.queue[0]; head != due {
		return position{u.to, u.step}.broke(Stage, None, "on segment %d, takes what rank %d sent as message %d of segment %d", segment, u.from, head.number, head.segment)
	}
	u.queue = u.queue[1:]
	return nil
}
