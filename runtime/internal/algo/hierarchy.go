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
	b.Chunks, b.MessageChunks, b.HasChannels = lanes*chunks, chunks, len(l) > 1

	home, within := l[r.Hosts[r.Rank]], crew{b, r.Caches, chunks}
	var duties []duty
	for lane, owner := range home.spread(lanes) {
		duties = append(duties, duty{lane, owner})
	}
	if home.size() > 1 {
		within.reduce(home, duties, func(b *builder, lane int, srcs []plan.Operand) { b.step(1, srcs, list(b.out(lane))) })
	}
	if own := slices.Index(home.spread(lanes), r.Rank); own >= 0 && len(l) > 1 {
		owners := make([]int, len(l))
		for i, h := range l {
			owners[i] = h.spread(lanes)[own]
		}
		across := b.among(owners)
		across.first, across.weights, across.staged = own*chunks, weights, true
		if home.size() > 1 {
			across.input = plan.Output
		}
		switch {
		case r.Compress:
			across.ringAllReduce(plan.Compressed)
		case halvesAcross(len(l)):
			across.halvingAcross()
		default:
			across.ringAllReduce(plan.Peer)
		}
	}
	if b.stage = int32(hops); home.size() > 1 {
		within.share(home, duties, func(b *builder, lane int, dsts []plan.Operand) { b.move(b.out(lane), dsts...) })
	}
}
