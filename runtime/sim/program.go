package sim

import (
	"context"
	"math"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// maxUses bounds a program's memory, to a few gigabytes. All algorithms on 4,096 ranks are within it.
const maxUses = 1 << 26

// program holds the ranks' plans, without anything that does not affect their time.
// A use is one message operand of a step, and so one use of a route.
type program struct {
	partitioned bool // The buffer is divided into chunks, and has no blocks.
	stages      int
	// oneHost says that the ranks of one host stand for those of all.
	oneHost bool
	ranks   []rankProgram
	routes  []route
	uses    int // of routes, by all steps
}

// cost is the effort of a run. Routes count too, since each misses the caches.
func (p *program) cost(segments int) int {
	return int(min(int64(p.uses+2*len(p.routes))*int64(segments), math.MaxInt32>>1))
}

// usesOf counts a plan's operands that are messages.
func usesOf(p *plan.Plan) (uses int) {
	for i := range p.Steps {
		for _, operands := range [][]plan.Operand{p.Steps[i].Srcs, p.Steps[i].Dsts} {
			for _, o := range operands {
				if o.Place.IsMessage() {
					uses++
				}
			}
		}
	}
	return uses
}

// rankProgram is one rank's part.
type rankProgram struct {
	placement
	steps []step
	uses  []int32 // each step's routes: its sources, then its destinations
}

type step struct {
	stage, chunk, count int32
	srcs, dsts          int32 // the operands that are messages
	operands            int32
}

// continues reports whether two steps on blocks can count as one, since they are alike and have no messages.
func (s *step) continues(last *step) bool {
	return s.srcs+s.dsts+last.srcs+last.dsts == 0 && s.stage == last.stage && s.operands == last.operands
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
	// known finds a route's number by its ends and the offset between their hosts. Where most pairs of
	// ranks have a route, table takes its place. It holds each pair's route number plus 1, or 0.
	known map[[3]int32]int32
	table []int32
	steps []step // of the rank being added
}

// compile takes all ranks' plans or, with a symmetry, those of the first host.
func (e *estimator) compile(ctx context.Context, by symmetry) (*program, error) {
	c := compiler{model: e.model, program: &program{partitioned: plan.IsPartitioned(e.collective), oneHost: by != nil}, symmetry: by, known: map[[3]int32]int32{}}
	if pairs := len(e.hosts) * len(e.hosts); by == nil && e.guess >= pairs {
		c.table = make([]int32, pairs)
	}
	for rank, host := range e.hosts {
		if by != nil && host != 0 {
			continue
		}
		c.add(rank, e.plan(rank))
		if c.uses > maxUses {
			return nil, errTooLarge
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if c.table != nil {
		c.sortRoutes()
	}
	return c.program, nil
}

// sortRoutes numbers routes by the distance between their ends. Ranks work on
// about the same distance at a time, so a run then stays in the caches.
func (c *compiler) sortRoutes() {
	n := len(c.hosts)
	numbers := make([]int32, len(c.routes)) // the new number of each old one
	sorted := make([]route, 0, len(c.routes))
	for distance := range n {
		for from := range n {
			if old := c.table[from*n+(from+distance)%n] - 1; old >= 0 {
				numbers[old] = int32(len(sorted))
				sorted = append(sorted, c.routes[old])
			}
		}
	}
	c.routes = sorted
	for _, sc := range c.ranks {
		for i, old := range sc.uses {
			sc.uses[i] = numbers[old]
		}
	}
}

func (c *compiler) add(rank int, p *plan.Plan) {
	sc := rankProgram{placement: c.placements[rank], uses: make([]int32, 0, usesOf(p))}
	c.steps = c.steps[:0]
	for i := range p.Steps {
		from := &p.Steps[i]
		s := step{stage: from.Stage, count: from.Count, operands: int32(len(from.Srcs) + len(from.Dsts))}
		if c.partitioned {
			s.chunk = from.Srcs[0].Chunk
		}
		for _, o := range from.Srcs {
			if o.Place.IsMessage() {
				sc.uses = append(sc.uses, c.route(int(o.Rank), rank))
				s.srcs++
			}
		}
		for _, o := range from.Dsts {
			if o.Place.IsMessage() {
				sc.uses = append(sc.uses, c.route(rank, int(o.Rank)))
				s.dsts++
			}
		}
		if last := len(c.steps) - 1; last >= 0 && !c.partitioned && !c.plain && s.continues(&c.steps[last]) {
			c.steps[last].count += s.count
		} else {
			c.steps = append(c.steps, s)
		}
	}
	// Ranks with the same steps share them, which keeps them in the caches.
	if last := len(c.ranks) - 1; last >= 0 && slices.Equal(c.ranks[last].steps, c.steps) {
		sc.steps = c.ranks[last].steps
	} else {
		sc.steps = slices.Clone(c.steps)
	}
	c.ranks = append(c.ranks, sc)
	c.uses += len(sc.uses)
	c.stages = max(c.stages, p.Stages())
}

// route returns the number of the route between two ranks. In a one-host program, what the
// host sends to the host at some offset stands for what it receives from the opposite offset.
func (c *compiler) route(from, to int) int32 {
	if c.table != nil {
		entry := &c.table[from*len(c.hosts)+to]
		if *entry == 0 {
			c.routes = append(c.routes, route{int32(from), int32(to), c.medium(from, to)})
			*entry = int32(len(c.routes))
		}
		return *entry - 1
	}
	key := [3]int32{int32(from), int32(to)}
	if c.oneHost {
		key = [3]int32{int32(c.placements[from].index), int32(c.placements[to].index), int32(c.symmetry(c.hosts[from], c.hosts[to], len(c.byHost)))}
	}
	number, ok := c.known[key]
	if !ok {
		number = int32(len(c.routes))
		c.known[key] = number
		c.routes = append(c.routes, route{key[0], key[1], c.medium(from, to)})
	}
	return number
}

// bytes is what a step handles of a segment. The ranks of a one-host program stand
// for others with other chunks, so each chunk counts as the longest.
func (p *program) bytes(s *step, seg *plan.Segment) int {
	switch {
	case !p.partitioned:
		return int(s.count) * seg.Length
	case p.oneHost:
		return min(int(s.count)*seg.Chunk, seg.Length)
	}
	return max(min(int(s.count)*seg.Chunk, seg.Length-int(s.chunk)*seg.Chunk), 0)
}
