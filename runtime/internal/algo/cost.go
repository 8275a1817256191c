package algo

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
)

// Cost is what one segment of a plan asks of the machines. Bytes are per byte of
// the segment, which is part of one block where there are blocks.
type Cost struct {
	Local, Remote Traffic // within a host, and between hosts

	Messages     float64 // that the busiest rank sends, or takes
	PipelineFill float64 // the time for a chain to fill, as a number of messages
	Memory       float64 // bytes that it reads and writes
	CrossDomain  float64 // bytes that it takes from other domains; only for all-reduce
	Network      float64 // bytes through a host's NICs, one way
	Senders      float64 // the ranks of a host among which those are shared

	// Overlap is how many segments can be under way at once.
	Overlap int
	// IsRing says that chunks follow each other round, so a link works while one of them waits.
	IsRing bool
	// MessageChunks is the plan's, and so is Chunks if the buffer is cut.
	MessageChunks, Chunks int
}

// Traffic is a plan's messages on one kind of path.
type Traffic struct {
	// Hops are messages that wait for each other, and Path their bytes.
	Hops, PathBytes float64
	// Calls are the busiest rank's sends and takes, and Bytes what they carry.
	Calls, Bytes float64
	// Coalesced is how many of the calls a socket saves if chunks are small.
	Coalesced float64
	// FanOut is a rank's peers if it talks to all of them, and else 0.
	FanOut int
}

// oneWay is the Overlap of a plan in which no rank waits for an answer.
const oneWay = math.MaxInt32

// Estimate returns the cost of one of a collective's algorithms.
func Estimate(c tuning.Collective, a tuning.Algorithm, s Shape) Cost {
	cost := Cost{}
	if s.Ranks > 1 {
		cost = recipes[method{c, a}].cost(s)
	}
	cost.MessageChunks, cost.Chunks, cost.Overlap = max(cost.MessageChunks, 1), max(cost.Chunks, 1), max(cost.Overlap, 1)
	cost.Senders = max(cost.Senders, 1)
	if s.Hosts == 1 {
		cost.Remote, cost.Network = Traffic{}, 0
	}
	return cost
}

// slowest is the traffic that sets the pace where each hop may cross.
func (s Shape) slowest(c *Cost) *Traffic {
	if s.Hosts == 1 {
		return &c.Local
	}
	return &c.Remote
}

// direct is the cost of hops in which a rank makes calls with each other, for messages of size bytes.
func (s Shape) direct(hops, calls, size float64) Cost {
	with := func(peers float64) Traffic {
		return Traffic{Calls: calls * peers, Bytes: calls * peers * size, FanOut: int(peers)}
	}
	c := Cost{Local: with(s.near()), Remote: with(s.far()), Senders: float64(s.MaxLocal)}
	s.slowest(&c).Hops, s.slowest(&c).PathBytes = hops, hops*size
	return c
}

// relayed is the cost of passing messages of size bytes along a ring or a chain.
// crossings of the hops are between hosts.
func (s Shape) relayed(messages, size, hops, crossings float64) Cost {
	if s.Hosts == 1 {
		crossings = 0
	}
	// A rank with neighbours either sends to another host or takes from one.
	remote := messages * float64(3-min(s.MinLocal, 2))
	local := messages * min(s.near(), 2)
	return Cost{
		Local:    Traffic{Hops: hops - crossings, PathBytes: (hops - crossings) * size, Calls: local, Bytes: local * size},
		Remote:   Traffic{Hops: crossings, PathBytes: crossings * size, Calls: remote, Bytes: remote * size},
		Messages: messages, Network: messages * size,
	}
}

func (s Shape) ring(laps, size float64) Cost {
	hops := laps * (s.n() - 1)
	c := s.relayed(hops, size, hops, min(hops, laps*float64(s.Hosts)))
	c.IsRing = true
	return c
}

// exchange adds hops in which ranks send and take size bytes each time.
func (t *Traffic) exchange(hops, size float64) {
	t.Hops, t.PathBytes, t.Calls, t.Bytes = t.Hops+hops, t.PathBytes+hops*size, t.Calls+2*hops, t.Bytes+2*hops*size
}

func oneShotAllReduceCost(s Shape) Cost {
	c := s.direct(1, 2, 1)
	c.Messages, c.Memory, c.Network = s.n()-1, 2*s.n()+1, s.pairs()
	c.CrossDomain = s.strangers()
	return c
}

func twoShotAllReduceCost(s Shape) Cost {
	c := s.direct(2, 4, 1/s.n())
	c.Messages, c.Memory, c.Network, c.Chunks = 2*(s.n()-1), 6-4/s.n(), 2*s.pairs()/s.n(), s.Ranks
	c.CrossDomain = 2 * s.strangers() / s.n()
	return c
}

