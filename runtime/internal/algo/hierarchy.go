package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// ByHost lists each host's ranks, ascending.
func ByHost(hosts []int) [][]int {
	ranks := make([][]int, slices.Max(hosts)+1)
	for rank, host := range hosts {
		ranks[host] = append(ranks[host], rank)
	}
	return ranks
}

// among returns a builder for the same plan and a subgroup that this rank is in.
func (b *builder) among(ranks []int) *builder {
	return &builder{Plan: b.Plan, ranks: ranks, self: slices.Index(ranks, b.ranks[b.self]), unit: 1}
}

// halvesAcross says whether hosts reduce by halving and doubling, and not in a ring.
func halvesAcross(hosts int) bool { return hosts > 2 && floorPow2(hosts) == hosts }

// hierarchyAllReduce has one lane for each rank of the smallest host. On every
// host, rank l reduces lane l, all-reduces it with the other hosts' ranks l, and
// hands it to its neighbours.
func hierarchyAllReduce(b *builder, r Request) {
	hosts := ByHost(r.Hosts)
	lanes := len(slices.MinFunc(hosts, func(x, y []int) int { return len(x) - len(y) }))
	b.Chunks, b.Span = lanes*len(hosts), len(hosts)

	within := b.among(hosts[r.Hosts[r.Rank]])
	within.unit = len(hosts)
	lane, alone := within.self, within.size() == 1
	within.deal(plan.Peer, lanes)
	if lane < lanes {
		if !alone {
			within.step(1, within.contributions(plan.Peer, lane), list(within.out(lane)))
		}
		if len(hosts) > 1 {
			var ranks, weights []int
			for _, host := range hosts {
				ranks, weights = append(ranks, host[lane]), append(weights, len(host))
			}
			across := b.among(ranks)
			across.first, across.weights = lane*len(hosts), weights
			if !alone {
				across.input = plan.Output
			}
			switch {
			case r.Compress:
				across.ringAllReduce(plan.Lossy)
			case halvesAcross(len(hosts)):
				across.halvingAllReduce()
			default:
				across.ringAllReduce(plan.Peer)
			}
		}
		if !alone {
			within.move(within.out(lane), within.others(plan.Peer, lane)...)
		}
	}
	within.collect(plan.Peer, lanes)
}

// hierarchyBroadcast goes to one rank of each host, and from there to its neighbours.
func hierarchyBroadcast(b *builder, r Request) {
	hosts := ByHost(r.Hosts)
	leaders := make([]int, len(hosts))
	for host, ranks := range hosts {
		leaders[host] = ranks[0]
	}
	leaders[r.Hosts[r.Root]] = r.Root

	home := r.Hosts[r.Rank]
	if leaders[home] == r.Rank {
		b.among(leaders).binomialBroadcast(r.Hosts[r.Root])
	}
	within := b.among(hosts[home])
	if r.Rank != r.Root {
		within.input = plan.Output
	}
	within.spread(slices.Index(hosts[home], leaders[home]))
}
