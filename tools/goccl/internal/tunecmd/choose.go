package tunecmd

import (
	"math"
	"slices"

	"github.com/goccl/goccl/generated/param"
)

// margin is the least gain that is believed.
const margin = 1.05

// choose returns the name to use at each size. It finds the sequence of names with the least product
// of times. That product is multiplied by the margin for each size at which the name is not the one in use,
// and for each change of name. If rising is set, a name can be followed only by later ones.
func choose(names []string, points []point, rising bool) []string {
	type path struct {
		cost  float64
		names []string
	}
	penalty := math.Log(margin)
	paths := make([]path, len(names)) // the best sequence so far that ends in each name
	for _, p := range points {
		next := make([]path, len(names))
		for i, name := range names {
			best := paths[i]
			for j, other := range paths {
				other.cost += penalty
				if other.cost < best.cost && (!rising || j < i) {
					best = other
				}
			}
			cost := math.Inf(1)
			if time, timed := p.Times[name]; timed {
				cost = math.Log(time)
			}
			if name != p.InUse {
				cost += penalty
			}
			next[i] = path{best.cost + cost, append(slices.Clone(best.names), name)}
		}
		paths = next
	}
	best := paths[0]
	for _, p := range paths {
		if p.cost < best.cost {
			best = p
		}
	}
	return best.names
}

// rangesOf returns a size range for each run of points with the same name.
func rangesOf(points []point, name func(point) string) (ranges []param.Rung) {
	for i, p := range points {
		if i == 0 || name(p) != name(points[i-1]) {
			ranges = append(ranges, param.Rung{From: int64(p.Size * min(i, 1)), Name: name(p)})
		}
	}
	return ranges
}

// bestRanges starts each range halfway between the two sizes at which the best choice differed.
func bestRanges(points []point) []param.Rung {
	ranges := rangesOf(points, func(p point) string { return p.Best })
	for i := range ranges {
		ranges[i].From -= ranges[i].From / 4
	}
	return ranges
}

// splice follows ranges below a size, and old from there on. A range without a name leaves the choice to goccl.
func splice(ranges []param.Rung, from int64, old []param.Rung) []param.Rung {
	rest := []param.Rung{{From: from}}
	for _, r := range old {
		if r.From <= from {
			rest[0].Name = r.Name
		} else {
			rest = append(rest, r)
		}
	}
	return slices.CompactFunc(slices.Concat(ranges, rest), func(a, b param.Rung) bool { return a.Name == b.Name })
}
