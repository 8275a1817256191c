package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// halvesAcross says whether hosts reduce by halving and doubling, and not in a ring.
func halvesAcross(hosts int) bool { return floorPow2(hosts) == hosts }

// lane returns the chunks in a lane of the hierarchy, and the hops between hosts that it makes.
func lane(hosts int, compress bool) (chunks, hops int) {
	if hosts > 1 && halvesAcross(hosts) && !compress {
		return hosts / 2, 2*rounds(hosts) - 1
	}
	return hosts, 2 * (hosts - 1)
}

// hierarchyAllReduce has one lane for each rank of the smallest host. On every
// host a lane's owner reduces it, all-reduces it with the other hosts' owners,
// and hands it to its neighbours. Each hop between hosts is a stage.
func hierarchyAllReduce(b *builder, r Request) {
	l := layoutOf(r)
	weights := make([]int, len(l))
	for i, h := range l {
		weights[i] = h.size()
	}
	lanes := slices.Min(weights)
	chunks, hops := lane(len(l), r.Compress)
	b.Chunks, b.Span, b.Lanes = lanes*chunks, chunks, len(l) > 1

	within := newCrew(b, l[r.Hosts[r.Rank]], lanes, chunks)
	within.reduce()
	if own := slices.Index(within.owners, r.Rank); own >= 0 && len(l) > 1 {
		owners := make([]int, len(l))
		for i, h := range l {
			owners[i] = h.spread(lanes)[own]
		}
		across := b.among(owners)
		across.first, across.weights, across.staged = own*chunks, weights, true
		if within.host.size() > 1 {
			across.input = plan.Output
		}
		switch {
		case r.Compress:
			across.ringAllReduce(plan.Lossy)
		case halvesAcross(len(l)):
			across.halvingAcross()
		default:
			across.ringAllReduce(plan.Peer)
		}
	}
	within.stage = int32(hops)
	within.share()
}

// crew builds the steps within a host. Its members are the ranks of this rank's
// NUMA node, and its units are lanes. For each lane that another node owns, one
// member is the agent, so that the lane crosses between two nodes once each way.
type crew struct {
	*builder
	host   host
	node   int   // index into host
	owners []int // by lane
}

func newCrew(b *builder, h host, lanes, chunks int) crew {
	node, _ := h.find(b.rank())
	c := crew{b.among(h[node]), h, node, h.spread(lanes)}
	c.unit = chunks
	return c
}

// shifts divides the lanes among a node's members. In a shift, member i handles
// the i-th lane, so no queue holds more than one message of it.
func (c crew) shifts(node int) (owned []int, foreign [][]int) {
	var others []int
	for lane, owner := range c.owners {
		if slices.Contains(c.host[node], owner) {
			owned = append(owned, lane)
		} else {
			others = append(others, lane)
		}
	}
	return owned, slices.Collect(slices.Chunk(others, len(c.host[node])))
}

// message is a lane on its way from or to a rank of another node.
func (c crew) message(rank, lane, weight int) plan.Operand {
	return plan.Operand{Place: plan.Peer, Rank: int32(rank), Chunk: int32(lane * c.unit), Weight: int32(weight)}
}

// agents lists the other nodes' agents for a lane that this node owns.
func (c crew) agents(lane int) (operands []plan.Operand) {
	for node, ranks := range c.host {
		if node != c.node {
			_, foreign := c.shifts(node)
			seat := slices.Index(slices.Concat(foreign...), lane) % len(ranks)
			operands = append(operands, c.message(ranks[seat], lane, len(ranks)))
		}
	}
	return operands
}

// reduce leaves each lane in its owner's Output, unless that is alone on the host.
func (c crew) reduce() {
	owned, foreign := c.shifts(c.node)
	for _, shift := range foreign {
		if c.dealLanes(shift); c.self < len(shift) {
			lane := shift[c.self]
			c.step(1, c.contributions(plan.Peer, lane), list(c.message(c.owners[lane], lane, c.size())))
		}
	}
	if c.dealLanes(owned); c.self < len(owned) && c.host.size() > 1 {
		lane := owned[c.self]
		c.step(1, append(c.contributions(plan.Peer, lane), c.agents(lane)...), list(c.out(lane)))
	}
}

// share copies each lane from its owner's Output to all the host's ranks.
func (c crew) share() {
	owned, foreign := c.shifts(c.node)
	if c.self < len(owned) && c.host.size() > 1 {
		lane := owned[c.self]
		c.move(c.out(lane), append(c.agents(lane), c.others(plan.Peer, lane)...)...)
	}
	c.collectLanes(owned)
	for _, shift := range foreign {
		if c.self < len(shift) {
			lane := shift[c.self]
			c.move(c.message(c.owners[lane], lane, 1), append(list(c.out(lane)), c.others(plan.Peer, lane)...)...)
		}
		c.collectLanes(shift)
	}
}

func (c crew) dealLanes(shift []int) {
	for d := 1; d < c.size(); d++ {
		if member := c.index(d); member < len(shift) {
			c.move(c.in(shift[member]), c.at(plan.Peer, member, shift[member]))
		}
	}
}

func (c crew) collectLanes(shift []int) {
	for d := 1; d < c.size(); d++ {
		if member := c.index(-d); member < len(shift) {
			c.move(c.at(plan.Peer, member, shift[member]), c.out(shift[member]))
		}
	}
}
