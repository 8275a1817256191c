// Package observe records what a rank does: its last calls and its counters, always, and a
// profile on request. It also judges the health of links.
//
// The words that each call updates have one writer, which uses plain stores so that it never
// waits for a cache line. Readers may see them a little apart. Both sides are go:norace.
package observe

import "time"

// origin and originWall are one instant.
var (
	origin     = time.Now()
	originWall = time.Duration(origin.UnixNano())
)

// Now is the time since 1970, by a clock that is never set back.
func Now() time.Duration { return originWall + time.Since(origin) }

// at is what Now was at a reading of time.Now.
func at(t time.Time) time.Duration { return originWall + t.Sub(origin) }

// Path is a way to a peer.
type Path uint8

// The paths, and how many there are.
const (
	SHM     Path = iota
	TCP          // within a host
	Network      // between hosts
	NumPaths
)

// sums only grow.
type sums struct {
	waited, between time.Duration    // the latter for ranks on other hosts
	moved           [NumPaths]uint64 // bytes sent and received
}

// LinkCounters is what one channel's links and waiter add up. The channel's user writes it.
type LinkCounters struct {
	sums
	awaited int
	paths   []Path // by rank; nil if all are SHM
	// TimeAllWaits says to time even the shortest waits. It is set before the first call.
	TimeAllWaits bool
}

// AddWait adds to the time spent waiting for a rank.
//
//go:norace
func (t *LinkCounters) AddWait(rank int, d time.Duration) {
	t.waited, t.awaited = t.waited+d, rank
	if t.paths != nil && t.paths[rank] == Network {
		t.between += d
	}
}

// AddSHMBytes adds bytes that passed through shared memory.
func (t *LinkCounters) AddSHMBytes(bytes int) { t.moved[SHM] += uint64(bytes) }

// AddSocketBytes adds bytes that passed through a socket to or from a rank.
func (t *LinkCounters) AddSocketBytes(rank, bytes int) {
	if t.paths != nil {
		t.moved[t.paths[rank]] += uint64(bytes)
	}
}
