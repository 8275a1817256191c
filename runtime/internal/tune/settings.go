package tune

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Settings are all that a Tuner's choices depend on. They are the same on all ranks of a communicator.
type Settings struct {
	Placement algo.Placement
	// RanksPerCore is the most ranks that share one core, at least 1.
	RanksPerCore int

	// Network is the class of the link between hosts. The zero value means TCP.
	Network tuning.Link
	// Bandwidth is what the slowest host's NICs carry together, in bytes per second.
	// 0 means the Network link's own bandwidth.
	Bandwidth int64
	// NICs is how many NICs share that bandwidth, each rank using one. 0 means 1.
	NICs int
	// LocalTCP says that some ranks of one host share no memory, and talk by TCP.
	LocalTCP bool

	// Capacity is the most bytes in a message under Simple. 0 means the link's chunk.
	Capacity int
	// MaxMessageChunks is the most chunks that one message can carry.
	MaxMessageChunks int
	// Usable lists the protocols that every rank can run, in ascending order.
	Usable []tuning.Protocol

	// Algorithms and Protocols are what the user allows.
	Algorithms, Protocols param.Selection
	// AlgorithmTable and ProtocolTable hold measured choices. An entry for this
	// placement replaces the estimates, if everything that it names is allowed.
	AlgorithmTable, ProtocolTable param.Table
	// DirectFrom is the size from which ranks work on each other's buffers. 0 means the spec's threshold.
	DirectFrom    int64
	Deterministic bool
	// WireTypes maps each type that is compressed between hosts to the type that it travels as.
	WireTypes map[dtype.Type]dtype.Type
}

// allShareMemory reports whether every pair of ranks talks through shared memory.
func (s *Settings) allShareMemory() bool { return s.Placement.Hosts == 1 && !s.LocalTCP }

// network returns the class of the link between hosts.
func (s *Settings) network() tuning.Link { return cmp.Or(s.Network, tuning.TCP) }

// nearestLink returns the class of the link between the ranks that are closest to each other.
// A collective has one protocol and one chunk size on all its links, and takes them from this one.
func (s *Settings) nearestLink() tuning.Link {
	switch {
	case s.LocalTCP:
		return tuning.TCP
	case s.Placement.Hosts > 1 && s.Placement.MaxLocal == 1:
		return s.network()
	}
	return tuning.SHM
}

// capacity returns the most bytes in one message of a collective.
func (s *Settings) capacity() int {
	return max(cmp.Or(s.Capacity, s.nearestLink().Chunk()), s.MaxMessageChunks*plan.MaxRealSize)
}

// fits reports whether a message can carry as many chunks as the algorithm puts in one.
func (s *Settings) fits(c tuning.Collective, a tuning.Algorithm) bool {
	return algo.Estimate(c, a, s.Placement).MessageChunks <= s.MaxMessageChunks
}

// hasFewPeers reports whether the algorithm keeps a rank's connections within max-tcp-peers.
func (s *Settings) hasFewPeers(c tuning.Collective, a tuning.Algorithm) bool {
	cost := algo.Estimate(c, a, s.Placement)
	peers := cost.Remote.FanOut
	if s.LocalTCP {
		peers += cost.Local.FanOut
	}
	return int64(peers) <= tuning.MaxTCPPeers.Value()
}

// allowedAlgorithms returns those that the user allows. A selection that names none
// of a collective's algorithms is meant for other collectives, and so allows all of them.
func (s *Settings) allowedAlgorithms(c tuning.Collective) []tuning.Algorithm {
	if some := selected(s.Algorithms, c, c.Algorithms()); len(some) > 0 {
		return some
	}
	return c.Algorithms()
}

// restricts reports whether the user has ruled out one of a collective's algorithms.
func (s *Settings) restricts(c tuning.Collective) bool {
	return len(s.allowedAlgorithms(c)) < len(c.Algorithms())
}

// selected returns the members of all that a selection allows for a collective.
func selected[T fmt.Stringer](s param.Selection, c tuning.Collective, all []T) []T {
	names, restricted := s[c]
	return filter(all, func(m T) bool { return !restricted || slices.Contains(names, m.String()) })
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(m T) bool { return !keep(m) })
}
