package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// halvesAcross reports whether so many hosts all-reduce by halving and doubling, and not in a ring.
func halvesAcross(hosts int) bool { return floorPow2(hosts) == hosts }

// channelSize returns the number of chunks in a channel of the hierarchy, and of the hops that it makes between hosts.
func channelSize(hosts int, compress bool) (chunks, hops int) {
	if hosts > 1 && halvesAcross(hosts) && !compress {
		return hosts / 2, 2*rounds(hosts) - 1
	}
	return hosts, 2 * (hosts - 1)
}

// hierarchyAllReduce divides a segment into one channel for each rank of the smallest
// host. On every host, a channel's leader reduces the local contributions, all-reduces
// the result with the other hosts' leaders, and broadcasts that to its local peers.
// Each hop between hosts is a stage.
func hierarchyAllReduce(b *builder, r Request) {
	l := layoutOf(r)
	hostSizes := make([]int, len(l))
	for i, h := range l {
		hostSizes[i] = h.size()
	}
	channels := slices.Min(hostSizes)
	channelChunks, hops := channelSize(len(l), r.Compress)
	b.Chunks = channels * channelChunks
	b.MessageChunks = channelChunks
	b.HasChannels = len(l) > 1

	ownHost := l[r.Hosts[r.Rank]]
	hasLocalPeers := ownHost.size() > 1
	local := localBuilder{b, r.Caches, channelChunks}
	var leaders []leader
	ownChannel := none
	for channel, rank := range ownHost.roundRobin(channels) {
		leaders = append(leaders, leader{channel, rank})
		if rank == r.Rank {
			ownChannel = channel
		}
	}

	if hasLocalPeers {
		local.reduceToLeaders(ownHost, leaders, func(b *builder, channel int, srcs []plan.Operand) {
			b.reduce(srcs, b.out(channel))
		})
	}
	if ownChannel != none && len(l) > 1 {
		group := make([]int, len(l))
		for i, h := range l {
			group[i] = h.roundRobin(channels)[ownChannel]
		}
		across := b.subgroup(group)
		across.first = ownChannel * channelChunks
		across.weights = hostSizes
		across.staged = true
		if hasLocalPeers {
			across.input = plan.Output
		}
		across.allReduceAcrossHosts(r.Compress)
	}
	if hasLocalPeers {
		b.stage = int32(hops)
		local.broadcast(ownHost, leaders, func(b *builder, channel int, dsts []plan.Operand) {
			b.copy(b.out(channel), dsts...)
		})
	}
}

// allReduceAcrossHosts all-reduces one channel in a group that has one member on each host.
func (b *builder) allReduceAcrossHosts(compress bool) {
	switch {
	case compress:
		b.ringAllReduce(plan.Compressed)
	case halvesAcross(b.size()):
		b.halveAndDouble(plan.Peer, b.input, b.size()/2)
	default:
		b.ringAllReduce(plan.Peer)
	}
}
