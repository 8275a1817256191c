package sim

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/tune"
	"github.com/goccl/goccl/runtime/topo"
)

const (
	// maxRanks bounds the time to build all ranks' plans, which grows as their square.
	maxRanks = 1 << 14

	defaultMTU, minMTU, maxMTU = 1500, 68, 1 << 16
	// packetHeaders are IPv4's and TCP's with timestamps, which count towards the
	// MTU. Ethernet's header, checksum, preamble and gap do not.
	packetHeaders, ethernetFraming = 52, 38
)

// model is a checked Cluster, with the placement and settings that a communicator on it would have.
type model struct {
	hosts, nodes []int       // by rank, as algo takes them
	byHost       [][]int     // each host's ranks
	placements   []placement // by rank
	nics         []nic       // those in use, on all hosts
	memories     int         // the NUMA nodes in use, on all hosts
	latency      float64     // in nanoseconds, as are all times

	layout   shm.Layout
	settings tune.Settings
	tuner    *tune.Tuner

	effort   effort
	spent    int
	reusable reusable
	// plain turns off the approximations, which gives tests a reference.
	plain bool
}

// placement is a rank's index on its host, and in the model's NICs and memories.
type placement struct{ index, nic, memory int }

type nic struct {
	speed      int64 // in bits per second
	mtu        int
	efficiency float64
}

// time is how long a write takes on the wire.
func (n *nic) time(bytes int) float64 {
	onWire := float64(bytes) / n.efficiency
	if n.efficiency == 0 {
		payload := n.mtu - packetHeaders
		onWire = float64(bytes + (bytes+payload-1)/payload*(packetHeaders+ethernetFraming))
	}
	return onWire * 8e9 / float64(n.speed)
}

func (c *Cluster) check() error {
	switch {
	case len(c.Hosts) < 1 || len(c.Hosts) > maxRanks:
		return fault.Invalidf("the cluster has %d ranks, but must have from 1 to %d", len(c.Hosts), maxRanks)
	case c.Speed < 0:
		return fault.Invalidf("the speed is %d bits per second, but must not be negative", c.Speed)
	case c.Latency < 0 || c.Latency > time.Hour:
		return fault.Invalidf("the latency is %v, but must be from 0 to an hour", c.Latency)
	case !(c.Efficiency >= 0 && c.Efficiency <= 1):
		return fault.Invalidf("the efficiency is %v, but must be from 0 to 1", c.Efficiency)
	}
	return nil
}

func newModel(c Cluster, values *config.Values) (*model, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	m := &model{effort: defaultEffort, latency: float64(cmp.Or(c.Latency, tuning.TCP.Latency()))}
	numbers := map[int]int{}
	for _, host := range c.Hosts {
		if _, ok := numbers[host]; !ok {
			numbers[host] = len(numbers)
		}
		m.hosts = append(m.hosts, numbers[host])
	}
	m.byHost = algo.ByHost(m.hosts)
	m.nodes = make([]int, len(m.hosts))
	m.placements = make([]placement, len(m.hosts))
	m.settings = tune.Settings{
		Placement: algo.PlacementOf(m.hosts), RanksPerCore: 1, Bandwidth: math.MaxInt64, Usable: tuning.Protocols(),
		Algorithms: config.Get(values, param.Algo), Protocols: config.Get(values, param.Proto),
		AlgorithmTable: config.Get(values, param.AlgoTable), ProtocolTable: config.Get(values, param.ProtoTable),
		Deterministic: config.Get(values, param.Deterministic),
	}
	s := &m.settings
	if most := tuning.HostRanks.Value(); int64(s.Placement.MaxLocal) > most {
		return nil, fault.Invalidf("a host has %d ranks, but may have at most %d", s.Placement.MaxLocal, most)
	}
	for _, ranks := range m.byHost {
		if err := m.addHost(&c, ranks); err != nil {
			return nil, err
		}
	}
	if s.Placement.Hosts == 1 {
		s.Placement.Domains = algo.Domains(m.nodes, nil)
	}
	maxLocal := s.Placement.MaxLocal
	if config.Get(values, param.SHMDisable) {
		s.LocalTCP, maxLocal = maxLocal > 1, 1
	}
	var err error
	if m.layout, err = shm.NewLayout(maxLocal, config.Get(values, param.BuffSize)); err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	s.MaxMessageChunks, s.Capacity = m.capacity(tuning.LL, false)/plan.MaxRealSize, m.capacity(tuning.Simple, false)
	if m.tuner, err = tune.New(*s); err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	return m, nil
}

// addHost divides ranks evenly among the NUMA nodes, in order. The ranks of a node take its best NICs in turn.
func (m *model) addHost(c *Cluster, ranks []int) error {
	hardware := cmp.Or(c.Hardware, &topo.Host{})
	nodes := slices.DeleteFunc(slices.Clone(hardware.Nodes), func(n topo.Node) bool { return len(n.CPUs) == 0 })
	if len(nodes) == 0 {
		nodes = hardware.Nodes // A topology file need not name CPUs.
	}
	var used []topo.NIC
	var bandwidth float64
	first, turn := len(m.nics), 0
	for i, rank := range ranks {
		m.nodes[rank] = -1
		if len(nodes) > 0 {
			m.nodes[rank] = nodes[i*len(nodes)/len(ranks)].ID
		}
		turn++
		if i == 0 || m.nodes[rank] != m.nodes[ranks[i-1]] {
			m.memories++
			turn = 0
		}
		var best topo.NIC
		if all := hardware.NICsFor(m.nodes[rank], turn); len(all) > 0 {
			best = all[0]
		}
		if !slices.Contains(used, best) {
			n := nic{cmp.Or(c.Speed, max(best.Speed, 0), 8*tuning.TCP.Bandwidth()), cmp.Or(c.MTU, best.MTU, defaultMTU), c.Efficiency}
			if n.mtu < minMTU || n.mtu > maxMTU {
				return fault.Invalidf("the MTU is %d, but must be from %d to %d", n.mtu, minMTU, maxMTU)
			}
			used = append(used, best)
			m.nics = append(m.nics, n)
			bandwidth += float64(n.speed) / 8
		}
		m.placements[rank] = placement{i, first + slices.Index(used, best), m.memories - 1}
	}
	// The tuner goes by the slowest host.
	total := int64(min(math.Ceil(bandwidth), 1<<50))
	if total < m.settings.Bandwidth {
		m.settings.Bandwidth, m.settings.NICs = total, len(used)
	}
	return nil
}

// capacity is the most bytes in a message.
func (m *model) capacity(p tuning.Protocol, pingPong bool) int {
	return m.layout.Capacity(transport.Collectives, transport.Mode{Protocol: p, PingPong: pingPong})
}
