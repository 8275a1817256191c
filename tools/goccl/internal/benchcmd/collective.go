package benchcmd

import (
	"context"
	"strings"

	"github.com/goccl/goccl/runtime/ccl"
)

// collective is one subcommand.
type collective struct {
	title    string // with a hyphen between words
	reduces  bool   // it takes --op
	unscaled bool   // but not mulsum
	rooted   bool   // it takes --root
	empty    bool   // it moves no data, so it takes no size or type
	// busFactor turns algorithm bandwidth into bus bandwidth.
	busFactor func(ranks int) float64
	layout    func(s setting) layout
	run       func(e caller, ctx context.Context, c *ccl.Comm, a *args) error
	// runOnDevice is nil if devices lack the collective.
	runOnDevice *deviceCall
}

var collectives = []collective{
	{title: "all-reduce", reduces: true, busFactor: othersTwice, layout: allReduceLayout, run: caller.allReduce, runOnDevice: deviceAllReduce},
	{title: "broadcast", rooted: true, busFactor: whole, layout: broadcastLayout, run: caller.broadcast, runOnDevice: deviceBroadcast},
	{title: "reduce", reduces: true, rooted: true, busFactor: whole, layout: atRoot(allReduceLayout), run: caller.reduce, runOnDevice: deviceReduce},
	{title: "all-gather", busFactor: others, layout: gatherLayout(evenBlocks), run: caller.allGather, runOnDevice: deviceAllGather},
	{title: "reduce-scatter", reduces: true, busFactor: others, layout: reduceScatterLayout(evenBlocks), run: caller.reduceScatter, runOnDevice: deviceReduceScatter},
	{title: "gather", rooted: true, busFactor: others, layout: atRoot(gatherLayout(evenBlocks)), run: caller.gather},
	{title: "scatter", rooted: true, busFactor: others, layout: scatterLayout, run: caller.scatter},
	{title: "all-to-all", busFactor: others, layout: allToAllLayout(evenBlocks), run: caller.allToAll},
	{title: "send-recv", busFactor: whole, layout: sendRecvLayout, run: caller.sendRecv, runOnDevice: deviceSendRecv},
	{title: "tagged-send-recv", busFactor: whole, layout: sendRecvLayout, run: caller.taggedSendRecv},
	{title: "all-gatherv", busFactor: others, layout: gatherLayout(unevenBlocks), run: caller.allGatherV},
	{title: "reduce-scatterv", reduces: true, unscaled: true, busFactor: others, layout: reduceScatterLayout(unevenBlocks), run: caller.reduceScatterV},
	{title: "all-to-allv", busFactor: others, layout: allToAllLayout(unevenBlocks), run: caller.allToAllV},
	{title: "barrier", empty: true, busFactor: whole, layout: func(setting) layout { return layout{} }, run: caller.barrier},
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
