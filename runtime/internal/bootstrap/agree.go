package bootstrap

import (
	"cmp"
	"crypto/rand"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/topo"
)

// Capabilities are what a rank can do, where it is, and what it expects of the others.
type Capabilities struct {
	Protocols []tuning.Protocol `json:"usable"`
	// Agreed holds the must-agree parameters and the constants of the build, by name.
	Agreed map[string]string `json:"agreed"`
	// Fallback holds, for each of those that an alias gave, its value without the alias.
	Fallback map[string]string `json:"fallback,omitempty"`
	// Host is the host that the rank counts as being on, or "" for its machine.
	Host   string `json:"host"`
	Name   string `json:"name"`   // of that host
	Shares bool   `json:"shares"` // it may share memory
	// ProcessOnly says that it can do so only within its process.
	ProcessOnly bool `json:"processOnly,omitempty"`
	// Cores are those that the rank may run on, and Node and Cache the NUMA node and last-level cache that have them all, or -1.
	Cores []int `json:"cores"`
	Node  int   `json:"node"`
	Cache int   `json:"cache"`
	// CPULimit is the quota of the rank's cgroup in CPUs, or 0 if it has none.
	CPULimit float64 `json:"cpuLimit,omitempty"`
	// Ranks with different kernels share no core, and with different stacks no
	// socket. Equal ones prove nothing, since machines may be cloned.
	Kernel string `json:"kernel"`
	Stack  string `json:"stack"`
	// Descriptors are passed on to all ranks unread. There is one for each transport, or none.
	Descriptors [][]byte `json:"descriptors,omitempty"`
}

// Describe returns this process's capabilities.
func Describe(hardware *topo.Host, host string, shares bool, protocols []tuning.Protocol, params map[string]string) Capabilities {
	c := Capabilities{Protocols: protocols, Host: host, Shares: shares, ProcessOnly: !control.HostWide, Agreed: map[string]string{}, Cores: topo.Affinity()}
	c.Name, _ = os.Hostname()
	c.Name = cmp.Or(host, c.Name)
	c.Node, c.Cache = hardware.NodeOf(c.Cores), hardware.CacheOf(c.Cores)
	c.CPULimit = hardware.CPULimit
	maps.Copy(c.Agreed, params)
	maps.Copy(c.Agreed, tuning.MustAgree())
	c.Kernel, c.Stack = identify()
	return c
}

// agree returns each rank's summary, without what concerns TCP. local says that all came by the Unix socket,
// and so share a kernel and a network stack. It changes joins.
func agree(joins []join, local bool) ([]summary, *fault.Error) {
	ignored := resolveAliases(joins)
	if err := findMismatch(joins); err != nil {
		return nil, err
	}
	shared := summary{
		Tag: strings.ToLower(rand.Text()[:8]), Began: observe.Now(),
		Protocols: slices.Clone(joins[0].Capabilities.Protocols), IgnoredAliases: ignored,
	}
	kernels := map[string]*coreUsers{}
	stacks, processes := map[string][]machinePeer{}, map[string]int{}
	for rank, j := range joins {
		c := &joins[rank].Capabilities
		if local {
			c.Kernel, c.Stack = "", ""
		}
		shared.Protocols = slices.DeleteFunc(shared.Protocols, func(p tuning.Protocol) bool { return !slices.Contains(c.Protocols, p) })
		if kernels[c.Kernel] == nil {
			kernels[c.Kernel] = newCoreUsers()
		}
		kernels[c.Kernel].add(rank, c)
		stacks[c.Stack] = append(stacks[c.Stack], machinePeer{j.Rank, j.Listener, c.Node})
		processes[j.Process]++
	}
	for _, users := range kernels {
		shared.RanksPerCore = max(shared.RanksPerCore, users.ranksPerCore())
	}
	summaries := slices.Repeat([]summary{shared}, len(joins))
	for rank, j := range joins {
		own, c := &summaries[rank], &j.Capabilities
		users := kernels[c.Kernel]
		own.Oversubscribed, own.OwnCores = users.ranksPerCore() > 1, users.shareOf(c)
		own.HomeCore, own.HomeRanks = users.homeOf(rank, c)
		own.ProcessRanks, own.SameMachine = processes[j.Process], stacks[c.Stack]
	}
	return summaries, nil
}

