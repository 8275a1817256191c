package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// localBuilder builds the steps of the hierarchical all-reduce that stay within a
// host. Its units are channels, and each channel has a leader on the host.
//
// A channel crosses between two NUMA nodes, and between two caches of a node, only
// once in each direction. To that end the host is split into parts, first by node
// and then by cache. In each part that does not contain a channel's leader, one
// rank acts as a proxy: it leads the channel within its part, and exchanges one
// message each way with the real leader.
type localBuilder struct {
	*builder
	caches        []int // by rank; may be nil
	channelChunks int
}

// A leader is the rank that collects a group's contributions to a channel, and hands out the result.
// No rank occurs twice in a list of leaders, so one list puts at most one message in any queue.
type leader struct{ channel, rank int }

func leaderOf(channel int, leaders []leader) leader {
	return leaders[slices.IndexFunc(leaders, func(l leader) bool { return l.channel == channel })]
}

// A part is the ranks of one node or one cache, with who leads each channel among them.
type part struct {
	ranks []int
	// leaders has the channels whose real leaders are in the part.
	leaders []leader
	// proxies has the other channels. There may be more of those than ranks, so they come in several lists.
	proxies [][]leader
}

// split divides a whole host into its nodes, or a single node into its caches.
func (c localBuilder) split(group host) [][]int {
	if len(group) > 1 {
		return group
	}
	return byCache(group[0], c.caches)
}

// assignProxies returns this rank's part. If this rank leads a channel, it also
// returns the messages from or to that channel's proxies in the other parts.
func (c localBuilder) assignProxies(parts [][]int, leaders []leader) (own part, proxyMessages []plan.Operand) {
	for _, ranks := range parts {
		var inside, proxies []leader
		for _, l := range leaders {
			if slices.Contains(ranks, l.rank) {
				inside = append(inside, l)
				continue
			}
			proxy := leader{l.channel, ranks[len(proxies)%len(ranks)]}
			proxies = append(proxies, proxy)
			if l.rank == c.rank() {
				proxyMessages = append(proxyMessages, c.message(proxy, len(ranks)))
			}
		}
		if slices.Contains(ranks, c.rank()) {
			own = part{ranks, inside, slices.Collect(slices.Chunk(proxies, len(ranks)))}
		}
	}
	return own, proxyMessages
}

// message returns the operand that carries a channel from or to its leader.
func (c localBuilder) message(l leader, weight int) plan.Operand {
	return plan.Operand{Place: plan.Peer, Rank: int32(l.rank), Chunk: int32(l.channel * c.channelChunks), Weight: int32(weight)}
}

func (c localBuilder) subgroup(ranks []int) *builder {
	b := c.builder.subgroup(ranks)
	b.unit = c.channelChunks
	b.stage = c.stage
	return b
}

// A leaderStep adds the step that a channel's leader runs. It is given the step's
// sources in a reduction, and its destinations in a broadcast.
type leaderStep func(b *builder, channel int, operands []plan.Operand)

// reduceToLeaders brings a group's contributions to each channel to that channel's leader, which runs finish on them.
func (c localBuilder) reduceToLeaders(group host, leaders []leader, finish leaderStep) {
	parts := c.split(group)
	if len(parts) == 1 {
		b := c.subgroup(parts[0])
		channel, others := b.orderLeaders(leaders, 1)
		for _, l := range others {
			b.copy(b.in(l.channel), c.message(l, 1))
		}
		if channel != none {
			finish(b, channel, b.contributions(plan.Peer, channel))
		}
		return
	}
	own, fromProxies := c.assignProxies(parts, leaders)
	for _, proxies := range own.proxies {
		c.reduceToLeaders(host{own.ranks}, proxies, func(b *builder, channel int, srcs []plan.Operand) {
			toLeader := c.message(leaderOf(channel, leaders), len(own.ranks))
			b.reduce(srcs, toLeader)
		})
	}
	c.reduceToLeaders(host{own.ranks}, own.leaders, func(b *builder, channel int, srcs []plan.Operand) {
		finish(b, channel, append(srcs, fromProxies...))
	})
}

// broadcast copies each channel to all ranks of a group. Its leader runs start on the messages to the others.
func (c localBuilder) broadcast(group host, leaders []leader, start leaderStep) {
	parts := c.split(group)
	if len(parts) == 1 {
		b := c.subgroup(parts[0])
		channel, others := b.orderLeaders(leaders, -1)
		if channel != none {
			start(b, channel, b.others(plan.Peer, channel))
		}
		for _, l := range others {
			b.copy(c.message(l, 1), b.out(l.channel))
		}
		return
	}
	own, toProxies := c.assignProxies(parts, leaders)
	c.broadcast(host{own.ranks}, own.leaders, func(b *builder, channel int, dsts []plan.Operand) {
		start(b, channel, slices.Concat(toProxies, dsts))
	})
	for _, proxies := range own.proxies {
		c.broadcast(host{own.ranks}, proxies, func(b *builder, channel int, dsts []plan.Operand) {
			fromLeader := c.message(leaderOf(channel, leaders), 1)
			b.copy(fromLeader, b.outAnd(channel, dsts)...)
		})
	}
}

// orderLeaders returns the channel that this rank leads, or none. It also returns the
// other leaders, ordered by their distance from this rank in a direction, which is 1 or -1.
func (b *builder) orderLeaders(leaders []leader, direction int) (ownChannel int, others []leader) {
	channels := make(map[int]int, len(leaders)) // by leading rank
	for _, l := range leaders {
		channels[l.rank] = l.channel
	}
	for d := 1; d < b.size(); d++ {
		rank := b.ranks[b.index(d*direction)]
		if channel, ok := channels[rank]; ok {
			others = append(others, leader{channel, rank})
		}
	}
	if channel, ok := channels[b.rank()]; ok {
		return channel, others
	}
	return none, others
}