func ringAllReduceCost(s Shape) Cost {
	c := s.ring(2, 1/s.n())
	c.Memory, c.Chunks, c.CrossDomain = 6-4/s.n(), s.Ranks, s.ifDivided(2-2/s.n())
	return c
}

func treeAllReduceCost(s Shape) Cost {
	// In a binary tree a member has up to three edges, and the two below it share its link.
	binary := func(members int) Traffic {
		depth, edges := float64(treeDepth(members)), float64(min(members, 4))
		return Traffic{Hops: 2 * depth, PathBytes: depth * float64(min(members-1, 2)), Calls: 2 * edges, Bytes: edges}
	}
	if s.Hosts == 1 {
		// There are no stages: each level handles its half before the next starts.
		return Cost{Local: binary(s.Ranks), Messages: 4, Memory: 4 * float64(rounds(s.Ranks+1)), Chunks: 2, CrossDomain: s.ifDivided(2)}
	}
	below := float64(rounds(s.MaxLocal))
	c := Cost{Remote: binary(s.Hosts), Overlap: 2*treeDepth(s.Hosts) + 1, Chunks: 2}
	c.Network = c.Remote.Bytes / 2
	if s.MinLocal > 1 {
		// One rank has the edge in the tree where the host is a leaf, and another the
		// rest. They wait for each other, so their work adds up.
		c.Senders = c.Network / (c.Network - 0.5)
	}
	if s.MaxLocal > 1 {
		c.Local = Traffic{Hops: 2 * float64(treeDepth(s.MaxLocal)), PathBytes: 2 * below, Calls: 4 * below, Bytes: 2 * below}
	}
	c.Messages, c.Memory = (c.Local.Calls+c.Remote.Calls)/2, c.Local.Bytes+c.Remote.Bytes+2
	return c
}

func halvingAllReduceCost(s Shape) Cost {
	p := floorPow2(s.Ranks)
	c := Cost{Memory: 9 - 9/float64(p), MessageChunks: halvingSpan(s.Ranks), Chunks: p, CrossDomain: s.ifDivided(2 * float64(s.Domains-1) / float64(p))}
	for round, leaving := range s.leaving[:rounds(p)] {
		size, traffic := 1/float64(int(2)<<round), &c.Local
		if leaving > 0 {
			traffic = &c.Remote
		}
		traffic.exchange(2, size)
		c.Network += 2 * size * float64(leaving)
	}
	if p < s.Ranks {
		traffic := &c.Local
		if s.straddles {
			traffic, c.Network = &c.Remote, c.Network+2
		}
		traffic.Hops, traffic.PathBytes, traffic.Calls, traffic.Bytes = traffic.Hops+2, traffic.PathBytes+2, traffic.Calls+2, traffic.Bytes+2
		c.Memory += 9
	}
	if c.Messages = c.Local.Hops + c.Remote.Hops; s.Hosts > 1 {
		c.Senders = c.Network / c.Remote.PathBytes
	}
	return c
}

func hierarchyAllReduceCost(s Shape) Cost {
	hosts, lanes, most := float64(s.Hosts), float64(s.MinLocal), float64(s.MaxLocal)
	span, hops := lane(s.Hosts, false)
	c := Cost{
		Messages: float64(hops) + 2*(most-1), Memory: (6 - 4/hosts) / lanes, Network: 2 - 2/hosts, Senders: lanes,
		Overlap: hops + 1, MessageChunks: span, Chunks: s.MinLocal * span,
	}
	c.Remote = Traffic{Hops: float64(hops), PathBytes: c.Network / lanes, Calls: 2 * float64(hops), Bytes: 2 * c.Network / lanes}
	if s.Hosts > 1 && halvesAcross(s.Hosts) {
		c.Memory = (9 - 8/hosts) / lanes
	} else if s.Hosts > 1 {
		c.IsRing, c.Remote.Coalesced = true, c.Remote.Calls-2
	}
	if s.MaxLocal > 1 {
		calls := 2 * (most + lanes - 2)
		c.Local = Traffic{Hops: 2, PathBytes: calls / lanes / 2, Calls: calls, Bytes: calls / lanes, FanOut: s.MaxLocal - 1}
		c.Memory += 4 + (2*most-3)/lanes
	}
	if others := float64(s.Domains - 1); others > 0 {
		// A rank waits once each way for its own domain's lanes, twice for its own lane, and once for each shift.
		c.CrossDomain = 2 * others / lanes
		c.Local.Hops, c.Memory = 2*others+4, c.Memory+c.CrossDomain
	}
	return c
}

// The root does all the work, and all that crosses hosts goes through its link.
func oneShotRootedCost(s Shape) Cost {
	c := s.direct(1, 1, 1)
	c.Messages, c.Memory, c.Network, c.Senders, c.Overlap = s.n()-1, s.n()+1, s.far(), 1, oneWay
	return c
}

