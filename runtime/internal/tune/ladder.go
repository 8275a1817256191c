package tune

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
)

// price is an estimated time, in picoseconds. Each rank works it out for itself,
// so it is compared in integers, which are the same on every CPU.
type price struct {
	fixed  int64
	perKiB int64
}

func priceOf(cost algo.Cost, s Settings) price {
	// term takes a figure of the cost to a thousandth, which hides how it was rounded.
	term := func(figure float64, nanoseconds int64) int64 { return int64(math.Round(figure*1000)) * nanoseconds }
	perGiB := func(l tuning.Link) int64 { return 1e9 << 30 / l.Bandwidth() }
	sharers := int64(s.Sharers)
	turns := (sharers - 1) * tuning.TurnTime.Value()
	message := tuning.MessageCost
	if cost.NetworkHops > 0 && cost.LocalHops == 0 {
		message = tuning.NetworkMessageCost
	}
	return price{
		fixed: term(cost.LocalHops, int64(tuning.SHM.Latency())+turns) +
			term(cost.NetworkHops, int64(tuning.Network.Latency())+turns) +
			term(cost.Messages, sharers*message.Value()),
		perKiB: sharers*(term(cost.Memory, perGiB(tuning.SHM))>>20) + term(cost.Network, perGiB(tuning.Network))>>20,
	}
}

// rung is an algorithm and the size from which it is the cheapest.
type rung struct {
	from      int64
	algorithm tuning.Algorithm
}

// ladder is in ascending order of size, from 0.
type ladder []rung

func (l ladder) at(bytes int64) tuning.Algorithm {
	i := 0
	for i+1 < len(l) && bytes >= l[i+1].from {
		i++
	}
	return l[i].algorithm
}

// cheapest works out the choice for all sizes at once, since each price is a straight line.
func cheapest(c tuning.Collective, candidates []tuning.Algorithm, s Settings) ladder {
	prices := make([]price, len(candidates))
	best := 0
	for i, a := range candidates {
		prices[i] = priceOf(algo.Estimate(c, a, s.Shape), s)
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
		l = append(l, rung{from, candidates[best]})
	}
}
