package comm

import (
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// topology is what follows from where the ranks of a communicator or view are. It is the same on all of them,
// and is never changed, so communicators may share it.
type topology struct {
	// These are indexed by rank. Hosts are numbered in order of appearance.
	sites                []bootstrap.Site
	hosts, nodes, caches []int

	// maxLocal is the number of local peers that buffers are sized for, and layout has the sizes that follow.
	maxLocal int
	layout   shm.Layout
	tuner    *tune.Tuner
	plans    *sharedPlans
}

// newTopology returns the topology of a communicator. All ranks get the same one, or the same error.
func (s *sharedSettings) newTopology(sites []bootstrap.Site) (topology, error) {
	return s.newTopologyFor(sites, bootstrap.MaxLocal(sites))
}

// newTopologyFor is newTopology with buffers for at least as many local peers as sites has.
func (s *sharedSettings) newTopologyFor(sites []bootstrap.Site, maxLocal int) (topology, error) {
	layout, err := shm.NewLayout(maxLocal, s.buffSize)
	if err != nil {
		return topology{}, err
	}
	t := topology{sites: sites, maxLocal: maxLocal, layout: layout, plans: &sharedPlans{plans: map[sharedPlanKey]*plan.Plan{}}}
	hosts, localGroups := bootstrap.Numbering[int]{}, bootstrap.Numbering[int]{}
	for _, site := range sites {
		t.hosts = append(t.hosts, hosts.Of(site.Host))
		t.nodes = append(t.nodes, site.Node)
		t.caches = append(t.caches, site.Cache)
		localGroups.Of(site.LocalGroup)
	}

	settings := s.tuning
	settings.Placement = algo.PlacementOf(t.hosts)
	if len(hosts) == 1 {
		settings.Placement.Domains = algo.Domains(t.nodes, t.caches)
	}
	settings.LocalTCP = len(localGroups) > len(hosts)
	settings.MaxMessageChunks = layout.Capacity(transport.Collectives, transport.Mode{}) / plan.MaxRealSize
	settings.Capacity = layout.Capacity(transport.Collectives, transport.Mode{Protocol: tuning.Simple})
	t.tuner, err = tune.New(settings)
	return t, err
}

// topologyCache has the topologies of recent splits, since a tuner takes far longer to make than all else in a communicator.
type topologyCache struct {
	mu     sync.Mutex
	recent []topology // the newest last
}

// cachedTopologies is the size of a topologyCache.
const cachedTopologies = 32

// topologyOf is newTopology for some ranks of c. It shares what it can with other communicators.
func (c *Comm) topologyOf(ranks []int) (topology, error) {
	sites := c.sitesOf(ranks)
	if slices.Equal(sites, c.sites) {
		return c.topology, nil
	}
	cache := &c.topologies
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, t := range slices.Backward(cache.recent) {
		if slices.Equal(sites, t.sites) {
			return t, nil
		}
	}
	t, err := c.newTopology(sites)
	if err != nil {
		return t, err
	}
	if len(cache.recent) == cachedTopologies {
		cache.recent = slices.Delete(cache.recent, 0, 1)
	}
	cache.recent = append(cache.recent, t)
	return t, nil
}

// sitesOf numbers the hosts and local groups afresh, in order of appearance, so that ranks which are placed alike have equal sites.
func (t *topology) sitesOf(ranks []int) []bootstrap.Site {
	hosts, localGroups := bootstrap.Numbering[int]{}, bootstrap.Numbering[int]{}
	sites := make([]bootstrap.Site, 0, len(ranks))
	for _, rank := range ranks {
		site := t.sites[rank]
		site.Host, site.LocalGroup = hosts.Of(site.Host), localGroups.Of(site.LocalGroup)
		sites = append(sites, site)
	}
	return sites
}

// paths returns the kind of path from one rank to each.
func (t *topology) paths(rank int) []observe.Path {
	paths := make([]observe.Path, len(t.sites))
	for other, site := range t.sites {
		if site.Host != t.sites[rank].Host {
			paths[other] = observe.Network
		} else if site.LocalGroup != t.sites[rank].LocalGroup {
			paths[other] = observe.TCP
		}
	}
	return paths
}
