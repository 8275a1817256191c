package algo

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
)

// Cost is the work that one segment of a plan takes. Package tune turns it into a time.
//
// Amounts of data are in bytes for each byte of the segment. If the collective works
// on blocks, that is for each byte of the segment's range of one block.
type Cost struct {
	// Local is the traffic within a host, and Remote the traffic between hosts.
	Local, Remote Traffic

	// Messages is how many messages the busiest rank sends or receives, whichever is more.
	Messages float64
	// PipelineFill is the time that a chain takes to fill, as a number of messages.
	PipelineFill float64
	// Memory is the data that the busiest rank reads and writes.
	Memory float64
	// CrossDomain is the data that it receives from other domains. Only all-reduce estimates it.
	CrossDomain float64
	// Network is the data that passes through the busiest host's NICs in one direction.
	Network float64
	// Senders is the number of that host's ranks that share the sending of it.
	Senders float64

	// Overlap is how many segments can be under way at once.
	Overlap int
	// IsRing says that chunks follow each other round a ring, so a link stays busy while one chunk waits.
	IsRing bool
	// MessageChunks is as in the plan. So is Chunks, if the plan is partitioned; otherwise it is 1.
	MessageChunks, Chunks int
}

// Traffic is a plan's messages on one kind of link.
type Traffic struct {
	// Hops is the length of the longest chain of messages that wait for each other, and PathBytes is the data in them.
	Hops, PathBytes float64
	// Calls is the number of the busiest rank's sends and receives, and Bytes is the data in them.
	Calls, Bytes float64
	// Coalesced is how many of the calls a socket saves by joining messages, if chunks are small.
	Coalesced float64
	// FanOut is the number of a rank's peers if it talks to all of them, and otherwise 0.
	FanOut int
}

// addExchanges adds hops in each of which every rank sends and receives a message of the given size.
func (t *Traffic) addExchanges(hops, size float64) {
	t.Hops += hops
	t.PathBytes += hops * size
	t.Calls += 2 * hops
	t.Bytes += 2 * hops * size
}

// oneWay is the Overlap of a plan in which no rank waits for an answer.
const oneWay = math.MaxInt32

// Estimate returns the cost of one of a collective's algorithms.
func Estimate(c tuning.Collective, a tuning.Algorithm, s Placement) Cost {
	var cost Cost
	if s.Ranks > 1 {
		cost = implementations[method{c, a}].cost(s)
	}
	cost.MessageChunks = max(cost.MessageChunks, 1)
	cost.Chunks = max(cost.Chunks, 1)
	cost.Overlap = max(cost.Overlap, 1)
	cost.Senders = max(cost.Senders, 1)
	if s.Hosts == 1 {
		cost.Remote = Traffic{}
		cost.Network = 0
	}
	return cost
}

// slowest returns the traffic that sets the pace of a plan in which any hop may be between hosts.
func (s Placement) slowest(c *Cost) *Traffic {
	if s.Hosts == 1 {
		return &c.Local
	}
	return &c.Remote
}

// allPairs is the traffic of a plan of so many hops, in which a rank makes so many
// sends and receives with each other rank. Its messages have the given size.
func (s Placement) allPairs(hops, calls, size float64) Cost {
	with := func(peers float64) Traffic {
		return Traffic{Calls: calls * peers, Bytes: calls * peers * size, FanOut: int(peers)}
	}
	c := Cost{Local: with(s.localPeers()), Remote: with(s.remotePeers()), Messages: hops * (s.n() - 1), Senders: float64(s.MaxLocal)}
	path := s.slowest(&c)
	path.Hops = hops
	path.PathBytes = hops * size
	return c
}

// relayed is the traffic of a ring or a chain in which each rank passes on so many
// messages of the given size. Of the hops on the longest path, remoteHops are between hosts.
func (s Placement) relayed(messages, size, hops, remoteHops float64) Cost {
	if s.Hosts == 1 {
		remoteHops = 0
	}
	localHops := hops - remoteHops
	// A rank that is alone on its host both sends to and receives from other hosts. Any other does at most one of the two.
	remoteCalls := messages
	if s.MinLocal == 1 {
		remoteCalls *= 2
	}
	localCalls := messages * min(s.localPeers(), 2)
	return Cost{
		Local:    Traffic{Hops: localHops, PathBytes: localHops * size, Calls: localCalls, Bytes: localCalls * size},
		Remote:   Traffic{Hops: remoteHops, PathBytes: remoteHops * size, Calls: remoteCalls, Bytes: remoteCalls * size},
		Messages: messages,
		Network:  messages * size,
	}
}

