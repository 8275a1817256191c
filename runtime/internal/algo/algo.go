// Package algo holds the algorithms: pure functions from a rank and its group
// to that rank's plan, and to an estimate of what the plan costs.
package algo

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Request asks for one rank's plan.
type Request struct {
	Collective tuning.Collective
	Algorithm  tuning.Algorithm
	Rank, Root int
	// Hosts gives each rank's host. Hosts are numbered from 0 with no gaps.
	Hosts []int
	// Nodes and Caches give each rank's NUMA node and last-level cache on its host,
	// or -1 if it is bound to none. Each may be nil.
	Nodes, Caches []int
	// Compress makes the messages between hosts of a hierarchical all-reduce Lossy.
	Compress bool
}

type method struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
}

// A recipe is one way to carry out a collective on two or more ranks.
type recipe struct {
	build func(*builder, Request)
	cost  func(Shape) Cost
}

var recipes = map[method]recipe{
	{tuning.AllReduce, tuning.OneShot}:         {oneShotAllReduce, oneShotAllReduceCost},
	{tuning.AllReduce, tuning.TwoShot}:         {twoShotAllReduce, twoShotAllReduceCost},
	{tuning.AllReduce, tuning.Ring}:            {ringAllReduce, ringAllReduceCost},
	{tuning.AllReduce, tuning.Tree}:            {treeAllReduce, treeAllReduceCost},
	{tuning.AllReduce, tuning.HalvingDoubling}: {halvingAllReduce, halvingAllReduceCost},
	{tuning.AllReduce, tuning.Hierarchy}:       {hierarchyAllReduce, hierarchyAllReduceCost},
	{tuning.Broadcast, tuning.OneShot}:         {oneShotBroadcast, oneShotRootedCost},
	{tuning.Broadcast, tuning.Binomial}:        {binomialBroadcast, binomialCost},
	{tuning.Broadcast, tuning.Ring}:            {chainBroadcast, chainCost},
	{tuning.Broadcast, tuning.Hierarchy}:       {hierarchyBroadcast, hierarchyBroadcastCost},
	{tuning.Reduce, tuning.OneShot}:            {oneShotReduce, oneShotRootedCost},
	{tuning.Reduce, tuning.TwoShot}:            {twoShotReduce, twoShotReduceCost},
	{tuning.Reduce, tuning.Binomial}:           {binomialReduce, binomialCost},
	{tuning.Reduce, tuning.Ring}:               {chainReduce, chainCost},
	{tuning.AllGather, tuning.OneShot}:         {oneShotAllGather, oneShotBlocksCost},
	{tuning.AllGather, tuning.Ring}:            {ringAllGather, ringBlocksCost},
	{tuning.AllGather, tuning.Bruck}:           {bruckAllGather, bruckAllGatherCost},
	{tuning.ReduceScatter, tuning.OneShot}:     {oneShotReduceScatter, oneShotBlocksCost},
	{tuning.ReduceScatter, tuning.Ring}:        {ringReduceScatter, ringBlocksCost},
	{tuning.ReduceScatter, tuning.Bruck}:       {bruckReduceScatter, bruckReduceScatterCost},
	{tuning.Gather, tuning.OneShot}:            {gather, gatherCost},
	{tuning.Gather, tuning.Binomial}:           {binomialGather, binomialGatherCost},
	{tuning.Scatter, tuning.OneShot}:           {scatter, gatherCost},
	{tuning.Scatter, tuning.Binomial}:          {binomialScatter, binomialGatherCost},
	{tuning.AllToAll, tuning.OneShot}:          {oneShotAllToAll, oneShotAllToAllCost},
	{tuning.AllToAll, tuning.Pairwise}:         {pairwiseAllToAll, pairwiseAllToAllCost},
	{tuning.AllToAll, tuning.Bruck}:            {bruckAllToAll, bruckAllToAllCost},
}

// Build returns a plan, or nil if the collective has no such algorithm.
func Build(r Request) *plan.Plan {
	recipe, ok := recipes[method{r.Collective, r.Algorithm}]
	if !ok {
		return nil
	}
	b := newBuilder(r.Rank, len(r.Hosts))
	if len(r.Hosts) == 1 {
		b.move(b.local(plan.Input, 0), b.local(plan.Output, 0))
	} else {
		recipe.build(b, r)
	}
	b.OnlyCopies = !r.Collective.Reduces() && r.Algorithm != tuning.Bruck
	b.FindFusedCopies()
	return b.Plan
}

// Barrier is the dissemination barrier: in round k each rank signals the rank
// 2^k places on, and hears from the one 2^k places back.
func Barrier(rank, size int) *plan.Plan {
	b := newBuilder(rank, size)
	for d := 1; d < size; d *= 2 {
		b.Steps = append(b.Steps,
			plan.Step{Dsts: list(b.at(plan.Peer, b.index(d), 0))},
			plan.Step{Srcs: list(b.at(plan.Peer, b.index(-d), 0))})
	}
	return b.Plan
}

// HostBarrier is a barrier in which only the first rank of each host talks to other hosts.
// So the loss of another rank calls for no new connection.
func HostBarrier(rank int, hosts []int) *plan.Plan {
	byHost := ByHost(hosts)
	if len(byHost) == 1 {
		return Barrier(rank, len(hosts))
	}
	b := newBuilder(rank, len(hosts))
	own := slices.IndexFunc(byHost, func(ranks []int) bool { return slices.Contains(ranks, rank) })
	peers := func(ranks ...int) (operands []plan.Operand) {
		for _, r := range ranks {
			operands = append(operands, b.at(plan.Peer, r, 0))
		}
		return operands
	}
	if first := byHost[own][0]; rank != first {
		b.Steps = []plan.Step{{Dsts: peers(first)}, {Srcs: peers(first)}}
		return b.Plan
	}
	b.Steps = []plan.Step{{Srcs: peers(byHost[own][1:]...)}}
	for d, n := 1, len(byHost); d < n; d *= 2 {
		b.Steps = append(b.Steps, plan.Step{Dsts: peers(byHost[(own+d)%n][0])}, plan.Step{Srcs: peers(byHost[(own-d+n)%n][0])})
	}
	b.Steps = append(b.Steps, plan.Step{Dsts: peers(byHost[own][1:]...)})
	b.Steps = slices.DeleteFunc(b.Steps, func(s plan.Step) bool { return len(s.Srcs)+len(s.Dsts) == 0 })
	return b.Plan
}

// ReducesOnce reports whether an algorithm reduces each element in one step, in rank order.
func ReducesOnce(a tuning.Algorithm) bool { return a == tuning.OneShot || a == tuning.TwoShot }

// SendsPartials reports whether a reduction by an algorithm may send or store a partial result.
func SendsPartials(a tuning.Algorithm, ranks int) bool { return ranks > 2 && !ReducesOnce(a) }

// SavesConnections reports whether an algorithm is there only for ranks that talk by TCP.
func SavesConnections(c tuning.Collective, a tuning.Algorithm) bool {
	return a == tuning.Bruck && c == tuning.ReduceScatter || a == tuning.Binomial && !plan.IsPartitioned(c)
}

// Relays reports whether an all-to-all passes blocks through ranks that do not know their length.
func Relays(a tuning.Algorithm) bool { return a == tuning.Bruck }
