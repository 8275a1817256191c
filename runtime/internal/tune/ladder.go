package tune

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// rung is a choice and the size from which it holds.
type rung[T any] struct {
	from   int64
	choice T
}

// rungs are in ascending order of size, from 0.
type rungs[T any] []rung[T]

type ladder = rungs[tuning.Algorithm]

func (l rungs[T]) at(bytes int64) T {
	i := 0
	for i+1 < len(l) && bytes >= l[i+1].from {
		i++
	}
	return l[i].choice
}

// then returns l below a size, and rest from there on.
func (l rungs[T]) then(from int64, rest rungs[T]) rungs[T] {
	above := slices.DeleteFunc(slices.Clone(rest), func(r rung[T]) bool { return r.from <= from })
	return slices.Concat(l, rungs[T]{{from, rest.at(from)}}, above)
}

// fromTable returns the table's entry for the shape, and the size below which it holds.
// That is 0 if there is none, or if it names something that is not allowed.
func fromTable[T fmt.Stringer](t param.Table, c tuning.Collective, s *Settings, allowed []T) (l rungs[T], below int64) {
	for _, r := range t[param.Case{Collective: c, Ranks: s.Shape.Ranks, Hosts: s.Shape.Hosts}] {
		if r.Name == "" {
			return l, r.From
		}
		i := slices.IndexFunc(allowed, func(choice T) bool { return choice.String() == r.Name })
		if i < 0 {
			return nil, 0
		}
		l, below = append(l, rung[T]{r.From, allowed[i]}), math.MaxInt64
	}
	return l, below
}

// cheapest works out the choice for all sizes. An algorithm that sends partial results moves growth times the call's bytes.
func cheapest(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) ladder {
	if s.shareMemory() {
		return sharedLadder(c, candidates, growth, s)
	}
	return networkLadder(c, candidates, growth, s)
}

// growthUnder is 1 for an algorithm that sends only inputs and results.
func growthUnder(a tuning.Algorithm, growth int, s *Settings) int64 {
	if algo.SendsPartials(a, s.Shape.Ranks) {
		return int64(growth)
	}
	return 1
}

// networkLadder tries four sizes in each doubling, and bisects where the choice changes.
func networkLadder(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) ladder {
	prices := make([]*networkPrice, len(candidates))
	for i, a := range candidates {
		prices[i] = newNetworkPrice(c, algo.Estimate(c, a, s.Shape), s)
		prices[i].growth = growthUnder(a, growth, s)
	}
	best := func(bytes int64, holder int) int {
		least := prices[holder].at(bytes)
		for i, p := range prices {
			if t := p.at(bytes); t < least {
				holder, least = i, t
			}
		}
		return holder
	}
	held := best(0, 0)
	l := ladder{{0, candidates[held]}}
	for below, bytes := int64(0), int64(8); bytes <= largestTried && len(candidates) > 1; below, bytes = bytes, bytes+1<<(bits.Len64(uint64(bytes))-3) {
		next := best(bytes, held)
		if next == held {
			continue
		}
		from := bytes
		for below+1 < from {
			if middle := (below + from) / 2; prices[next].at(middle) < prices[held].at(middle) {
				from = middle
			} else {
				below = middle
			}
		}
		held, l = next, append(l, rung[tuning.Algorithm]{from, candidates[next]})
	}
	return l
}

// largestTried is a size whose choice holds for all above it.
const largestTried = min(1<<36, math.MaxInt/2/plan.MaxElementSize)

// sharedLadder needs no search, since each price is a straight line.
func sharedLadder(c tuning.Collective, candidates []tuning.Algorithm, growth int, s *Settings) ladder {
	prices := make([]price, len(candidates))
	best := 0
	for i, a := range candidates {
		prices[i] = sharedPrice(algo.Estimate(c, a, s.Shape), s)
		prices[i].perKiB = times(prices[i].perKiB, growthUnder(a, growth, s))
		if prices[i].fixed < prices[best].fixed {
			best = i
		}
	}
	l := ladder{{0, candidates[best]}}
	for {
		next, from := -1, int64(math.MaxInt64)
		for i, p := range prices {
			if saved := prices[best].perKiB - p.perKiB; saved > 0 {
				if at := max(p.fixed-prices[best].fixed, 0)<<10/saved + 1; at < from {
					next, from = i, at
				}
			}
		}
		if next < 0 {
			return l
		}
		best = next
		l = append(l, rung[tuning.Algorithm]{from, candidates[best]})
	}
}
