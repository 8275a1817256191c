package bootstrap

import (
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Capabilities are what a rank can do, and what it expects of the others.
type Capabilities struct {
	// Tier may differ among ranks, since all tiers give the same bits.
	Tier      string   `json:"tier"`
	Protocols []string `json:"protocols"`
	// Agreed holds the must-agree parameters and the figures of the build, by name.
	Agreed map[string]string `json:"agreed"`
	// Host is the rank's GOCCL_HOST_ID.
	Host string `json:"host"`
	// Cores are those that the rank may run on. It is empty if unknown.
	Cores []int `json:"cores"`
}

// Describe returns this process's capabilities.
func Describe(tier tuning.Tier, host string, params map[string]string) Capabilities {
	c := Capabilities{Tier: tier.String(), Host: host, Agreed: map[string]string{}}
	for _, p := range shm.Protocols() {
		c.Protocols = append(c.Protocols, p.String())
	}
	maps.Copy(c.Agreed, params)
	for _, l := range tuning.Links() {
		c.Agreed["built-in link "+l.String()] = fmt.Sprint(l.Latency(), l.Bandwidth(), l.Chunk())
	}
	for _, t := range tuning.Thresholds() {
		c.Agreed["built-in threshold "+t.String()] = fmt.Sprint(t.Value())
	}
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) == nil {
		for core := 0; len(c.Cores) < set.Count(); core++ {
			if set.IsSet(core) {
				c.Cores = append(c.Cores, core)
			}
		}
	}
	return c
}

// Agreement is what follows from all ranks' capabilities.
type Agreement struct {
	Protocols []tuning.Protocol // that every rank can run
	Hosts     []string          // by rank
	Sharers   int               // how many ranks take turns on a core
	Crowding  shm.Crowding      // this rank's own
}

// agree gives every rank the same error, or the same agreement.
func agree(joins []join, rank int) (Agreement, error) {
	keys := map[string]bool{}
	for _, j := range joins {
		for key := range j.Capabilities.Agreed {
			keys[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var claims []fault.Claim
		for _, j := range joins {
			text := "left it unset"
			if value := j.Capabilities.Agreed[key]; value != "" {
				text = "set " + value
			}
			claims = append(claims, fault.Claim{Rank: j.Rank, Text: text})
		}
		if err := fault.Dispute(claims); err != nil {
			return Agreement{}, err.In("%s must be the same on all ranks", key)
		}
	}

	a := Agreement{Protocols: tuning.Protocols()}
	cores, housemates := map[int]bool{}, 0
	for _, j := range joins {
		a.Protocols = slices.DeleteFunc(a.Protocols, func(p tuning.Protocol) bool {
			return !slices.Contains(j.Capabilities.Protocols, p.String())
		})
		a.Hosts = append(a.Hosts, j.Capabilities.Host)
		for _, core := range j.Capabilities.Cores {
			cores[core] = true
		}
		if j.Process == joins[rank].Process {
			housemates++
		}
	}
	a.Sharers = (len(joins)-1)/max(len(cores), 1) + 1
	a.Crowding = shm.Crowding{Cores: a.Sharers > 1, Threads: housemates > runtime.GOMAXPROCS(0)}
	return a, nil
}
