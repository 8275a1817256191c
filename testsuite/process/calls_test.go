//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// forever repeats step until it fails.
func forever(step func(ctx context.Context, c *ccl.Comm, turn int) error) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		for turn := 0; ; turn++ {
			if err := step(ctx, c, turn); err != nil {
				return err
			}
			if turn == 2 {
				fmt.Println("running")
			}
		}
	}
}

// callLoops are roles in which every rank keeps needing rank 2, by one kind of call.
var callLoops = func() map[string]body {
	loops := map[string]body{
		"send to rank 2":   forever(exchangeWithRank2(ccl.Send[int32], ccl.Recv[int32])),
		"recv from rank 2": forever(exchangeWithRank2(ccl.Recv[int32], ccl.Send[int32])),
		"started calls": forever(func(ctx context.Context, c *ccl.Comm, _ int) error {
			record := func(g *ccl.Comm) error {
				buf := make([]int8, 2)
				return errors.Join(ccl.AllReduce(ctx, g, buf[:1], buf[:1], ccl.Sum), ccl.AllReduce(ctx, g, buf[1:], buf[1:], ccl.Sum))
			}
			first, second := c.Start(ctx, record), c.Start(ctx, record)
			return errors.Join(first.Wait(), second.Wait())
		}),
		"splits": forever(func(ctx context.Context, c *ccl.Comm, _ int) error {
			sub, err := c.Split(ctx, 0, 0)
			return errors.Join(err, sub.Close())
		}),
	}
	for _, f := range oracle.Forms() {
		if f.Collective != tuning.Send {
			loops[f.String()+" loop"] = forever(func(ctx context.Context, c *ccl.Comm, turn int) error {
				return oracle.Call{Form: f, Type: dtype.I32, Op: ccl.Sum, Count: 100_000, Root: turn % c.Size(), Alloc: turn%2 == 0, Seed: turn}.Run(ctx, c)
			})
		}
	}
	return loops
}()

type p2pCall = func(ctx context.Context, c *ccl.Comm, buf []int32, peer int) error

// exchangeWithRank2 has ranks 0 and 1 each call outer with rank 2 as the peer, while rank 2 calls inner for each of them.
func exchangeWithRank2(outer, inner p2pCall) func(context.Context, *ccl.Comm, int) error {
	return func(ctx context.Context, c *ccl.Comm, _ int) error {
		buf := make([]int32, 500_000)
		if c.Rank() != 2 {
			return outer(ctx, c, buf, 2)
		}
		return errors.Join(inner(ctx, c, buf, 0), inner(ctx, c, buf, 1))
	}
}

// outlive expects rank 2 to die, and then goes on in a communicator without it.
func outlive(ctx context.Context, c *ccl.Comm) error {
	all, allErr := c.Split(ctx, 0, 0)
	pair, pairErr := c.Split(ctx, c.Rank()/2, 0)
	if err := errors.Join(allErr, pairErr); err != nil {
		return err
	}
	fmt.Println("running")
	if c.Rank() == 2 {
		procs.Hold()
	}
	for _, affected := range []*ccl.Comm{c, all} {
		if err := affected.Barrier(ctx); !errors.Is(err, errcode.RankFailed) {
			return errors.Join(errors.New("a barrier without rank 2 must fail for that reason"), err)
		}
	}
	return sumAllSizes(ctx, pair)
}

// lastCalls are roles in which the root makes one call and exits. The others
// sleep first, so that the root is gone before they begin if it need not wait for them.
var lastCalls = func() map[string]body {
	calls := map[string]body{}
	for _, collective := range []tuning.Collective{tuning.Broadcast, tuning.Scatter, tuning.Send} {
		for _, call := range []oracle.Call{{Count: 3}, {Count: 5000}, {Count: 300_000}, {Count: 300_001, Alloc: true}} {
			call.Collective, call.Type, call.Op, call.Root = collective, dtype.I32, ccl.Sum, 1
			calls[fmt.Sprint("last ", collective, " of ", call.Count)] = func(ctx context.Context, c *ccl.Comm) error {
				if c.Rank() != call.Root {
					time.Sleep(30 * time.Millisecond)
				}
				return call.Run(ctx, c)
			}
		}
	}
	return calls
}()

// countAllocations repeats every blocking call at several sizes, on both kinds of memory.
func countAllocations(ctx context.Context, c *ccl.Comm) error {
	runtime.MemProfileRate = 0
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	direct := int(tuning.DirectFrom.Value())/4 + 3
	for _, f := range oracle.Forms() {
		if f.Tagged {
			continue // it is a group
		}
		var trials []*oracle.Trial
		for _, call := range []oracle.Call{{}, {Count: 1}, {Count: 100, InPlace: true}, {Count: 5001}, {Count: direct}, {Count: direct, Alloc: true}} {
			call.Form, call.Type, call.Op, call.Root = f, dtype.F32, ccl.Sum, len(trials)%c.Size()
			trial, err := call.Prepare(c)
			if err != nil {
				return err
			}
			trials = append(trials, trial)
		}
		// A call that allocates does so in every round, at the same place. The profile shows at least a quarter
		// of those allocations, even of four bytes. Starting a thread or reporting a long wait is much rarer.
		const rounds = 32
		if err := issue(ctx, c, trials, 2); err != nil {
			return err
		}
		before := measuredAllocations()
		if err := issueMeasured(ctx, c, trials, rounds); err != nil {
			return err
		}
		for stack, n := range measuredAllocations() {
			if n-before[stack] >= rounds/4 {
				return fmt.Errorf("%v: %d allocations in %d rounds at\n%s", f, n-before[stack], rounds, stack)
			}
		}
	}
	return nil
}

func issue(ctx context.Context, c *ccl.Comm, trials []*oracle.Trial, rounds int) error {
	for range rounds {
		for _, trial := range trials {
			if err := trial.Issue(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// issueMeasured is issue with every allocation recorded, under a name that measuredAllocations looks for.
func issueMeasured(ctx context.Context, c *ccl.Comm, trials []*oracle.Trial, rounds int) error {
	runtime.MemProfileRate = 1
	defer func() { runtime.MemProfileRate = 0 }()
	return issue(ctx, c, trials, rounds)
}

// measuredAllocations returns the number of allocations under issueMeasured so far, by stack.
// Those of other goroutines, such as the heartbeats', depend on the time and do not count.
func measuredAllocations() map[string]int64 {
	runtime.GC() // which brings the profile up to date
	var records []runtime.MemProfileRecord
	n, complete := runtime.MemProfile(nil, true)
	for !complete {
		records = make([]runtime.MemProfileRecord, 2*n) // the profile may grow meanwhile
		n, complete = runtime.MemProfile(records, true)
	}
	counts := map[string]int64{}
	for _, record := range records[:n] {
		var stack strings.Builder
		frames := runtime.CallersFrames(record.Stack())
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			fmt.Fprintf(&stack, "%s:%d\n", frame.Function, frame.Line)
		}
		truncated := len(record.Stack()) == len(record.Stack0)
		if truncated && strings.Contains(stack.String(), "goccl/runtime/") || strings.Contains(stack.String(), ".issueMeasured:") {
			counts[stack.String()] += record.AllocObjects
		}
	}
	return counts
}
