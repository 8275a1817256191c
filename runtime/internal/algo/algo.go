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
	// or -1 if it is bound to none. Either list may be nil.
	Nodes, Caches []int
	// Compress makes a hierarchical all-reduce compress its messages between hosts.
	Compress bool
}

func (r Request) numHosts() int { return slices.Max(r.Hosts) + 1 }

// A method is a collective with one of its algorithms.
type method struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
}

// An implementation builds the plans of a method and estimates their cost, for two or more ranks.
type implementation struct {
	build func(*builder, Request)
	cost  func(Placement) Cost
}

var implementations = map[method]implementation{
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
	{tuning.Scan, tuning.OneShot}:              {oneShotScan, oneShotScanCost},
	{tuning.Scan, tuning.Ring}:                 {chainScan, chainScanCost},
	{tuning.Scan, tuning.Bruck}:                {doublingScan, doublingScanCost},
	{tuning.ExclusiveScan, tuning.OneShot}:     {oneShotExclusiveScan, oneShotScanCost},
	{tuning.ExclusiveScan, tuning.Ring}:        {chainExclusiveScan, chainExclusiveScanCost},
	{tuning.ExclusiveScan, tuning.Bruck}:       {doublingExclusiveScan, doublingExclusiveScanCost},
}

// Build returns a plan, or nil if the collective has no such algorithm.
func Build(r Request) *plan.Plan {
	impl, ok := implementations[method{r.Collective, r.Algorithm}]
	if !ok {
		return nil
	}
	b := newBuilder(r.Rank, len(r.Hosts))
	if !plan.IsPartitioned(r.Collective) {
		b.Chunks = b.size() // There is one for each block.
	}
	switch {
	case b.size() > 1:
		impl.build(b, r)
	case r.Collective == tuning.ExclusiveScan:
		b.keepIdentity()
	default:
		b.keepOwn()
	}
	b.FindFusedCopies()
	return b.Plan
}

// ReducesOnce reports whether an algorithm reduces each element in one step, in rank order.
func ReducesOnce(a tuning.Algorithm) bool { return a == tuning.OneShot || a == tuning.TwoShot }

// FoldsInRankOrder reports whether an algorithm only ever combines the reduction of the first
// ranks with the next rank's input, so that its op need be neither commutative nor associative.
func FoldsInRankOrder(c tuning.Collective, a tuning.Algorithm) bool {
	return ReducesOnce(a) || c.IsScan() && a == tuning.Ring
}

// SendsPartials reports whether a reduction by an algorithm may send or store a partial result.
func SendsPartials(a tuning.Algorithm, ranks int) bool { return ranks > 2 && !ReducesOnce(a) }

// SavesConnections reports whether an algorithm's only advantage is that it needs
// fewer connections, so that it is of use only to ranks that talk by TCP.
func SavesConnections(c tuning.Collective, a tuning.Algorithm) bool {
	return a == tuning.Bruck && c == tuning.ReduceScatter || a == tuning.Binomial && !plan.IsPartitioned(c)
}

// Relays reports whether an all-to-all, a gather or a scatter passes blocks through third ranks.
func Relays(a tuning.Algorithm) bool { return a == tuning.Bruck || a == tuning.Binomial }