// ring is the traffic of messages of the given size that go round a ring so many times.
func (s Placement) ring(laps, size float64) Cost {
	hops := laps * (s.n() - 1)
	c := s.relayed(hops, size, hops, min(hops, laps*float64(s.Hosts)))
	c.IsRing = true
	return c
}

func oneShotAllReduceCost(s Placement) Cost {
	c := oneShotBlocksCost(s)
	c.Memory = 2*s.n() + 1
	c.CrossDomain = s.outsideDomain()
	return c
}

func twoShotAllReduceCost(s Placement) Cost {
	c := s.allPairs(2, 4, 1/s.n())
	c.Memory = 6 - 4/s.n()
	c.CrossDomain = 2 * s.outsideDomain() / s.n()
	c.Network = 2 * s.crossHostPairs() / s.n()
	c.Chunks = s.Ranks
	return c
}

func ringAllReduceCost(s Placement) Cost {
	c := s.ring(2, 1/s.n())
	c.Memory = 6 - 4/s.n()
	c.CrossDomain = s.ifSeveralDomains(2 - 2/s.n())
	c.Chunks = s.Ranks
	return c
}

// doubleTreeTraffic is the traffic of an all-reduce on two binary trees. A member
// has up to four edges in the two together, and its two children share its link.
func doubleTreeTraffic(members int) Traffic {
	depth := float64(treeDepth(members))
	edges := float64(min(members, 4))
	children := float64(min(members-1, 2))
	return Traffic{Hops: 2 * depth, PathBytes: depth * children, Calls: 2 * edges, Bytes: edges}
}

func treeAllReduceCost(s Placement) Cost {
	if s.Hosts == 1 {
		// There are no stages, so each level handles its half before the next level starts.
		levels := float64(rounds(s.Ranks + 1))
		return Cost{Local: doubleTreeTraffic(s.Ranks), Messages: 4, Memory: 4 * levels, CrossDomain: s.ifSeveralDomains(2), Chunks: 2}
	}
	c := Cost{Remote: doubleTreeTraffic(s.Hosts), Overlap: 2*treeDepth(s.Hosts) + 1, Chunks: 2}
	c.Network = c.Remote.Bytes / 2
	if s.MinLocal > 1 {
		// One rank has the host's edge in the tree where the host is a leaf, and another
		// rank has the other edges. They wait for each other, so their work adds up.
		c.Senders = c.Network / (c.Network - 0.5)
	}
	if s.MaxLocal > 1 {
		children := float64(rounds(s.MaxLocal)) // of the root of a host's binomial tree
		c.Local = Traffic{Hops: 2 * float64(treeDepth(s.MaxLocal)), PathBytes: 2 * children, Calls: 4 * children, Bytes: 2 * children}
	}
	c.Messages = (c.Local.Calls + c.Remote.Calls) / 2
	c.Memory = c.Local.Bytes + c.Remote.Bytes + 2
	return c
}

func halvingAllReduceCost(s Placement) Cost {
	p := floorPow2(s.Ranks)
	c := Cost{
		Memory:        9 - 9/float64(p),
		CrossDomain:   s.ifSeveralDomains(2 * float64(s.Domains-1) / float64(p)),
		MessageChunks: halvingMessageChunks(s.Ranks),
		Chunks:        p,
	}
	for round, senders := range s.remotePartners[:rounds(p)] {
		size := 1 / float64(int(2)<<round)
		traffic := &c.Local
		if senders > 0 {
			traffic = &c.Remote
		}
		traffic.addExchanges(2, size)
		c.Network += 2 * size * float64(senders)
	}
	if p < s.Ranks {
		// The second of a pair sends its whole input, and receives the whole result.
		traffic := &c.Local
		if s.remotePair {
			traffic = &c.Remote
			c.Network += 2
		}
		traffic.Hops += 2
		traffic.PathBytes += 2
		traffic.Calls += 2
		traffic.Bytes += 2
		c.Memory += 9
	}
	c.Messages = c.Local.Hops + c.Remote.Hops
	if s.Hosts > 1 {
		c.Senders = c.Network / c.Remote.PathBytes
	}
	return c
}

