package bootstrap

import (
	"cmp"
	"maps"
	"os"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/topo"
)

// Capabilities are what a rank can do, where it is, and what it expects of the others.
type Capabilities struct {
	Protocols []string `json:"protocols"`
	// Agreed holds the must-agree parameters and the figures of the build, by name.
	Agreed map[string]string `json:"agreed"`
	// Fallback holds, for each of those that an alias gave, its value without the alias.
	Fallback map[string]string `json:"fallback,omitempty"`
	// Host is the host that the rank counts as being on, or "" for its machine.
	Host   string `json:"host"`
	Name   string `json:"name"`   // of that host
	Shares bool   `json:"shares"` // it may share memory
	// Confined says that it can do so only within its process.
	Confined bool `json:"confined,omitempty"`
	// Cores are those that the rank may run on, and Node and Cache the NUMA node and last-level cache that have them all, or -1.
	Cores []int `json:"cores"`
	Node  int   `json:"node"`
	Cache int   `json:"cache"`
	// Ranks with different kernels share no core, and with different stacks no
	// socket. Equal ones prove nothing, since machines may be cloned.
	Kernel string `json:"kernel"`
	Stack  string `json:"stack"`
}

// Describe returns this process's capabilities.
func Describe(hardware *topo.Host, host string, shares bool, params map[string]string) Capabilities {
	c := Capabilities{Host: host, Shares: shares && shm.Available(), Confined: !control.HostWide, Agreed: map[string]string{}, Cores: topo.Affinity()}
	c.Name, _ = os.Hostname()
	c.Name = cmp.Or(host, c.Name)
	c.Node, c.Cache = hardware.NodeOf(c.Cores), hardware.CacheOf(c.Cores)
	for _, p := range shm.Protocols() {
		c.Protocols = append(c.Protocols, p.String())
	}
	maps.Copy(c.Agreed, params)
	maps.Copy(c.Agreed, tuning.MustAgree())
	c.Kernel, c.Stack = identify()
	return c
}

// agree returns each rank's roster, without what concerns TCP. local says that all came by the Unix socket.
func agree(joins []join, local bool) ([]roster, *fault.Error) {
	ignored := settleAliases(joins)
	if err := dispute(joins); err != nil {
		return nil, err
	}
	protocols := slices.Clone(joins[0].Capabilities.Protocols)
	type kernel struct {
		ranks int
		cores map[int]bool
	}
	kernels, stacks, processes := map[string]*kernel{}, map[string][]near{}, map[string]int{}
	where := func(c *Capabilities) (kernel, stack string) {
		if local {
			return "", ""
		}
		return c.Kernel, c.Stack
	}
	for _, j := range joins {
		c := &j.Capabilities
		protocols = slices.DeleteFunc(protocols, func(p string) bool { return !slices.Contains(c.Protocols, p) })
		name, stack := where(c)
		if kernels[name] == nil {
			kernels[name] = &kernel{cores: map[int]bool{}}
		}
		kernels[name].ranks++
		for _, core := range c.Cores {
			kernels[name].cores[core] = true
		}
		stacks[stack] = append(stacks[stack], near{j.Rank, j.Door, c.Node})
		processes[j.Process]++
	}
	sharers := func(k *kernel) int { return (k.ranks-1)/max(len(k.cores), 1) + 1 }
	most := 1
	for _, k := range kernels {
		most = max(most, sharers(k))
	}
	rosters := make([]roster, len(joins))
	for rank, j := range joins {
		name, stack := where(&j.Capabilities)
		rosters[rank] = roster{Protocols: protocols, Sharers: most, Crowded: sharers(kernels[name]) > 1, Housemates: processes[j.Process], Near: stacks[stack]}
		rosters[rank].IgnoredAliases = ignored
	}
	return rosters, nil
}

func dispute(joins []join) *fault.Error {
	keys := map[string]bool{}
	for _, j := range joins {
		if !maps.Equal(j.Capabilities.Agreed, joins[0].Capabilities.Agreed) {
			for _, agreed := range []map[string]string{j.Capabilities.Agreed, joins[0].Capabilities.Agreed} {
				for key := range agreed {
					keys[key] = true
				}
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var claims []fault.RankValue
		for _, j := range joins {
			text := "left it unset"
			if value := j.Capabilities.Agreed[key]; value != "" {
				text = "set " + value
			}
			claims = append(claims, fault.RankValue{Rank: j.Rank, Text: text})
		}
		if err := fault.MismatchReport(claims); err != nil {
			return err.In("%s must be the same on all ranks", key)
		}
	}
	return nil
}

// Site is where a rank is. Hosts and neighbourhoods are numbered in order of appearance.
type Site struct {
	Host int `json:"h"`
	// Neighbourhood is the same for ranks of one host that share memory.
	Neighbourhood int `json:"n"`
	Node          int `json:"m"` // the NUMA node that the rank is bound to, or -1
	Cache         int `json:"c"` // likewise its last-level cache
}

// Numbering gives each value a number, in order of appearance.
type Numbering[T comparable] map[T]int

// Of returns a value's number.
func (n Numbering[T]) Of(value T) int {
	if _, ok := n[value]; !ok {
		n[value] = len(n)
	}
	return n[value]
}

// MostNeighbours returns the size of the largest neighbourhood.
func MostNeighbours(sites []Site) (most int) {
	sizes := map[int]int{}
	for _, s := range sites {
		sizes[s.Neighbourhood]++
		most = max(most, sizes[s.Neighbourhood])
	}
	return most
}

// tabulate places the ranks. Without posts, all are on one machine.
func tabulate(joins []join, posts []*post) (*table, *fault.Error) {
	type place struct {
		host, process   string
		machine, hermit int
	}
	t, hosts, neighbourhoods := &table{}, Numbering[place]{}, Numbering[place]{}
	speeds := map[int]map[string]int64{} // by host and NIC
	for rank, j := range joins {
		c := &j.Capabilities
		own := place{host: c.Host}
		if posts != nil {
			own.machine, t.Addresses = posts[rank].Machine, append(t.Addresses, posts[rank].Address)
		}
		host := own
		if c.Host != "" {
			host.machine = 0
		}
		if !c.Shares {
			own.hermit = rank + 1
		} else if c.Confined {
			own.process = j.Process
		}
		site := Site{hosts.Of(host), neighbourhoods.Of(own), c.Node, c.Cache}
		if site.Host == len(t.HostNames) {
			t.HostNames = append(t.HostNames, c.Name)
		}
		if t.Sites = append(t.Sites, site); posts != nil {
			if speeds[site.Host] == nil {
				speeds[site.Host] = map[string]int64{}
			}
			speeds[site.Host][posts[rank].NIC] = posts[rank].Speed
		}
	}
	for _, nics := range speeds {
		var sum int64
		for _, speed := range nics {
			sum += speed / 8
		}
		if sum > 0 && (t.Bandwidth == 0 || sum < t.Bandwidth) {
			t.Bandwidth, t.NICs = sum, len(nics)
		}
	}
	if most, limit := MostNeighbours(t.Sites), int(tuning.HostRanks.Value()); most > limit {
		return nil, fault.New(errcode.Unsupported, "one host has %d ranks, and holds at most %d: start fewer", most, limit)
	}
	return t, nil
}
