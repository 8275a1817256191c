package comm

import (
	"context"
	"log/slog"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// joiner is the state of one rank's init.
type joiner struct {
	// values changes if the ranks agree to ignore an alias.
	values   *config.Values
	settings *sharedSettings
	wiring   *wiring
	request  bootstrap.Request
}

// join meets the other ranks at a place, and returns the communicator of all. host is the host that the rank counts as being on, or "".
func join(ctx context.Context, values *config.Values, options Options, place bootstrap.Place, rank, size int, host string) (*Comm, error) {
	if err := bootstrap.CheckRank(rank, size); err != nil {
		return nil, err
	}
	j := &joiner{values: values, request: bootstrap.Request{Place: place, Rank: rank, Size: size}}
	if err := j.prepare(ctx, options, host); err != nil {
		return nil, err
	}
	s := j.settings
	world, err := bootstrap.Meet(ctx, j.request)
	var t topology
	if err == nil {
		s.learn(world, j.values)
		t, err = s.newTopology(world.Sites)
	}
	if err != nil {
		j.wiring.close()
		s.observer.close()
		return nil, err
	}
	j.startMonitoring(world, &t)
	return newComm(ctx, s, t, j.wiring.group, nil)
}

// prepare does all that needs no peer, and completes the request. Unless it fails, it leaves the wiring and the observer open.
func (j *joiner) prepare(ctx context.Context, options Options, host string) (err error) {
	r := &j.request
	shares := !config.Get(j.values, param.SHMDisable)
	j.settings, j.values, err = settingsBeforeMeeting(j.values, r.Size, r.Place.OneHost() && host == "" && shares)
	if err != nil {
		return err
	}
	r.Network, err = networkOf(j.values)
	if err != nil {
		return err
	}
	j.wiring = newWiring(ctx, func() *config.Values { return j.values }, r.Rank, r.Size)

	r.Capabilities = bootstrap.Describe(r.Network.Hardware, host, shares && shm.Available(), shm.Protocols(), agreed(j.values))
	r.Capabilities.Fallback = fallbacks(j.values)
	j.wiring.describe(&r.Capabilities)
	r.Timeout = config.Get(j.values, param.ConnectTimeout)
	r.IgnoreAliases, r.Setup = j.ignoreAliases, j.wiring.connect

	log := logOf(j.values, slog.Int("rank", r.Rank))
	log.Version()
	log.Infof(logs.Bootstrap, "rank %d of %d meets the others at %v", r.Rank, r.Size, r.Place)
	s := j.settings
	s.worldRank, s.options = r.Rank, options
	s.mayBlock = j.wiring.wrappers.Transport != nil
	s.transports, s.observer = j.wiring.transports, newObserver(log, r)
	r.StatusServer = s.observer.statusServer
	return nil
}

func (j *joiner) ignoreAliases(keys []string) error {
	values, err := ignoreDifferingAliases(j.values, keys)
	if err != nil {
		return err
	}
	j.values = values
	j.settings.readAgreed(values)
	return nil
}

// startMonitoring starts the heartbeat and the observer's work, and logs what init has chosen.
// From now on the observer closes with the last communicator.
func (j *joiner) startMonitoring(world *bootstrap.World, t *topology) {
	s, values := j.settings, j.values
	var hosts []string
	for _, site := range world.Sites {
		hosts = append(hosts, world.HostNames[site.Host])
	}
	j.wiring.group.Timeouts.SetTiming(Limits{Timeouts: config.Get(values, param.Timeout), Heartbeat: config.Get(values, param.HeartbeatInterval)})
	j.wiring.group.Session().Configure(membership.Settings{
		Recovery:  config.Get(values, param.RecoveryEnable),
		Adaptive:  config.Get(values, param.TimeoutAdaptive),
		Hosts:     hosts,
		OnTimeout: s.options.OnTimeout,
		Warn:      s.observer.Warn,
		Waiting:   s.observer.Waiting,
		End:       s.observer.close,
	})
	s.observer.joined(values, &j.request, world, j.wiring, hosts)
	s.logWorld(&j.request, world, hosts, t.paths(s.worldRank))
}

// agreed returns the parameters that all ranks must agree on. Equal values have equal text, however they were written.
func agreed(values *config.Values) map[string]string {
	texts := map[string]string{}
	for _, d := range param.Definitions() {
		if d.Flags&(param.FlagMustAgree|param.FlagDeprecated) == param.FlagMustAgree {
			setting, _ := values.Lookup(d.Key) // The key exists.
			texts[d.Key] = setting.Value
		}
	}
	return texts
}