func hierarchyAllReduceCost(s Placement) Cost {
	hosts, channels, maxLocal := float64(s.Hosts), float64(s.MinLocal), float64(s.MaxLocal)
	channelChunks, hops := channelSize(s.Hosts, false)
	c := Cost{
		Messages:      float64(hops) + 2*(maxLocal-1),
		Memory:        (6 - 4/hosts) / channels,
		Network:       2 - 2/hosts,
		Senders:       channels,
		Overlap:       hops + 1,
		MessageChunks: channelChunks,
		Chunks:        s.MinLocal * channelChunks,
	}
	c.Remote = Traffic{Hops: float64(hops), PathBytes: c.Network / channels, Calls: 2 * float64(hops), Bytes: 2 * c.Network / channels}
	switch {
	case s.Hosts == 1:
	case halvesAcross(s.Hosts):
		c.Memory = (9 - 8/hosts) / channels
	default:
		c.IsRing = true
		c.Remote.Coalesced = c.Remote.Calls - 2
	}
	if s.MaxLocal > 1 {
		calls := 2 * (maxLocal + channels - 2)
		c.Local = Traffic{Hops: 2, PathBytes: calls / channels / 2, Calls: calls, Bytes: calls / channels, FanOut: s.MaxLocal - 1}
		c.Memory += 4 + (2*maxLocal-3)/channels
	}
	if s.Domains > 1 {
		// A rank waits once each way for its own domain's channels, twice for the channel
		// that it leads, and once each way for each other domain's list of proxies.
		otherDomains := float64(s.Domains - 1)
		c.Local.Hops = 2*otherDomains + 4
		c.CrossDomain = 2 * otherDomains / channels
		c.Memory += c.CrossDomain
	}
	return c
}

// oneShotRootedCost charges the root with all the work. All data that crosses between hosts uses its link.
func oneShotRootedCost(s Placement) Cost {
	c := s.allPairs(1, 1, 1)
	c.Memory = s.n() + 1
	c.Network = s.remotePeers()
	c.Senders = 1
	c.Overlap = oneWay
	return c
}

// gatherCost is also the cost of a scatter. The root copies each block.
func gatherCost(s Placement) Cost {
	c := oneShotRootedCost(s)
	c.Memory = 2 * s.n()
	return c
}

func binomialTraffic(members int) Traffic {
	children := float64(rounds(members)) // of the root
	return Traffic{Hops: float64(treeDepth(members)), PathBytes: children, Calls: children, Bytes: children}
}

func binomialCost(s Placement) Cost {
	c := Cost{Local: binomialTraffic(s.MaxLocal), Remote: binomialTraffic(s.Hosts), Overlap: oneWay}
	if s.Hosts == 1 {
		c.Local.Hops = s.rounds()
	}
	c.Messages = c.Local.Calls + c.Remote.Calls
	c.Memory = c.Messages + 2
	c.Network = c.Remote.Bytes
	return c
}

// binomialGatherCost is also the cost of a binomial scatter.
func binomialGatherCost(s Placement) Cost {
	// The root receives each block as a message, and a socket can join those that come from one child.
	carry := func(t *Traffic, blocks float64) {
		t.Coalesced = blocks - t.Calls
		t.Calls = blocks
		t.Bytes = blocks
	}
	c := binomialCost(s)
	carry(&c.Local, s.localPeers())
	carry(&c.Remote, s.remotePeers())
	c.Messages = s.n() - 1
	c.Memory = 2 * s.n()
	c.Network = s.remotePeers()
	return c
}

func hierarchyBroadcastCost(s Placement) Cost {
	peers := s.localPeers()
	c := binomialCost(s)
	c.Local = Traffic{Hops: min(peers, 1), PathBytes: peers, Calls: peers, Bytes: peers, FanOut: s.MaxLocal - 1}
	c.Messages = c.Remote.Calls + peers
	c.Memory = c.Messages + 3
	return c
}

func chainCost(s Placement) Cost { return s.chain(s.Hosts - 1) }

// chain is the cost of a pipeline through all ranks, of whose hops so many are between hosts.
func (s Placement) chain(remoteHops int) Cost {
	c := s.relayed(1, 1, s.n()-1, float64(remoteHops))
	// Each rank between the ends delays the first segment by the time that it takes
	// to read one chunk and write it twice. That time is in nanoseconds, as MessageCost is.
	copyTime := 3e9 * float64(tuning.SHM.Chunk()) / float64(tuning.SHM.Bandwidth())
	c.PipelineFill = (s.n() - 2) * (copyTime / float64(tuning.MessageCost.Value()))
	c.Memory = 3
	c.Overlap = oneWay
	return c
}

