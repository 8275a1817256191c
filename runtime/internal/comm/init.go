package comm

import (
	"context"
	"log/slog"
	"runtime"
	"sync"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/job"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/recovery"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// ID is a unique id.
type ID = bootstrap.ID

// Options hold for all the communicators that stem from an init. Callbacks may be nil.
type Options struct {
	Params     map[string]string // overrides, by key
	OnTimeout  func(membership.Timeout) membership.Action
	OnRecovery func(recovery.Event)
}

func load(ctx context.Context, options Options) (*config.Values, error) {
	if ctx == nil {
		return nil, call.ErrNilContext
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return config.Load(options.Params)
}

// Init joins the job that started this process.
func Init(ctx context.Context, options Options) (*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	j, err := job.Find(ctx, values)
	if err != nil {
		return nil, err
	}
	if j.IgnoredTable != nil {
		warnIgnored(values, values.Alias(string(param.RankTableFile)), j.IgnoredTable)
	}
	place, err := bootstrap.JobPlace(ctx, values, j)
	if err != nil {
		return nil, err
	}
	c, err := join(ctx, values, options, place, j.Rank, j.Size, j.Host)
	if err == nil {
		c.launched = true
	}
	return c, err
}

// InitRank joins the rendezvous of id.
func InitRank(ctx context.Context, size int, id ID, rank int, options Options) (*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	place, err := id.Place()
	if err != nil {
		return nil, err
	}
	return join(ctx, values, options, place, rank, size, config.Get(values, param.HostID))
}

// InitAll makes all ranks in this process.
func InitAll(ctx context.Context, size int, options Options) ([]*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := bootstrap.CheckRank(0, size); err != nil {
		return nil, err
	}
	id, server, err := bootstrap.ServeID(ctx, nil, 0)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	place, err := id.Place()
	if err != nil {
		return nil, err
	}

	// A rank that fails before it reaches the rendezvous must not leave the others waiting.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	comms := make([]*Comm, size)
	var failure error
	var first sync.Once
	var ranks sync.WaitGroup
	for rank := range comms {
		ranks.Go(func() {
			var err error
			if comms[rank], err = join(ctx, values, options, place, rank, size, config.Get(values, param.HostID)); err != nil {
				first.Do(func() { failure = err })
				cancel()
			}
		})
	}
	ranks.Wait()
	if failure == nil {
		return comms, nil
	}
	for _, c := range comms {
		_ = c.Close() // no call can be in progress
	}
	return nil, failure
}

// agreed returns the parameters that all ranks must agree on. Equal values have equal text, however they were written.
func agreed(values *config.Values) map[string]string {
	texts := map[string]string{}
	for _, d := range param.Definitions() {
		if d.Flags&(param.FlagMustAgree|param.FlagDeprecated) == param.FlagMustAgree {
			setting, _ := values.Lookup(d.Key) // the key exists
			texts[d.Key] = setting.Value
		}
	}
	return texts
}

func join(ctx context.Context, values *config.Values, options Options, place bootstrap.Place, rank, size int, host string) (*Comm, error) {
	if err := bootstrap.CheckRank(rank, size); err != nil {
		return nil, err
	}
	shares := !config.Get(values, param.SHMDisable)
	f, values, err := likelyFamily(values, size, place.OneHost() && host == "" && shares)
	if err != nil {
		return nil, err
	}
	network, err := networkOf(values)
	if err != nil {
		return nil, err
	}
	wiring := newWiring(ctx, func() *config.Values { return values }, rank, size)
	request := bootstrap.Request{
		Place: place, Rank: rank, Size: size, Network: network,
		Capabilities: bootstrap.Describe(network.Hardware, host, shares && shm.Available(), shm.Protocols(), agreed(values)),
		Timeout:      config.Get(values, param.ConnectTimeout),
		Setup:        wiring.connect,
	}
	wiring.describe(&request.Capabilities)
	request.Capabilities.Fallback = fallbacks(values)
	request.IgnoreAliases = func(keys []string) (err error) {
		values, err = ignoreDisputedAliases(values, keys)
		if err == nil {
			f.readAgreed(values)
		}
		return err
	}
	f.transports = wiring.transports
	log := logOf(values, slog.Int("rank", rank))
	log.Version()
	log.Infof(logs.Bootstrap, "rank %d of %d meets the others at %v", rank, size, place)
	f.observer = newObserver(log, &request)
	request.StatusServer = f.observer.desk
	world, err := bootstrap.Meet(ctx, request)
	if err != nil {
		wiring.close()
		f.observer.close()
		return nil, err
	}
	f.sharesCores, f.sharesThreads = world.Oversubscribed, world.ProcessRanks > runtime.GOMAXPROCS(0)
	f.settings.Usable, f.settings.RanksPerCore = world.Protocols, world.RanksPerCore
	f.settings.Bandwidth, f.settings.NICs = world.Bandwidth, world.NICs
	b, err := design(f, world.Sites)
	if err != nil {
		wiring.close()
		f.observer.close()
		return nil, err
	}
	f.options, f.policy = options, recovery.Policy{
		Timeout: config.Get(values, param.RecoveryTimeout), Interval: config.Get(values, param.RecoveryInterval),
		Limit: int(config.Get(values, param.RecoveryLimit)),
	}
	settings := membership.Settings{
		Recovery: config.Get(values, param.RecoveryEnable), Adaptive: config.Get(values, param.TimeoutAdaptive),
		OnTimeout: options.OnTimeout, Warn: f.observer.Warn, End: f.observer.close,
	}
	for peer, site := range world.Sites {
		if peer < rank && site.Host == world.Sites[rank].Host {
			f.localRank++
		}
		settings.Hosts = append(settings.Hosts, world.HostNames[site.Host])
	}
	wiring.group.Configure(settings, Limits{Timeouts: config.Get(values, param.Timeout), Heartbeat: config.Get(values, param.HeartbeatInterval)})
	f.observer.joined(values, &request, world, wiring, settings.Hosts)
	f.logWorld(&request, world, settings.Hosts, b.paths(rank))
	return build(ctx, f, b, rank, wiring.group)
}
