package comm

import (
	"context"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
	"github.com/goccl/goccl/runtime/internal/recovery"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// startRecovery has the collectives run in views. It makes the first, unless it is given that.
func (c *Comm) startRecovery(ctx context.Context, first *membership.Group) error {
	c.recovery = recovery.NewManager(recovery.Config{
		Rank: c.rank, Group: c.group, Policy: c.policy, Views: views{c}, Reporter: c.reporter(), Wake: c.loop.Wake,
	})
	input := recovery.Input{Shared: sharedMemory{}, SharedFrom: c.tuning.DirectFrom}
	c.collectives.recoverWith(recovery.NewCall(c.recovery, &c.collectives.runner, input, &c.live))
	c.loop.ExpectLongSteps()
	if first == nil {
		return c.recovery.Start(ctx)
	}
	c.collectives.runner.planner = newPlanner(c, first, c.topology)
	c.recovery.StartInView()
	return nil
}

// endRecovery discards the view, if recovery is on. No collective may be pending.
func (c *Comm) endRecovery() {
	if c.recovery != nil {
		c.recovery.Close()
		c.collectives.recoverable.Close()
	}
}

func (c *Comm) reporter() recovery.Reporter {
	return recovery.Reporter{Record: c.record, Notify: c.options.OnRecovery}
}

// absent returns the ranks that Live does not.
func (c *Comm) absent() []int { return recovery.Without(c.group.Members(), *c.live.Load()) }

// views implements recovery.Views.
type views struct{ *Comm }

func (v views) NextView(ctx context.Context, callState reconfig.CallState, t *recovery.Tracker) (membership.View, *fault.Error) {
	next, b, err := v.runRound(ctx, membership.Round{State: callState}, t)
	if err == nil {
		v.collectives.runner.planner = newPlanner(v.Comm, next.Group, b)
	}
	return next, err
}

func (v views) DiscardView() {
	if x := v.collectives.runner.planner; x != nil {
		x.group.Close()
		x.programs.release()
	}
	v.collectives.runner.planner = nil
}

func (v views) View() *membership.Group {
	if x := v.collectives.runner.planner; x != nil {
		return x.group
	}
	return nil
}

// runRound returns the next group of the ranks that are left, and their topology.
func (c *Comm) runRound(ctx context.Context, round membership.Round, t *recovery.Tracker) (_ membership.View, b topology, _ *fault.Error) {
	ctx, cancel := stopwatch.WithTimeout(ctx, c.policy.Timeout, fault.New(errcode.Timeout, "%s of %v ran out", param.RecoveryTimeout, c.policy.Timeout))
	defer cancel()
	round.Prepare = func(peers []int) (maxLocal int, err error) {
		left := slices.DeleteFunc(slices.Clone(c.group.Members()), func(rank int) bool { return !slices.Contains(peers, c.group.WorldRanks()[rank]) })
		t.Reconstruct(left)
		if round.Shrink {
			b, err = c.newTopology(c.sitesOf(left))
		} else {
			// Any sooner, a member might take the end of its links for a broken connection.
			views{c}.DiscardView()
			// With one layout for all views, each fits where an earlier one was.
			b, err = c.newTopologyFor(c.sitesOf(left), c.maxLocal)
		}
		return b.maxLocal, err
	}
	t.Advance(recovery.Isolation)
	done, err := c.group.Views.Next(ctx, round)
	if err != nil {
		return done, b, fault.From(err)
	}
	return done, b, nil
}
