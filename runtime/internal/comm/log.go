package comm

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
)

func logOf(values *config.Values, attrs ...slog.Attr) *logs.Log {
	return logs.New(logs.Settings{
		Debug: config.Get(values, param.Debug), File: config.Get(values, param.DebugFile),
		Subsystems: config.Get(values, param.DebugSubsys), SubsystemsSet: values.IsSet(string(param.DebugSubsys)),
	}, attrs...)
}

// logWorld says what init has chosen, and why.
func (s *sharedSettings) logWorld(r *bootstrap.Request, world *bootstrap.World, hosts []string, paths []observe.Path) {
	log := s.observer.Log
	log.Infof(logs.Init, "rank %d of %d has joined job %s on %s, with %v kernels; hosts: %d; ranks for each core: up to %d; threads for a large call: %d",
		r.Rank, r.Size, world.Tag, hosts[r.Rank], s.tier, len(world.HostNames), world.RanksPerCore, s.threads)
	if n := world.Network; n != nil {
		log.Infof(logs.Net, "interface %s, listening at %v, because %s", cmp.Or(world.NIC, "lo"), n.Addresses[r.Rank].At, world.WhyNIC)
	}
	if !log.InfoEnabled(logs.Net) && !log.InfoEnabled(logs.Graph) {
		return
	}
	reasons := [observe.NumPaths]string{
		observe.SHM:     "shared memory, because they are on this host",
		observe.TCP:     fmt.Sprintf("TCP, because %s is set on one side or its memory cannot be shared", param.SHMDisable),
		observe.Network: "TCP, because they are on other hosts",
	}
	var ranks [observe.NumPaths][]int
	for peer, path := range paths {
		switch {
		case peer == r.Rank:
			continue
		case path == observe.SHM:
			log.Infof(logs.Graph, "rank %d -> rank %d on %s: shared memory, from NUMA node %d to %d",
				r.Rank, peer, hosts[peer], world.Sites[r.Rank].Node, world.Sites[peer].Node)
		default:
			log.Infof(logs.Graph, "rank %d -> rank %d on %s: TCP to %v, TLS %t", r.Rank, peer, hosts[peer], world.Network.Addresses[peer].At, r.Network.TLS)
		}
		ranks[path] = append(ranks[path], peer)
	}
	for path, list := range ranks {
		if len(list) > 0 {
			log.Infof(logs.Net, "transport to %s: %s", fault.FormatRanks(list), reasons[path])
		}
	}
}

// choice is how a call is carried out.
type choice struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	protocol   tuning.Protocol
}

// logChoice explains the first call for which a planner makes a choice.
func (x *planner) logChoice(a *call.Args, shape *engine.Shape, algorithm tuning.Algorithm) {
	tuner, bytes := x.topology.tuner, int64(shape.Bytes)
	made := choice{a.Collective, algorithm, shape.Protocol}
	if a.Collective == tuning.Barrier || a.Split || slices.Contains(x.logged, made) {
		return
	}
	x.logged = append(x.logged, made)
	why := tuner.WhyAlgorithm(a.Collective, bytes, a.Type, a.Op)
	if shape.Compress {
		why = fmt.Sprintf("it travels between hosts as %v", shape.Wire)
	} else if shape.PerPair {
		why = "an uneven all-to-all cannot be relayed"
	}
	x.comm.observer.Log.Infof(logs.Tuning, "communicator %s: %v of %d B: algorithm %v, because %s; protocol %v, because %s",
		x.comm.record.ID(), a.Collective, bytes, algorithm, why, shape.Protocol, tuner.WhyProtocol(a.Collective, bytes))
}

// logOpen describes a new communicator. The arguments would be allocated even for a log that is off.
func (c *Comm) logOpen() {
	log := c.observer.Log
	if log.InfoEnabled(logs.Init) {
		log.Infof(logs.Init, "communicator %s: rank %d of %d", c.record.ID(), c.rank, c.size)
	}
	if log.InfoEnabled(logs.SHM) {
		log.Infof(logs.SHM, "communicator %s: up to %d B of the pool", c.record.ID(), c.layout.Size())
	}
}
