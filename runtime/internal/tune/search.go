package tune

import (
	"math"
	"math/bits"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// largestTried is the last size that is estimated. Its choice holds for all sizes above it.
const largestTried = min(1<<36, math.MaxInt/2/plan.MaxRealSize)

// fastest returns, for every size, the candidate with the lowest estimated time.
// Partial results are growth times as large as the call's own elements.
func fastest(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) sizeTable[tuning.Algorithm] {
	if s.allShareMemory() {
		return fastestInSharedMemory(c, candidates, growth, s)
	}
	return fastestOnNetwork(c, candidates, growth, s)
}

// growthUnder returns the bytes that an algorithm sends for each byte that it would send without widening.
func growthUnder(a tuning.Algorithm, growth int, s *Settings) int64 {
	if algo.SendsPartials(a, s.Placement.Ranks) {
		return int64(growth)
	}
	return 1
}

// fastestInSharedMemory follows the lowest of the candidates' lines, from each crossing to the next.
func fastestInSharedMemory(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) sizeTable[tuning.Algorithm] {
	times := make([]linearTime, len(candidates))
	best := 0
	for i, a := range candidates {
		times[i] = sharedMemoryTime(algo.Estimate(c, a, s.Placement), s)
		times[i].perKiB = product(times[i].perKiB, growthUnder(a, growth, s))
		if times[i].fixed < times[best].fixed {
			best = i
		}
	}
	table := sizeTable[tuning.Algorithm]{{0, candidates[best]}}
	for {
		next, from := -1, int64(math.MaxInt64)
		for i, t := range times {
			if crossing := t.beatsFrom(times[best]); crossing < from {
				next, from = i, crossing
			}
		}
		if next < 0 {
			return table
		}
		best = next
		table = append(table, sizeRange[tuning.Algorithm]{from, candidates[best]})
	}
}

// fastestOnNetwork has to search, since segments make a network's time no straight line.
// It tries four sizes in each doubling, and bisects where the choice changes.
func fastestOnNetwork(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) sizeTable[tuning.Algorithm] {
	times := make([]*networkTime, len(candidates))
	for i, a := range candidates {
		times[i] = newNetworkTime(c, algo.Estimate(c, a, s.Placement), s)
		times[i].growth = growthUnder(a, growth, s)
	}
	current := fastestAt(times, 0, 0)
	table := sizeTable[tuning.Algorithm]{{0, candidates[current]}}
	if len(candidates) == 1 {
		return table
	}
	previous := int64(0)
	for bytes := int64(8); bytes <= largestTried; bytes = nextSizeToTry(bytes) {
		if next := fastestAt(times, bytes, current); next != current {
			from := bisect(times[current], times[next], previous, bytes)
			table = append(table, sizeRange[tuning.Algorithm]{from, candidates[next]})
			current = next
		}
		previous = bytes
	}
	return table
}

// nextSizeToTry adds a quarter of the largest power of two that is at most bytes.
func nextSizeToTry(bytes int64) int64 { return bytes + 1<<(bits.Len64(uint64(bytes))-3) }

// fastestAt returns the index of the lowest time at one size. On a tie it keeps current.
func fastestAt(times []*networkTime, bytes int64, current int) int {
	least := times[current].at(bytes)
	for i, t := range times {
		if total := t.at(bytes); total < least {
			current, least = i, total
		}
	}
	return current
}

// bisect returns the size above low, and at most high, at which next becomes faster than current.
func bisect(current, next *networkTime, low, high int64) int64 {
	for low+1 < high {
		middle := (low + high) / 2
		if next.at(middle) < current.at(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
