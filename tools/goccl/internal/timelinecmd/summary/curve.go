package summary

import (
	"cmp"
	"slices"
)

// A spread is an amount of a lane's time, such as its wait in one call, that lies evenly between two moments.
type spread struct{ from, to, amount float64 }

// A curve adds up spreads over time. Where they overlap, it still grows no faster than time passes.
type curve []curvePoint

type curvePoint struct {
	at, total float64
	slope     float64 // from here to the next point
}

func newCurve(spreads []spread) (c curve) {
	for _, s := range spreads {
		if s.to > s.from && s.amount > 0 {
			slope := s.amount / (s.to - s.from)
			c = append(c, curvePoint{at: s.from, slope: slope}, curvePoint{at: s.to, slope: -slope})
		}
	}
	slices.SortFunc(c, func(a, b curvePoint) int { return cmp.Compare(a.at, b.at) })
	var slope float64
	for i := range c {
		if i > 0 {
			c[i].total = c[i-1].totalAt(c[i].at)
		}
		slope += c[i].slope
		c[i].slope = min(max(slope, 0), 1)
	}
	return c
}

func (p curvePoint) totalAt(at float64) float64 { return p.total + p.slope*(at-p.at) }

func (c curve) totalAt(at float64) float64 {
	next, _ := slices.BinarySearchFunc(c, at, func(p curvePoint, at float64) int { return cmp.Compare(p.at, at) })
	if next == 0 {
		return 0
	}
	return c[next-1].totalAt(at)
}

// between returns how much of the spreads lies between two moments.
func (c curve) between(from, to float64) float64 { return max(c.totalAt(to)-c.totalAt(from), 0) }
