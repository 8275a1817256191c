package bootstrap

import (
	"fmt"
	"slices"
)

// coreUsers counts the ranks of one kernel.
type coreUsers struct {
	ranks  int
	byCore map[int]int // The ranks that may run on each core.
	// byAffinity lists the ranks that may run on exactly the same cores, in ascending order.
	byAffinity map[string][]int
}

func newCoreUsers() *coreUsers {
	return &coreUsers{byCore: map[int]int{}, byAffinity: map[string][]int{}}
}

// add takes the ranks in ascending order.
func (u *coreUsers) add(rank int, c *Capabilities) {
	u.ranks++
	affinity := fmt.Sprint(c.Cores)
	u.byAffinity[affinity] = append(u.byAffinity[affinity], rank)
	for _, core := range c.Cores {
		u.byCore[core]++
	}
}

// ranksPerCore returns how many ranks take turns on a core if they are spread evenly.
func (u *coreUsers) ranksPerCore() int { return (u.ranks-1)/max(len(u.byCore), 1) + 1 }

// shareOf returns the whole cores that a rank gets if each core is divided among the ranks that may run on it.
// A quota is divided among all ranks, since they may be in one cgroup.
func (u *coreUsers) shareOf(c *Capabilities) int {
	const roundingError = 1e-6
	share := 0.0
	for _, core := range c.Cores {
		share += 1 / float64(u.byCore[core])
	}
	if c.CPULimit > 0 {
		share = min(share, c.CPULimit/float64(u.ranks))
	}
	return int(share + roundingError)
}

// homeOf returns a rank's home core, and how many ranks are spread over the same cores, or zeros.
// Adjacent ranks get the same core, since they exchange the most.
func (u *coreUsers) homeOf(rank int, c *Capabilities) (core, ranks int) {
	if len(c.Cores) == 0 {
		return 0, 0
	}
	alike := u.byAffinity[fmt.Sprint(c.Cores)]
	place, _ := slices.BinarySearch(alike, rank)
	return c.Cores[place*len(c.Cores)/len(alike)], len(alike)
}
