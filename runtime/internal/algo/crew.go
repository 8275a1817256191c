package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// crew builds the steps within a host, whose units are lanes. A lane crosses between two
// NUMA nodes, and between two caches of a node, once each way: in each that
// lacks the lane's head, one rank is its agent.
type crew struct {
	*builder
	caches []int // by rank; may be nil
	chunks int   // in a lane
}

// A duty is a lane and the rank where a group's part of it comes together. No rank has two
// in one list, so no queue holds more than one message of a list.
type duty struct{ lane, head int }

// division is a group's duties as one of its parts sees them.
type division struct {
	ranks   []int
	own     []duty   // whose heads are in the part
	foreign [][]duty // the others in shifts, each with its agent as its head
}

// parts splits a group that is a whole host into nodes, and a node into caches.
func (c crew) parts(group host) [][]int {
	if len(group) > 1 {
		return group
	}
	return byCache(group[0], c.caches)
}

// divide returns this rank's part, and the other parts' agents for the duty that this rank is head of.
func (c crew) divide(parts [][]int, duties []duty) (mine division, agents []plan.Operand) {
	for _, ranks := range parts {
		d := division{ranks: ranks}
		var others []duty
		for _, task := range duties {
			if slices.Contains(ranks, task.head) {
				d.own = append(d.own, task)
				continue
			}
			agent := duty{task.lane, ranks[len(others)%len(ranks)]}
			if others = append(others, agent); task.head == c.rank() && !slices.Contains(ranks, c.rank()) {
				agents = append(agents, c.message(agent, len(ranks)))
			}
		}
		if slices.Contains(ranks, c.rank()) {
			mine, mine.foreign = d, slices.Collect(slices.Chunk(others, len(ranks)))
		}
	}
	return mine, agents
}

// message is a lane on its way from or to a duty's head.
func (c crew) message(d duty, weight int) plan.Operand {
	return plan.Operand{Place: plan.Peer, Rank: int32(d.head), Chunk: int32(d.lane * c.chunks), Weight: int32(weight)}
}

func (c crew) among(ranks []int) *builder {
	b := c.builder.among(ranks)
	b.unit, b.stage = c.chunks, c.stage
	return b
}

func dutyFor(lane int, duties []duty) duty {
	return duties[slices.IndexFunc(duties, func(d duty) bool { return d.lane == lane })]
}

// reduce brings each lane's contributions from a group to its head, which passes them to fold.
func (c crew) reduce(group host, duties []duty, fold func(b *builder, lane int, srcs []plan.Operand)) {
	parts := c.parts(group)
	if len(parts) == 1 {
		b := c.among(parts[0])
		own, others := b.around(duties, 1)
		for _, d := range others {
			b.move(b.in(d.lane), c.message(d, 1))
		}
		if own >= 0 {
			fold(b, own, b.contributions(plan.Peer, own))
		}
		return
	}
	part, agents := c.divide(parts, duties)
	for _, shift := range part.foreign {
		c.reduce(host{part.ranks}, shift, func(b *builder, lane int, srcs []plan.Operand) {
			b.step(1, srcs, list(c.message(dutyFor(lane, duties), len(part.ranks))))
		})
	}
	c.reduce(host{part.ranks}, part.own, func(b *builder, lane int, srcs []plan.Operand) { fold(b, lane, append(srcs, agents...)) })
}

// share copies each lane to all of a group. Its head passes their messages to hand.
func (c crew) share(group host, duties []duty, hand func(b *builder, lane int, dsts []plan.Operand)) {
	parts := c.parts(group)
	if len(parts) == 1 {
		b := c.among(parts[0])
		own, others := b.around(duties, -1)
		if own >= 0 {
			hand(b, own, b.others(plan.Peer, own))
		}
		for _, d := range others {
			b.move(c.message(d, 1), b.out(d.lane))
		}
		return
	}
	part, agents := c.divide(parts, duties)
	c.share(host{part.ranks}, part.own, func(b *builder, lane int, dsts []plan.Operand) { hand(b, lane, slices.Concat(agents, dsts)) })
	for _, shift := range part.foreign {
		c.share(host{part.ranks}, shift, func(b *builder, lane int, dsts []plan.Operand) {
			b.move(c.message(dutyFor(lane, duties), 1), append(list(b.out(lane)), dsts...)...)
		})
	}
}

// around returns the lane that this rank is head of, or -1, and the other duties by their heads' distance in one direction.
func (b *builder) around(duties []duty, direction int) (own int, others []duty) {
	lanes := make(map[int]int, len(duties))
	for _, d := range duties {
		lanes[d.head] = d.lane
	}
	for d := 1; d < b.size(); d++ {
		head := b.ranks[b.index(d*direction)]
		if lane, ok := lanes[head]; ok {
			others = append(others, duty{lane, head})
		}
	}
	if own, ok := lanes[b.rank()]; ok {
		return own, others
	}
	return -1, others
}
