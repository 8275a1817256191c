package sim

import (
	"context"
	"errors"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// errTooLarge says that an algorithm cannot be simulated on a cluster.
var errTooLarge = errors.New("too large")

// mostUses bounds a program's memory, to a few hundred megabytes.
const mostUses = 1 << 23

// program is ranks' plans, with all that does not bear on time left out.
type program struct {
	cut    bool
	stages int
	// folded says that the ranks of one host stand for those of all.
	folded bool
	ranks  []script
	routes []route
	uses   int // of routes, by all steps
}

// script is one rank's part.
type script struct {
	seat
	steps []step
	uses  []int32 // each step's routes: its sources, then its destinations
}

type step struct {
	stage, chunk, count int32
	srcs, dsts          int32 // that are messages
	operands            int32
}

// medium is what a route's messages go through.
type medium uint8

const (
	sameNode medium = iota
	otherNode
	loopback
	network
)

func (m medium) isSocket() bool { return m >= loopback }

// route joins two of a program's ranks, one way.
type route struct {
	from, to int32
	medium   medium
}

func (m *model) medium(from, to int) medium {
	switch {
	case m.hosts[from] != m.hosts[to]:
		return network
	case m.settings.LocalTCP:
		return loopback
	case m.nodes[from] != m.nodes[to]:
		return otherNode
	}
	return sameNode
}

// compiler turns plans into a program.
type compiler struct {
	*model
	*program
	symmetry symmetry
	known    map[[3]int32]int32 // routes, by their ends and the offset between their hosts
}

// compile takes all ranks' plans or, with a symmetry, those of the first host.
func (e *estimator) compile(ctx context.Context, by symmetry) (*program, error) {
	c := compiler{e.model, &program{cut: plan.IsCut(e.collective), folded: by != nil}, by, map[[3]int32]int32{}}
	for rank, host := range e.hosts {
		if by != nil && host != 0 {
			continue
		}
		if c.add(rank, e.plan(rank)); c.uses > mostUses {
			return nil, errTooLarge
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return c.program, nil
}

func (c *compiler) add(rank int, p *plan.Plan) {
	sc := script{seat: c.seats[rank], steps: make([]step, len(p.Steps))}
	for i := range p.Steps {
		from, s := &p.Steps[i], &sc.steps[i]
		*s = step{stage: from.Stage, chunk: from.Srcs[0].Chunk, count: from.Count, operands: int32(len(from.Srcs) + len(from.Dsts))}
		for _, o := range from.Srcs {
			if o.Place.IsMessage() {
				sc.uses, s.srcs = append(sc.uses, c.route(int(o.Rank), rank)), s.srcs+1
			}
		}
		for _, o := range from.Dsts {
			if o.Place.IsMessage() {
				sc.uses, s.dsts = append(sc.uses, c.route(rank, int(o.Rank))), s.dsts+1
			}
		}
	}
	c.ranks, c.uses, c.stages = append(c.ranks, sc), c.uses+len(sc.uses), max(c.stages, p.Stages())
}

// route numbers the one between two ranks. In a folded program, what the first
// host sends to the host at some offset comes back as what it takes from the
// host to which it is at that offset.
func (c *compiler) route(from, to int) int32 {
	key := [3]int32{int32(from), int32(to)}
	if c.folded {
		key = [3]int32{int32(c.seats[from].index), int32(c.seats[to].index), int32(c.symmetry(c.hosts[from], c.hosts[to], len(c.byHost)))}
	}
	number, ok := c.known[key]
	if !ok {
		number = int32(len(c.routes))
		c.known[key], c.routes = number, append(c.routes, route{key[0], key[1], c.medium(from, to)})
	}
	return number
}

// bytes is what a step handles of a segment. The ranks of a folded program stand
// for others with other chunks, so each chunk counts as the longest.
func (p *program) bytes(s *step, seg *plan.Segment) int {
	switch {
	case !p.cut:
		return int(s.count) * seg.Length
	case p.folded:
		return min(int(s.count)*seg.Chunk, seg.Length)
	}
	return max(min(int(s.count)*seg.Chunk, seg.Length-int(s.chunk)*seg.Chunk), 0)
}
