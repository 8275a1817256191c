package algo

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
)

// Shape is what a cost depends on.
type Shape struct {
	Ranks, Hosts int
	// Most and Fewest are the ranks on the fullest and the emptiest host.
	Most, Fewest int
}

// ShapeOf sums up each rank's host.
func ShapeOf(hosts []int) Shape {
	var sizes []int
	for _, ranks := range ByHost(hosts) {
		sizes = append(sizes, len(ranks))
	}
	return Shape{Ranks: len(hosts), Hosts: len(sizes), Most: slices.Max(sizes), Fewest: slices.Min(sizes)}
}

// Cost is what a plan asks of the machines, on its critical path. Traffic is
// per byte of the call's size, which is one block where there are blocks.
// Estimates assume that each host's ranks are adjacent.
type Cost struct {
	LocalHops, NetworkHops float64 // messages that wait for each other
	Messages               float64 // that a rank sends, or receives
	Memory                 float64 // bytes read and written
	Network                float64 // bytes through a host's link, one way
	Span                   int     // the plan's
}

// Estimate returns the cost of one of a collective's algorithms.
func Estimate(c tuning.Collective, a tuning.Algorithm, s Shape) Cost {
	cost := Cost{}
	if s.Ranks > 1 {
		cost = recipes[method{c, a}].cost(s)
	}
	cost.Span = max(cost.Span, 1)
	return cost
}

func (s Shape) n() float64      { return float64(s.Ranks) }
func (s Shape) rounds() float64 { return float64(rounds(s.Ranks)) }

// pairs is the number of pairs of a rank on the fullest host and one elsewhere.
func (s Shape) pairs() float64 { return float64(s.Most * (s.Ranks - s.Most)) }

// flat is the cost of an algorithm that ignores hosts, so that any hop may cross.
func (s Shape) flat(hops, messages, memory, network float64) Cost {
	if s.Hosts == 1 {
		return Cost{LocalHops: hops, Messages: messages, Memory: memory}
	}
	return Cost{NetworkHops: hops, Messages: messages, Memory: memory, Network: network}
}

// round is the cost of hops between neighbours, of which laps times Hosts cross.
func (s Shape) round(laps, messages, memory, network float64) Cost {
	c := s.flat(laps*(s.n()-1), messages, memory, network)
	if crossing := laps * float64(s.Hosts); c.NetworkHops > crossing {
		c.LocalHops, c.NetworkHops = c.NetworkHops-crossing, crossing
	}
	return c
}

func (c Cost) spanning(span int) Cost {
	c.Span = span
	return c
}

func oneShotAllReduceCost(s Shape) Cost { return s.flat(1, s.n()-1, 2*s.n()+1, s.pairs()) }

func twoShotAllReduceCost(s Shape) Cost {
	return s.flat(2, 2*(s.n()-1), 6-4/s.n(), 2*s.pairs()/s.n())
}

func ringAllReduceCost(s Shape) Cost { return s.round(2, 2*(s.n()-1), 6-4/s.n(), 2-2/s.n()) }

// A tree is not pipelined: each level handles its half before the next starts.
func treeAllReduceCost(s Shape) Cost {
	levels := float64(rounds(s.Ranks + 1))
	return s.flat(2*(levels-1), 4, 4*levels, 2*float64(rounds(s.Hosts+1)))
}

func halvingAllReduceCost(s Shape) Cost {
	p := floorPow2(s.Ranks)
	hops, memory, network := 2*float64(rounds(p)), 9-9/float64(p), 2-2/float64(s.Hosts)
	if p < s.Ranks || s.Most != s.Fewest || floorPow2(s.Most) != s.Most {
		network = 2 * float64(s.Most) // even the first partners may be on two hosts
	}
	if p < s.Ranks {
		hops, memory, network = hops+2, memory+9, network+1
	}
	return s.flat(hops, hops, memory, network).spanning(halvingSpan(s.Ranks))
}

func hierarchyAllReduceCost(s Shape) Cost {
	hosts, lanes, most := float64(s.Hosts), float64(s.Fewest), float64(s.Most)
	span, hops := lane(s.Hosts, false)
	c := Cost{NetworkHops: float64(hops), Memory: (6 - 4/hosts) / lanes, Network: 2 - 2/hosts, Span: span}
	if s.Hosts > 1 && halvesAcross(s.Hosts) {
		c.Memory = (9 - 8/hosts) / lanes
	}
	if s.Most > 1 {
		c.LocalHops, c.Memory = 2, c.Memory+4+(2*most-3)/lanes
	}
	c.Messages = c.NetworkHops + 2*(most-1)
	return c
}

// The root does all the work, and all that crosses hosts goes through its link.
func oneShotRootedCost(s Shape) Cost { return s.flat(1, s.n()-1, s.n()+1, float64(s.Ranks-s.Fewest)) }

// The root copies each block, and scatter costs the same.
func gatherCost(s Shape) Cost { return s.flat(1, s.n()-1, 2*s.n(), float64(s.Ranks-s.Fewest)) }

func binomialCost(s Shape) Cost {
	return s.flat(s.rounds(), s.rounds(), s.rounds()+2, float64(rounds(s.Hosts)+rounds(s.Most)/2))
}

// Each hop of a chain also delays the first segment by the time that it takes to copy.
func chainCost(s Shape) Cost {
	c := s.round(1, 1, 3, 1)
	c.Messages += (s.n() - 2) * chunkInMessages()
	return c
}

func chunkInMessages() float64 {
	return 3e9 * float64(tuning.SHM.Chunk()) / float64(tuning.SHM.Bandwidth()) / float64(tuning.MessageCost.Value())
}

func hierarchyBroadcastCost(s Shape) Cost {
	across, most := float64(rounds(s.Hosts)), float64(s.Most)
	return Cost{LocalHops: min(most-1, 1), NetworkHops: across, Messages: across + most - 1, Memory: across + most + 2, Network: across}
}

func twoShotReduceCost(s Shape) Cost {
	return s.flat(2, 2*(s.n()-1), 5-3/s.n(), (s.pairs()+float64(s.Ranks-s.Fewest))/s.n())
}

func oneShotBlocksCost(s Shape) Cost { return s.flat(1, s.n()-1, 3*s.n()-1, s.pairs()) }
func ringBlocksCost(s Shape) Cost    { return s.round(1, s.n()-1, 3*s.n()-1, s.n()-1) }

func bruckAllGatherCost(s Shape) Cost {
	return s.flat(s.rounds(), s.rounds(), 4*s.n()-2, float64(s.Most)*(s.n()-1)).spanning(s.Ranks / 2)
}

func oneShotAllToAllCost(s Shape) Cost  { return s.flat(1, s.n()-1, 4*s.n()-2, s.pairs()) }
func pairwiseAllToAllCost(s Shape) Cost { return s.flat(s.n()-1, s.n()-1, 4*s.n()-2, s.pairs()) }

// Bruck copies each block on its own, which counts as a quarter of a message.
func bruckAllToAllCost(s Shape) Cost {
	moved := s.rounds() * s.n() / 2
	return s.flat(s.rounds(), s.rounds()+(s.n()+moved)/4, 4*s.n()+4*moved, float64(s.Most)*moved).spanning(s.Ranks / 2)
}
