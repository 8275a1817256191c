package comm

import (
	"runtime"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/recovery"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// sharedSettings is what the communicators that stem from one init have in common.
type sharedSettings struct {
	worldRank int
	localRank int  // among the ranks of this host
	launched  bool // The init was Init, so Grow can repeat it.
	options   Options

	// mayBlock says that a test has wrapped the transports, so that entering a collective may block.
	mayBlock bool

	tier                       tuning.Tier
	buffSize, streamFrom       int64
	unexpectedMax              int64
	sharesCores, sharesThreads bool // See progress.Config.
	home                       progress.Home
	ownCores                   int           // Those that the rank has to itself.
	threads                    int           // See team.Leader.
	tuning                     tune.Settings // without what follows from a topology
	policy                     recovery.Policy

	cuda CUDASettings

	transports transport.Transports
	observer   *observer
	topologies topologyCache
}

// newSettings refuses parameters that cannot work for ranks at these sites, so that init need not wait for peers to find out.
func newSettings(values *config.Values, sites []bootstrap.Site) (*sharedSettings, error) {
	tier, err := pickTier(values)
	if err != nil {
		return nil, err
	}
	s := &sharedSettings{tier: tier, streamFrom: config.Get(values, param.StreamFrom)}
	s.unexpectedMax = config.Get(values, param.UnexpectedMax)
	s.readAgreed(values)
	_, err = s.newTopology(sites)
	return s, err
}

// readAgreed takes the settings that all ranks must agree on from values.
func (s *sharedSettings) readAgreed(values *config.Values) {
	s.buffSize = config.Get(values, param.BuffSize)
	s.cuda.Backend, _ = backend.ParseBackend(config.Get(values, param.CUDABackend)) // The parameter takes no other names.
	s.cuda.BuffSize = int(config.Get(values, param.CUDABuffSize))
	s.tuning = tune.Settings{
		RanksPerCore:   1,
		Algorithms:     config.Get(values, param.Algo),
		Protocols:      config.Get(values, param.Proto),
		AlgorithmTable: config.Get(values, param.AlgoTable),
		ProtocolTable:  config.Get(values, param.ProtoTable),
		DirectFrom:     config.Get(values, param.DirectFrom),
		Deterministic:  config.Get(values, param.Deterministic),
		Usable:         shm.Protocols(),
		WireTypes:      wireTypes(values),
	}
}

// learn takes what the ranks have found out by meeting, and the parameters that are final only then.
func (s *sharedSettings) learn(world *bootstrap.World, values *config.Values) {
	s.sharesCores, s.home = world.Oversubscribed, progress.Home{Core: world.HomeCore, Ranks: world.HomeRanks}
	s.sharesThreads = world.ProcessRanks > runtime.GOMAXPROCS(0)
	s.ownCores, s.threads = world.OwnCores, chooseThreads(world, values)
	s.tuning.Usable, s.tuning.RanksPerCore = world.Protocols, world.RanksPerCore
	s.tuning.Network = s.transports.NetworkClass()
	s.tuning.Bandwidth, s.tuning.NICs = world.Bandwidth, world.NICs
	s.policy = recovery.Policy{
		Timeout:  config.Get(values, param.RecoveryTimeout),
		Interval: config.Get(values, param.RecoveryInterval),
		Limit:    int(config.Get(values, param.RecoveryLimit)),
	}
	for _, site := range world.Sites[:s.worldRank] {
		if site.Host == world.Sites[s.worldRank].Host {
			s.localRank++
		}
	}
}

// fallibleKeys are the parameters whose aliases can make newSettings fail, in the order in which to give those up.
var fallibleKeys = []string{string(param.Algo), string(param.Proto), string(param.BuffSize), string(param.Deterministic)}

// usableSettings is newSettings, and the values that it used. It ignores another library's
// variables if that makes the settings work, since those may be meant for that library.
func usableSettings(values *config.Values, sites []bootstrap.Site) (*sharedSettings, *config.Values, error) {
	s, why := newSettings(values, sites)
	if why == nil {
		return s, values, nil
	}
	for _, aliases := range aliasSubsets(values, fallibleKeys) {
		reduced, err := values.Without(aliases...)
		if err != nil {
			continue
		}
		s, err = newSettings(reduced, sites)
		if err != nil {
			continue
		}
		for _, alias := range aliases {
			warnIgnored(values, alias, why)
		}
		return s, reduced, nil
	}
	return nil, nil, why
}

// settingsBeforeMeeting is usableSettings before the ranks have met. If they may be on several hosts,
// it refuses only what would fail whether they are on as few as possible or each on its own.
func settingsBeforeMeeting(values *config.Values, size int, oneHost bool) (*sharedSettings, *config.Values, error) {
	limit := int(tuning.HostRanks.Value())
	if oneHost && size > limit {
		return nil, nil, fault.New(errcode.Unsupported, "the number of ranks is %d, and one host holds at most %d: start fewer", size, limit)
	}
	sites := make([]bootstrap.Site, size)
	for rank := range sites {
		sites[rank] = bootstrap.Site{Host: rank / limit, LocalGroup: rank / limit}
	}
	s, used, err := usableSettings(values, sites)
	if err == nil || oneHost {
		return s, used, err
	}
	for rank := range sites {
		sites[rank] = bootstrap.Site{Host: rank, LocalGroup: rank}
	}
	return usableSettings(values, sites)
}

// wireTypes says what each type is compressed to, if anything.
func wireTypes(values *config.Values) map[dtype.Type]dtype.Type {
	types := map[dtype.Type]dtype.Type{}
	if wire, ok := dtype.ParseType(config.Get(values, param.CompressFloat32)); ok {
		types[dtype.F32] = wire
	}
	if wire, ok := dtype.ParseType(config.Get(values, param.Compress16Bit)); ok {
		types[dtype.F16], types[dtype.BF16] = wire, wire
	}
	return types
}

func pickTier(values *config.Values) (tuning.Tier, error) {
	tier, forced := tuning.ParseTier(config.Get(values, param.CPUTier))
	if !forced {
		return kernels.Best(), nil
	}
	if !kernels.Supported(tier) {
		return 0, fault.New(errcode.Unsupported, "%s is %v, which this CPU and build lack; their best tier is %v", param.CPUTier, tier, kernels.Best())
	}
	return tier, nil
}
