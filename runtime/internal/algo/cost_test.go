package algo

import (
	"math"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// count measures the fields of a Cost on the real plans, for the busiest rank or host.
func count(m method, hosts []int) (c Cost) {
	plans := buildAll(Request{Collective: m.collective, Algorithm: m.algorithm, Hosts: hosts})
	c.Chunks = 1
	if plan.IsPartitioned(m.collective) {
		c.Chunks = plans[0].Chunks
	}
	chunk := 1 / float64(c.Chunks)
	network := make([][2]float64, len(hosts))
	for rank, p := range plans {
		var messages [2]float64
		var memory float64
		for _, s := range p.Steps {
			bytes := float64(s.Count) * chunk
			for side, operands := range [][]plan.Operand{s.Srcs, s.Dsts} {
				for _, o := range operands {
					memory += bytes
					if o.Place.IsMessage() {
						messages[side]++
					}
					if host := hosts[rank]; hosts[o.Rank] != host {
						network[host][side] += bytes
						c.Network = max(c.Network, network[host][side])
					}
				}
			}
		}
		c.Messages = max(c.Messages, messages[0], messages[1])
		c.Memory = max(c.Memory, memory)
	}
	return c
}

// ratios is the least and the most that an estimate may be, as multiples of the count.
type ratios struct{ least, most float64 }

var (
	exact   = ratios{1, 1}
	near    = ratios{0.7, 2}
	worst   = ratios{1, 3}
	atLeast = ratios{1, math.Inf(1)}
)

// inexact lists the estimates that round up for the worst rank or root, or that
// add a tree's levels to the work of one rank.
var inexact = map[method]struct{ messages, memory, network ratios }{
	{tuning.AllReduce, tuning.Tree}:            {near, atLeast, near},
	{tuning.AllReduce, tuning.HalvingDoubling}: {near, near, ratios{1, 2}},
	{tuning.AllReduce, tuning.Hierarchy}:       {near, near, exact},
	{tuning.Broadcast, tuning.OneShot}:         {exact, near, atLeast},
	{tuning.Broadcast, tuning.Binomial}:        {worst, worst, exact},
	{tuning.Broadcast, tuning.Ring}:            {exact, near, exact},
	{tuning.Broadcast, tuning.Hierarchy}:       {worst, worst, exact},
	{tuning.Reduce, tuning.OneShot}:            {exact, exact, atLeast},
	{tuning.Reduce, tuning.TwoShot}:            {exact, exact, near},
	{tuning.Reduce, tuning.Binomial}:           {worst, worst, exact},
	{tuning.AllGather, tuning.Bruck}:           {exact, exact, atLeast},
	{tuning.ReduceScatter, tuning.Bruck}:       {ratios{0.5, 1}, exact, atLeast},
	{tuning.Gather, tuning.OneShot}:            {exact, exact, atLeast},
	{tuning.Gather, tuning.Binomial}:           {exact, exact, atLeast},
	{tuning.Scatter, tuning.OneShot}:           {exact, exact, atLeast},
	{tuning.Scatter, tuning.Binomial}:          {exact, exact, atLeast},
	{tuning.AllToAll, tuning.Bruck}:            {atLeast, near, ratios{1, 4}},
	{tuning.Scan, tuning.OneShot}:              {exact, exact, worst},
	{tuning.Scan, tuning.Ring}:                 {exact, near, worst},
	{tuning.Scan, tuning.Bruck}:                {exact, worst, atLeast},
	{tuning.ExclusiveScan, tuning.OneShot}:     {exact, exact, worst},
	{tuning.ExclusiveScan, tuning.Ring}:        {exact, near, worst},
	{tuning.ExclusiveScan, tuning.Bruck}:       {exact, worst, atLeast},
}

func TestEstimatesFollowThePlans(t *testing.T) {
	const slack = 1e-9
	for _, m := range methods() {
		want, ok := inexact[m]
		if !ok {
			want.messages, want.memory, want.network = exact, exact, exact
		}
		for _, n := range []int{2, 3, 4, 5, 8, 12, 16, 17, 24, 32, 63, 64} {
			for _, l := range placements {
				hosts := l.hosts(n)
				estimated, counted := Estimate(m.collective, m.algorithm, PlacementOf(hosts)), count(m, hosts)
				compare := func(field string, estimated, counted float64, want ratios) {
					if ratio := (estimated + slack) / (counted + slack); !(ratio > want.least-slack && ratio < want.most+slack) {
						t.Errorf("%v on %d ranks, %s: %s is estimated at %.4g, and counted at %.4g", m, n, l.name, field, estimated, counted)
					}
				}
				if estimated.Chunks != counted.Chunks {
					t.Errorf("%v on %d ranks, %s: Chunks is %d, and the plan's %d", m, n, l.name, estimated.Chunks, counted.Chunks)
				}
				compare("Messages", estimated.Messages, counted.Messages, want.messages)
				compare("Memory", estimated.Memory, counted.Memory, want.memory)
				compare("Network", estimated.Network, counted.Network, want.network)
				if crosses := counted.Network > 0; crosses != (estimated.Remote.Hops > 0) || estimated.Local.Hops+estimated.Remote.Hops < 1 {
					t.Errorf("%v on %d ranks, %s: the hops of %+v do not fit", m, n, l.name, estimated)
				}
			}
		}
	}
}

func TestOneRankCostsNothing(t *testing.T) {
	for _, m := range methods() {
		if got := Estimate(m.collective, m.algorithm, PlacementOf([]int{0})); got != (Cost{MessageChunks: 1, Chunks: 1, Overlap: 1, Senders: 1}) {
			t.Errorf("%v: got %+v", m, got)
		}
	}
}

func TestShapeOf(t *testing.T) {
	if got, want := PlacementOf([]int{1, 0, 2, 1, 0, 1}), (Placement{Ranks: 6, Hosts: 3, MaxLocal: 3, MinLocal: 1, hostChanges: 5, remotePartners: [31]int32{2, 2}}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
