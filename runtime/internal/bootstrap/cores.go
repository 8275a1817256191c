package bootstrap

// coreUsers counts the ranks of one kernel.
type coreUsers struct {
	ranks  int
	byCore map[int]int // The ranks that may run on each core.
}

func (u *coreUsers) add(c *Capabilities) {
	u.ranks++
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
