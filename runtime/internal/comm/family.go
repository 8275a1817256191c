package comm

import (
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/recovery"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// family is what the communicators that stem from one init have in common.
type family struct {
	tier                       tuning.Tier
	buffSize, streamFrom       int64
	sharesCores, sharesThreads bool          // See progress.Config.
	settings                   tune.Settings // without what follows from a blueprint
	options                    Options
	policy                     recovery.Policy
	transports                 transport.Transports
	launched                   bool // by Init

	localRank int
	observer  *observer
}

// newFamily refuses settings that cannot work, so that init need not wait for peers to find out.
func newFamily(values *config.Values, sites []bootstrap.Site) (*family, error) {
	tier, err := pickTier(values)
	if err != nil {
		return nil, err
	}
	f := &family{tier: tier, streamFrom: config.Get(values, param.StreamFrom)}
	f.readAgreed(values)
	_, err = design(f, sites)
	return f, err
}

// readAgreed takes the settings that all ranks must agree on from values.
func (f *family) readAgreed(values *config.Values) {
	f.buffSize = config.Get(values, param.BuffSize)
	f.settings = tune.Settings{
		RanksPerCore:   1,
		Algorithms:     config.Get(values, param.Algo),
		Protocols:      config.Get(values, param.Proto),
		AlgorithmTable: config.Get(values, param.AlgoTable),
		ProtocolTable:  config.Get(values, param.ProtoTable),
		DirectFrom:     config.Get(values, param.DirectFrom),
		Deterministic:  config.Get(values, param.Deterministic),
		Usable:         shm.Protocols(),
		WireTypes:      wires(values),
	}
}

// familyKeys are the parameters whose aliases can make newFamily fail, in the order in which to give those up.
var familyKeys = []string{string(param.Algo), string(param.Proto), string(param.BuffSize), string(param.Deterministic)}

// usableFamily is newFamily, and the values that it used. It ignores another library's
// variables if that makes the settings work, since those may be meant for that library.
func usableFamily(values *config.Values, sites []bootstrap.Site) (*family, *config.Values, error) {
	f, why := newFamily(values, sites)
	if why == nil {
		return f, values, nil
	}
	for _, aliases := range aliasSubsets(values, familyKeys) {
		reduced, err := values.Without(aliases...)
		if err != nil {
			continue
		}
		f, err = newFamily(reduced, sites)
		if err != nil {
			continue
		}
		for _, alias := range aliases {
			warnIgnored(values, alias, why)
		}
		return f, reduced, nil
	}
	return nil, nil, why
}

// likelyFamily is usableFamily before the ranks have met. If they may be on several hosts,
// it refuses only what would fail whether they are on as few as possible or each on its own.
func likelyFamily(values *config.Values, size int, oneHost bool) (*family, *config.Values, error) {
	limit := int(tuning.HostRanks.Value())
	if oneHost && size > limit {
		return nil, nil, fault.New(errcode.Unsupported, "the number of ranks is %d, and one host holds at most %d: start fewer", size, limit)
	}
	sites := make([]bootstrap.Site, size)
	for rank := range sites {
		sites[rank] = bootstrap.Site{Host: rank / limit, LocalGroup: rank / limit}
	}
	f, used, err := usableFamily(values, sites)
	if err == nil || oneHost {
		return f, used, err
	}
	for rank := range sites {
		sites[rank] = bootstrap.Site{Host: rank, LocalGroup: rank}
	}
	return usableFamily(values, sites)
}

// wires says what each type is compressed to, if anything.
func wires(values *config.Values) map[dtype.Type]dtype.Type {
	wires := map[dtype.Type]dtype.Type{}
	if wire, ok := dtype.ParseType(config.Get(values, param.CompressFloat32)); ok {
		wires[dtype.F32] = wire
	}
	if wire, ok := dtype.ParseType(config.Get(values, param.Compress16Bit)); ok {
		wires[dtype.F16], wires[dtype.BF16] = wire, wire
	}
	return wires
}

func pickTier(values *config.Values) (tuning.Tier, error) {
	tier, forced := tuning.ParseTier(config.Get(values, param.CPUTier))
	if !forced {
		return kernels.Best(), nil
	}
	if !kernels.Supported(tier) {
		return 0, fault.New(errcode.Unsupported, "%s is %v, but this CPU and build go up to %v", param.CPUTier, tier, kernels.Best())
	}
	return tier, nil
}