func findMismatch(joins []join) *fault.Error {
	first := joins[0].Capabilities.Agreed
	keys := map[string]string{}
	for _, j := range joins {
		if !maps.Equal(j.Capabilities.Agreed, first) {
			maps.Copy(keys, first)
			maps.Copy(keys, j.Capabilities.Agreed)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var values []fault.RankValue
		for _, j := range joins {
			text := "left it unset"
			if value := j.Capabilities.Agreed[key]; value != "" {
				text = "set " + value
			}
			values = append(values, fault.RankValue{Rank: j.Rank, Text: text})
		}
		if err := fault.MismatchReport(values); err != nil {
			return err.In("%s must be the same on all ranks", key)
		}
	}
	return nil
}

// Site is where a rank is. Hosts and local groups are numbered in order of appearance.
type Site struct {
	Host int `json:"h"`
	// LocalGroup is the same for ranks of one host that share memory.
	LocalGroup int `json:"n"`
	Node       int `json:"m"` // the NUMA node that the rank is bound to, or -1
	Cache      int `json:"c"` // likewise its last-level cache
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

// MaxLocal returns the size of the largest local group.
func MaxLocal(sites []Site) (most int) {
	sizes := map[int]int{}
	for _, s := range sites {
		sizes[s.LocalGroup]++
		most = max(most, sizes[s.LocalGroup])
	}
	return most
}

// buildTable numbers the hosts and local groups. ports is nil if no rank has opened one, and all are then on one machine.
func buildTable(joins []join, ports []*portInfo) (*table, *fault.Error) {
	type place struct {
		host, process     string
		machine, unshared int
	}
	t, hosts, localGroups := &table{}, Numbering[place]{}, Numbering[place]{}
	speeds := map[int]map[string]int64{} // by host and NIC
	for rank, j := range joins {
		c := &j.Capabilities
		own := place{host: c.Host}
		if ports != nil {
			own.machine = ports[rank].Machine
			t.Addresses = append(t.Addresses, ports[rank].Address)
		}
		host := own
		if c.Host != "" {
			host.machine = 0
		}
		if !c.Shares {
			own.unshared = rank + 1
		} else if c.ProcessOnly {
			own.process = j.Process
		}
		site := Site{hosts.Of(host), localGroups.Of(own), c.Node, c.Cache}
		if site.Host == len(t.HostNames) {
			t.HostNames = append(t.HostNames, c.Name)
		}
		t.Sites = append(t.Sites, site)
		t.Descriptors = append(t.Descriptors, c.Descriptors)
		if ports != nil {
			if speeds[site.Host] == nil {
				speeds[site.Host] = map[string]int64{}
			}
			speeds[site.Host][ports[rank].NIC] = ports[rank].Speed
		}
	}
	t.Bandwidth, t.NICs = slowestHost(speeds)
	if most, limit := MaxLocal(t.Sites), int(tuning.HostRanks.Value()); most > limit {
		return nil, fault.New(errcode.Unsupported, "one host has %d ranks, and holds at most %d: start fewer", most, limit)
	}
	return t, nil
}

// slowestHost returns the least bandwidth that a host's NICs have together, in bytes per second, and how
// many NICs that host has. speeds are in bits per second, by host and NIC. Hosts of unknown speed are left out.
func slowestHost(speeds map[int]map[string]int64) (bandwidth int64, count int) {
	for _, nics := range speeds {
		var sum int64
		for _, speed := range nics {
			sum += speed / 8
		}
		if sum > 0 && (bandwidth == 0 || sum < bandwidth) {
			bandwidth, count = sum, len(nics)
		}
	}
	return bandwidth, count
}
