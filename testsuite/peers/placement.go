//go:build linux

package main

import (
	"math"
	"slices"
)

const (
	// leastBatches is the fewest batches whose median is reported.
	leastBatches = 3
	// splitRatio is how many times further apart cores must be to count as another placement.
	splitRatio = 2
)

// placement is a range of distances between the ranks' cores. A hypervisor may
// move a virtual CPU at any time, and every library is then several times
// faster or slower, so only batches of one placement can be compared.
type placement struct {
	from, below float64 // nanoseconds
	distance    float64 // their median
}

// placements returns the one or two that the batches ran in, nearest first.
func placements(libraries []*library) []placement {
	var distances []float64
	for _, lib := range libraries {
		for _, b := range slices.Concat(lib.batches...) {
			distances = append(distances, b.after)
		}
	}
	slices.Sort(distances)
	strays := len(distances) / 100
	near, far := distances[strays], distances[len(distances)-1-strays]
	if far <= splitRatio*near {
		return []placement{{0, math.Inf(1), median(distances)}}
	}
	edge := math.Sqrt(near * far)
	i, _ := slices.BinarySearch(distances, edge)
	return []placement{{0, edge, median(distances[:max(i, 1)])}, {edge, math.Inf(1), median(distances[i:])}}
}

// times returns those of the batches that began and ended in p.
func (p placement) times(batches []batch) []float64 {
	var times []float64
	for _, b := range batches {
		if min(b.before, b.after) >= p.from && max(b.before, b.after) < p.below {
			times = append(times, b.time)
		}
	}
	return times
}
