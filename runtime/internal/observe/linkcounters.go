package observe

import "time"

// Path is the kind of link that leads to a peer.
type Path uint8

// These are the paths, followed by their number.
const (
	SHM     Path = iota
	TCP          // within a host
	Network      // between hosts
	NumPaths
)

// linkTotals are running totals, which only grow.
type linkTotals struct {
	waited     time.Duration    // for any rank
	remoteWait time.Duration    // the part of waited that was for ranks on other hosts
	moved      [NumPaths]uint64 // bytes sent and received
}

// addGrowth adds to t what a set of totals has gained between two readings.
func (t *linkTotals) addGrowth(before, after *linkTotals) {
	t.waited += after.waited - before.waited
	t.remoteWait += after.remoteWait - before.remoteWait
	for path := range t.moved {
		t.moved[path] += after.moved[path] - before.moved[path]
	}
}

// LinkCounters counts the bytes that calls move, and the time that they wait.
// Only the goroutine that is running those calls may use it.
type LinkCounters struct {
	linkTotals
	awaited int    // the rank of the last wait
	paths   []Path // by rank; nil if all are SHM
	// totals, if it is not nil, gets each wait too, under the rank's number in worldRanks.
	totals     waitTotals
	worldRanks []int
	// TimeAllWaits asks that even the shortest waits be timed. It is set before the first call.
	TimeAllWaits bool
}

// AddWait adds time that was spent waiting for a rank.
//
//go:norace
func (c *LinkCounters) AddWait(rank int, d time.Duration) {
	c.waited += d
	c.awaited = rank
	if c.totals != nil {
		c.totals.add(c.worldRanks[rank], d)
	}
	if c.paths != nil && c.paths[rank] == Network {
		c.remoteWait += d
	}
}

// AddSHMBytes adds bytes that passed through shared memory.
func (c *LinkCounters) AddSHMBytes(bytes int) { c.moved[SHM] += uint64(bytes) }

// AddSocketBytes adds bytes that passed through a socket to or from a rank.
func (c *LinkCounters) AddSocketBytes(rank, bytes int) {
	if c.paths != nil {
		c.moved[c.paths[rank]] += uint64(bytes)
	}
}
