package benchcmd

import (
	"context"
	"strings"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// collective is one subcommand.
type collective struct {
	title string // with a hyphen between words
	kind  tuning.Collective
	// vVariant says that each rank's block has its own count. Such a call takes no mulsum.
	vVariant bool
	// busFactor turns algorithm bandwidth into bus bandwidth.
	busFactor func(ranks int) float64
	// layout gives the buffers as if every rank had all of them. Use layoutOf.
	layout func(s setting) layout
	run    func(e caller, ctx context.Context, c *ccl.Comm, a *args) error
	// runOnDevice is nil if devices lack the collective.
	runOnDevice *deviceCall
}

var collectives = []collective{
	{title: "all-reduce", kind: tuning.AllReduce, busFactor: othersTwice, layout: allReduceLayout, run: caller.allReduce, runOnDevice: deviceAllReduce},
	{title: "broadcast", kind: tuning.Broadcast, busFactor: whole, layout: broadcastLayout, run: caller.broadcast, runOnDevice: deviceBroadcast},
	{title: "reduce", kind: tuning.Reduce, busFactor: whole, layout: allReduceLayout, run: caller.reduce, runOnDevice: deviceReduce},
	{title: "all-gather", kind: tuning.AllGather, busFactor: others, layout: gatherLayout(evenBlocks), run: caller.allGather, runOnDevice: deviceAllGather},
	{title: "reduce-scatter", kind: tuning.ReduceScatter, busFactor: others, layout: reduceScatterLayout(evenBlocks), run: caller.reduceScatter, runOnDevice: deviceReduceScatter},
	{title: "gather", kind: tuning.Gather, busFactor: others, layout: gatherLayout(evenBlocks), run: caller.gather},
	{title: "scatter", kind: tuning.Scatter, busFactor: others, layout: scatterLayout(evenBlocks), run: caller.scatter},
	{title: "all-to-all", kind: tuning.AllToAll, busFactor: others, layout: allToAllLayout(evenBlocks), run: caller.allToAll},
	{title: "send-recv", kind: tuning.Send, busFactor: whole, layout: sendRecvLayout, run: caller.sendRecv, runOnDevice: deviceSendRecv},
	{title: "tagged-send-recv", kind: tuning.Send, busFactor: whole, layout: sendRecvLayout, run: caller.taggedSendRecv},
	{title: "all-gatherv", kind: tuning.AllGather, vVariant: true, busFactor: others, layout: gatherLayout(unevenBlocks), run: caller.allGatherV},
	{title: "reduce-scatterv", kind: tuning.ReduceScatter, vVariant: true, busFactor: others, layout: reduceScatterLayout(unevenBlocks), run: caller.reduceScatterV},
	{title: "all-to-allv", kind: tuning.AllToAll, vVariant: true, busFactor: others, layout: allToAllLayout(unevenBlocks), run: caller.allToAllV},
	{title: "gatherv", kind: tuning.Gather, vVariant: true, busFactor: others, layout: gatherLayout(unevenBlocks), run: caller.gatherV},
	{title: "scatterv", kind: tuning.Scatter, vVariant: true, busFactor: others, layout: scatterLayout(unevenBlocks), run: caller.scatterV},
	{title: "scan", kind: tuning.Scan, busFactor: whole, layout: allReduceLayout, run: caller.scan},
	{title: "exclusive-scan", kind: tuning.ExclusiveScan, busFactor: whole, layout: exclusiveScanLayout, run: caller.exclusiveScan},
	{title: "barrier", kind: tuning.Barrier, busFactor: whole, layout: func(setting) layout { return layout{} }, run: caller.barrier},
}

// movesData is false for a collective that has no buffers, and so takes no size or type.
func (c collective) movesData() bool { return c.kind.SrcBlocks(true) != tuning.NoBlock }

// terms returns how many ranks, from the first on, are in a rank's reduction.
func (c collective) terms(rank, ranks int) int {
	switch c.kind { //nolint:exhaustive // Only scans leave ranks out.
	case tuning.Scan:
		return rank + 1
	case tuning.ExclusiveScan:
		return rank
	}
	return ranks
}

// layoutOf returns a rank's buffers, without those that only the root has.
func (c collective) layoutOf(s setting) layout {
	l := c.layout(s)
	if !c.kind.HasRoot() || s.rank == s.root {
		return l
	}
	if c.kind.SrcBlocks(false) == tuning.NoBlock {
		l.src = span{}
	}
	if c.kind.DstBlocks(false) == tuning.NoBlock {
		l.dst, l.parts = span{}, nil
	}
	return l
}

func (c collective) name() string { return strings.ReplaceAll(c.title, "-", "") }

// aliases returns the spellings with hyphens and, as in nccl-tests, underscores.
func (c collective) aliases() []string {
	if c.title == c.name() {
		return nil
	}
	return []string{strings.ReplaceAll(c.title, "-", "_"), c.title}
}

// The bus factors of nccl-tests.
func whole(int) float64             { return 1 }
func others(ranks int) float64      { return float64(ranks-1) / float64(ranks) }
func othersTwice(ranks int) float64 { return 2 * others(ranks) }