func twoShotReduceCost(s Placement) Cost {
	c := s.allPairs(2, 3, 1/s.n())
	c.Memory = 5 - 3/s.n()
	c.Network = (s.crossHostPairs() + s.remotePeers()) / s.n()
	c.Chunks = s.Ranks
	return c
}

// oneShotBlocksCost is the cost of a one-shot all-gather or reduce-scatter.
func oneShotBlocksCost(s Placement) Cost {
	c := s.allPairs(1, 2, 1)
	c.Memory = 3*s.n() - 1
	c.Network = s.crossHostPairs()
	return c
}

// ringBlocksCost is the cost of a ring all-gather or reduce-scatter.
func ringBlocksCost(s Placement) Cost {
	c := s.ring(1, 1)
	c.Memory = 3*s.n() - 1
	return c
}

// bruck is the traffic of Bruck's rounds. The round of distance d moves blocks(d)
// blocks, in messages of up to messageChunks.
func (s Placement) bruck(messageChunks int, blocks func(d int) int) Cost {
	c := Cost{MessageChunks: messageChunks, Senders: float64(min(s.MaxLocal, s.Ranks-s.MaxLocal))}
	for d := 1; d < s.Ranks; d *= 2 {
		messages := (blocks(d) + messageChunks - 1) / messageChunks
		hops := float64((messages + 1) / 2) // A rank sends two messages before it receives any.
		s.slowest(&c).addExchanges(hops, float64(blocks(d))/hops)
		c.Messages += float64(messages)
		senders := c.Senders
		if s.adjacent {
			senders = min(senders, float64(d))
		}
		c.Network += senders * float64(blocks(d))
	}
	if s.adjacent && s.Hosts > 1 {
		// The rounds whose distance is less than a host's ranks make at most one hop between hosts in all.
		c.Local.Hops = float64(max(treeDepth(s.MinLocal)-1, 0))
		c.Remote.Hops -= c.Local.Hops
	}
	return c
}

func bruckAllGatherCost(s Placement) Cost {
	c := s.bruck(bruckMessageChunks(s.Ranks, s.Hosts), func(d int) int { return min(d, s.Ranks-d) })
	c.Memory = 4*s.n() - 2
	return c
}

func bruckReduceScatterCost(s Placement) Cost {
	c := bruckAllGatherCost(s)
	c.Memory = 5 * (s.n() - 1)
	return c
}

func oneShotAllToAllCost(s Placement) Cost {
	c := oneShotBlocksCost(s)
	c.Memory = 4*s.n() - 2
	return c
}

func pairwiseAllToAllCost(s Placement) Cost {
	c := oneShotAllToAllCost(s)
	path := s.slowest(&c)
	path.Hops = s.n() - 1
	path.PathBytes = s.n() - 1
	return c
}

func bruckAllToAllCost(s Placement) Cost {
	c := s.bruck(s.Ranks/2, func(d int) int { return countWithBit(s.Ranks, d) })
	moved := s.rounds() * s.n() / 2 // blocks
	// Each block is copied on its own, which counts as a quarter of a message.
	c.Messages = s.rounds() + (s.n()+moved)/4
	c.Memory = 4*s.n() + 4*moved
	return c
}

// oneShotScanCost counts a message between each pair of ranks.
func oneShotScanCost(s Placement) Cost {
	c := s.allPairs(1, 1, 1)
	c.Memory = s.n() + 2
	c.Network = s.crossHostPairs()
	c.Overlap = oneWay
	return c
}

// chainScanCost is for a chain in rank order, which may enter a host many times.
func chainScanCost(s Placement) Cost {
	c := s.chain(s.hostChanges)
	c.Memory = 4
	c.Network = float64(min(s.hostChanges-s.Hosts+2, s.MaxLocal))
	return c
}

func chainExclusiveScanCost(s Placement) Cost {
	c := chainScanCost(s)
	c.Memory += 3 // for the way through Scratch
	return c
}

func doublingScanCost(s Placement) Cost { return s.doubling(s.rounds()) }

func doublingExclusiveScanCost(s Placement) Cost { return s.doubling(float64(1 + rounds(s.Ranks-1))) }

// doubling is the cost of a scan of so many rounds, in each of which a rank sends its partial result and reduces another into it.
func (s Placement) doubling(rounds float64) Cost {
	c := Cost{Messages: rounds, Memory: 5 * rounds, Senders: float64(s.MaxLocal), Overlap: oneWay}
	s.slowest(&c).addExchanges(rounds, 1)
	c.Network = rounds * c.Senders
	return c
}
