package tunecmd

import (
	"math"
	"slices"

	"github.com/goccl/goccl/generated/param"
)

// margin is the least gain that is believed.
const margin = 1.05

// choose returns the name to use at each size: those with the least product of times,
// where each departure from what is in use, and each step from one name to another, costs the margin.
// If rising, a name is followed only by later ones.
func choose(names []string, points []point, rising bool) []string {
	type path struct {
		cost  float64
		names []string
	}
	penalty := math.Log(margin)
	paths := make([]path, len(names)) // the best that end in each name
	for _, p := range points {
		next := make([]path, len(names))
		for i, name := range names {
			best := paths[i]
			for j, other := range paths {
				if other.cost += penalty; other.cost < best.cost && (!rising || j < i) {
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

// rungsOf has a rung for the first of each run of points with one name.
func rungsOf(points []point, name func(point) string) (rungs []param.Rung) {
	for i, p := range points {
		if i == 0 || name(p) != name(points[i-1]) {
			rungs = append(rungs, param.Rung{From: int64(p.Size * min(i, 1)), Name: name(p)})
		}
	}
	return rungs
}

// bestRungs puts each step halfway between the two sizes that it was seen between.
func bestRungs(points []point) []param.Rung {
	rungs := rungsOf(points, func(p point) string { return p.Best })
	for i := range rungs {
		rungs[i].From -= rungs[i].From / 4
	}
	return rungs
}

// splice returns rungs below a size, and old from there on. A rung without a name leaves the choice to goccl.
func splice(rungs []param.Rung, from int64, old []param.Rung) []param.Rung {
	rest := []param.Rung{{From: from}}
	for _, r := range old {
		if r.From <= from {
			rest[0].Name = r.Name
		} else {
			rest = append(rest, r)
		}
	}
	return slices.CompactFunc(slices.Concat(rungs, rest), func(a, b param.Rung) bool { return a.Name == b.Name })
}