// The root copies each block, and scatter costs the same.
func gatherCost(s Shape) Cost {
	c := oneShotRootedCost(s)
	c.Memory = 2 * s.n()
	return c
}

func binomialCost(s Shape) Cost {
	among := func(members int) Traffic {
		children := float64(rounds(members))
		return Traffic{Hops: float64(treeDepth(members)), PathBytes: children, Calls: children, Bytes: children}
	}
	c := Cost{Local: among(s.MaxLocal), Remote: among(s.Hosts), Overlap: oneWay}
	if s.Hosts == 1 {
		c.Local.Hops = s.rounds()
	}
	c.Messages, c.Network = c.Local.Calls+c.Remote.Calls, c.Remote.Bytes
	c.Memory = c.Messages + 2
	return c
}

func binomialGatherCost(s Shape) Cost {
	c := binomialCost(s)
	carry := func(t *Traffic, blocks float64) { t.Calls, t.Bytes, t.Coalesced = blocks, blocks, blocks-t.Calls }
	carry(&c.Local, s.near())
	carry(&c.Remote, s.far())
	c.Messages, c.Memory, c.Network = s.n()-1, 2*s.n(), s.far()
	return c
}

func hierarchyBroadcastCost(s Shape) Cost {
	c := binomialCost(s)
	c.Local = Traffic{Hops: min(s.near(), 1), PathBytes: s.near(), Calls: s.near(), Bytes: s.near(), FanOut: s.MaxLocal - 1}
	c.Messages = c.Remote.Calls + s.near()
	c.Memory = c.Messages + 3
	return c
}

// Each hop of a chain delays the first segment by the time that it takes to copy.
func chainCost(s Shape) Cost {
	c := s.relayed(1, 1, s.n()-1, float64(s.Hosts-1))
	chunkInMessages := 3e9 * float64(tuning.SHM.Chunk()) / float64(tuning.SHM.Bandwidth()) / float64(tuning.MessageCost.Value())
	c.PipelineFill, c.Memory, c.Overlap = (s.n()-2)*chunkInMessages, 3, oneWay
	return c
}

func twoShotReduceCost(s Shape) Cost {
	c := s.direct(2, 3, 1/s.n())
	c.Messages, c.Memory, c.Network, c.Chunks = 2*(s.n()-1), 5-3/s.n(), (s.pairs()+s.far())/s.n(), s.Ranks
	return c
}

func oneShotBlocksCost(s Shape) Cost {
	c := s.direct(1, 2, 1)
	c.Messages, c.Memory, c.Network = s.n()-1, 3*s.n()-1, s.pairs()
	return c
}

func ringBlocksCost(s Shape) Cost {
	c := s.ring(1, 1)
	c.Memory = 3*s.n() - 1
	return c
}

// bruck is the cost of rounds that move so many blocks, in messages of up to span.
func (s Shape) bruck(span int, blocks func(d int) int) Cost {
	c := Cost{MessageChunks: span, Senders: float64(min(s.MaxLocal, s.Ranks-s.MaxLocal))}
	for d := 1; d < s.Ranks; d *= 2 {
		messages := (blocks(d) + span - 1) / span
		hops := float64((messages + 1) / 2)
		s.slowest(&c).exchange(hops, float64(blocks(d))/hops)
		c.Messages += float64(messages)
		senders := c.Senders
		if s.adjacent {
			senders = min(senders, float64(d))
		}
		c.Network += senders * float64(blocks(d))
	}
	if s.adjacent && s.Hosts > 1 {
		// Together, the rounds that reach less far than a host leave it at most once.
		c.Local.Hops = float64(max(treeDepth(s.MinLocal)-1, 0))
		c.Remote.Hops -= c.Local.Hops
	}
	return c
}

func bruckAllGatherCost(s Shape) Cost {
	c := s.bruck(bruckSpan(s.Ranks, s.Hosts), func(d int) int { return min(d, s.Ranks-d) })
	c.Memory = 4*s.n() - 2
	return c
}

func bruckReduceScatterCost(s Shape) Cost {
	c := bruckAllGatherCost(s)
	c.Memory = 5 * (s.n() - 1)
	return c
}

func oneShotAllToAllCost(s Shape) Cost {
	c := oneShotBlocksCost(s)
	c.Memory = 4*s.n() - 2
	return c
}

func pairwiseAllToAllCost(s Shape) Cost {
	c := oneShotAllToAllCost(s)
	s.slowest(&c).Hops, s.slowest(&c).PathBytes = s.n()-1, s.n()-1
	return c
}

// Bruck copies each block on its own, which counts as a quarter of a message.
func bruckAllToAllCost(s Shape) Cost {
	c := s.bruck(s.Ranks/2, func(d int) int { return bruckMoves(s.Ranks, d) })
	moved := s.rounds() * s.n() / 2
	c.Messages, c.Memory = s.rounds()+(s.n()+moved)/4, 4*s.n()+4*moved
	return c
}
