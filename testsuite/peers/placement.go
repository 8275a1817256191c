//go:build linux

package main

import (
	"math"
	"slices"
)

const (
	// minBatches is the fewest batches whose median is reported.
	minBatches = 3
	// splitRatio is how many times further apart cores must be to count as another placement.
	splitRatio = 2
)

// placement is a range of distances between the ranks' cores. A hypervisor may
// move a virtual CPU at any time, and every library is then several times
// faster or slower, so only batches of one placement can be compared.
type placement struct {
	from, below float64 // nanoseconds
	distance    float64 // their median
	mixed       bool    // it spans the other placements
}

// anyDistance has every batch.
var anyDistance = placement{below: math.Inf(1), mixed: true}

// placements returns the one or two that the batches ran in, nearest first. The cores of more than two ranks
// have many distances, so that neither of two placements may have enough batches. A mixed one then comes last.
func placements(libraries []*library, ranks int) []placement {
	var distances []float64
	for _, lib := range libraries {
		for _, b := range slices.Concat(lib.batches...) {
			if b.after > 0 {
				distances = append(distances, b.after)
			}
		}
	}
	if len(distances) == 0 {
		return []placement{{below: math.Inf(1)}}
	}
	slices.Sort(distances)
	i := bestCut(distances)
	if i == 0 || median(distances[i:]) <= splitRatio*median(distances[:i]) {
		return []placement{{below: math.Inf(1), distance: median(distances)}}
	}
	all := []placement{
		{below: distances[i], distance: median(distances[:i])},
		{from: distances[i], below: math.Inf(1), distance: median(distances[i:])},
	}
	if ranks > 2 {
		all = append(all, placement{below: math.Inf(1), distance: median(distances), mixed: true})
	}
	return all
}

// bestCut divides sorted values where their logarithms vary least within the two parts (Otsu's method). It is 0 if all are equal.
func bestCut(sorted []float64) (cut int) {
	var total, before, best float64
	for _, v := range sorted {
		total += math.Log1p(v)
	}
	for i := 1; i < len(sorted); i++ {
		before += math.Log1p(sorted[i-1])
		n, m := float64(i), float64(len(sorted)-i)
		if gap := (total-before)/m - before/n; sorted[i] > sorted[i-1] && n*m*gap*gap > best {
			cut, best = i, n*m*gap*gap
		}
	}
	return cut
}

// fullest returns the placement in which the library with the fewest batches of a step has the most.
// If those are still too few, it returns anyDistance.
func fullest(all []placement, libraries []*library, step int) placement {
	best, most := anyDistance, minBatches-1
	for _, p := range all {
		fewest := math.MaxInt
		for _, lib := range libraries {
			fewest = min(fewest, len(p.times(lib.batches[step])))
		}
		if !p.mixed && fewest > most {
			best, most = p, fewest
		}
	}
	return best
}

// times returns those of the batches that began and ended in p. Ranks that share a CPU have no
// distance, and count in every placement, so that a library is charged for the sharing.
func (p placement) times(batches []batch) (times []float64) {
	has := func(distance float64) bool { return distance == 0 || distance >= p.from && distance < p.below }
	for _, b := range batches {
		if has(b.before) && has(b.after) {
			times = append(times, b.time)
		}
	}
	return times
}

// microseconds returns the median of the batches in p, or 0 if those are too few.
func (p placement) microseconds(batches []batch) float64 {
	times := p.times(batches)
	if len(times) < minBatches {
		return 0
	}
	return median(times) / 1e3
}
