package membership

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Unless they say otherwise, the methods in this file are for the goroutine that runs a collective.

// Enter begins a collective. Leave must follow, whatever it returns, and sig must last until then.
func (g *Group) Enter(ctx context.Context, sig *plan.Signature) error {
	g.ctx, g.sig, g.patience = ctx, sig, Patience{}
	if g.own.Enter(ctx, sig); !g.alarm.Load() && ctx.Err() == nil {
		return nil
	}
	return g.Poll()
}

// Leave ends the call, as FailCall does if err is not nil.
func (g *Group) Leave(err error) error {
	if err != nil {
		err = g.FailCall(err)
	} else {
		g.own.Complete(g.sig.Seq())
	}
	g.ctx = nil
	g.SetAwaited(transport.Collectives, nil)
	return err
}

// FailCall fails the communicator, and returns the error that all ranks are told.
func (g *Group) FailCall(err error) error {
	if errors.Is(err, errContextEnded) {
		err = g.interrupted()
	} else if m, ok := errors.AsType[*transport.Mismatch](err); ok {
		err = g.explain(m)
	} else if l, ok := errors.AsType[*transport.Lost](err); ok {
		err = g.Loss(l, g.sig.Name())
		if _, differs := g.firstDifference(); differs {
			err = g.explain(&transport.Mismatch{Peer: l.Peer}) // the peer has left after another call
		}
	}
	return g.Fail(fault.From(err))
}

// Poll returns an error for Leave if the call cannot succeed. It never blocks, and is cheap while all is well.
func (g *Group) Poll() error {
	if g.alarm.Load() {
		if err := g.obstacle(); err != nil {
			return err
		}
	}
	if g.ctx.Err() != nil {
		return errContextEnded
	}
	return nil
}

// errContextEnded stands for the error of a call whose context has ended, until FailCall has found whom to blame.
var errContextEnded = errors.New("the call's context has ended")

func timedOut(ctx context.Context) bool {
	return errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(context.Cause(ctx), context.DeadlineExceeded)
}

// obstacle ignores peers that completed this call before they left, or may have:
// a call that still needs one of those finds its link lost.
func (g *Group) obstacle() *fault.Error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failure != nil {
		return g.failure
	}
	for _, d := range g.departures {
		switch {
		case !d.final, g.standing(d.rank).Completed(g.sig.Seq()):
		case d.told:
			return d.err
		default:
			return d.err.InCall(g.sig.Name())
		}
	}
	return nil
}

// Interrupted is the error for a context that has ended while the blamed ranks
// were awaited. It is safe from any goroutine.
func (g *Group) Interrupted(ctx context.Context, b Blame) *fault.Error {
	cause := context.Cause(ctx)
	err := fault.New(errcode.Aborted, "rank %d gave up: %v", g.rank, cause).Blaming(g.rank)
	if timedOut(ctx) {
		err.Code = errcode.Timeout
		if len(b.Ranks) > 0 {
			err = fault.New(errcode.Timeout, "%s %s when rank %d gave up: %v", fault.FormatRanks(b.Ranks), b.What, g.rank, cause).Blaming(b.Ranks...)
		}
	}
	err.Message += b.Note
	err.Cause = errors.Join(ctx.Err(), cause)
	return err
}

// interrupted is Interrupted for the call in progress. It blames the awaited ranks if it finds no others.
func (g *Group) interrupted(awaited ...int) *fault.Error {
	b, cut := g.blameDeadline(g.ctx, g.sig.Seq(), awaited)
	if cut {
		return wrapping(g.ctx, g.AsyncError())
	}
	b.Note = g.whereabouts(b.Ranks, g.sig.Seq()) + b.Note
	return g.Interrupted(g.ctx, b).InCall(g.sig.Name())
}

// wrapping returns another rank's timeout with the error of ctx, which has ended too, as a cause.
func wrapping(ctx context.Context, trouble *fault.Error) *fault.Error {
	if trouble.Code != errcode.Timeout {
		return trouble
	}
	own := *trouble
	own.Cause = errors.Join(trouble.Cause, ctx.Err(), context.Cause(ctx))
	return &own
}

// Expired is the error of a send or a receive whose context has ended while it waited for these ranks.
// It is safe from any goroutine.
func (g *Group) Expired(ctx context.Context, awaited []int, call any) *fault.Error {
	b := Blame{Ranks: awaited, What: "had not arrived"}
	if timedOut(ctx) {
		b = g.Trace(b)
	}
	if trouble := g.AsyncError(); trouble != nil {
		return wrapping(ctx, trouble)
	}
	return g.Interrupted(ctx, b).InCall(call)
}

// Check decides whether a call that is waiting for peer may go on, and returns how long it may sleep.
func (g *Group) Check(peer int, stood, waited time.Duration) (time.Duration, error) {
	if err := g.obstacle(); err != nil {
		return 0, err
	}
	if g.ctx.Err() != nil {
		return 0, g.interrupted(peer)
	}
	nap := time.Duration(tuning.CompareTime.Value())
	if waited >= nap && (g.callerWaits == nil || g.callerWaits()) {
		g.SetAwaited(transport.Collectives, []int{peer})
	}
	if waited < nap {
		nap -= waited
	} else if g.differs(waited) {
		// Ranks in different calls may never send each other anything.
		return 0, &transport.Mismatch{Peer: peer}
	} else if g.spread {
		g.inquire(peer, waited)
	}
	if gone := g.unexplained(); gone != nil && stood < exitDoubt {
		nap = min(nap, exitDoubt-stood)
	} else if gone != nil && g.someoneIsLate() {
		return 0, gone.InCall(g.sig.Name())
	} else if gone != nil && g.AsyncError() == nil {
		nap = 0 // the search goes on, unless a message has come
	}
	if g.Left(&g.patience, stood, waited) <= 0 {
		late := func(thorough bool) Blame { return g.blame(peer, thorough) }
		where := func(late []int) string { return g.whereabouts(late, g.sig.Seq()) }
		if err := g.Weigh(Wait{&g.patience, g.sig.Name(), stood, waited, late, where}); err != nil {
			return 0, err
		}
	}
	return Until(g.ctx, min(nap, g.Left(&g.patience, stood, waited))), nil
}

// differs compares the ranks' calls, unless it has just done so.
func (g *Group) differs(waited time.Duration) (found bool) {
	if waited-g.patience.compared >= time.Duration(tuning.CompareTime.Value())/2 {
		g.patience.compared = waited
		_, found = g.firstDifference()
	}
	return found
}

// inquire asks for the reports that would show a mismatch. If ranks differ and
// wait for each other, two that differ are side by side in that cycle, so the
// awaited rank is asked often. The outposts, asked ever more seldom, may show
// one before the last ranks have arrived.
func (g *Group) inquire(awaited int, waited time.Duration) {
	now := time.Now()
	if !g.IsLocal(awaited) && now.Sub(g.asked) >= time.Duration(tuning.CompareTime.Value()) {
		g.asked = now
		g.ask(awaited)
	}
	if now.Sub(g.askedAround) >= waited/2 {
		g.askedAround = now
		g.ask(g.outpostRanks()...)
	}
}

// Until shortens a nap so that it ends with ctx.
func Until(ctx context.Context, nap time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(nap, time.Until(deadline))
	}
	return nap
}

// GiveUp fails the communicator for a call whose context has ended while it
// waited for its turn. It is safe from any goroutine.
func (g *Group) GiveUp(ctx context.Context, call string) error {
	runner, ahead := cmp.Or(g.team.Load(), g), uint32(0) // with recovery on, only the team's pages show who is in a call
	runner.mu.Lock()
	if runner.attached {
		ahead = runner.own.Done() + 1
	}
	runner.mu.Unlock()
	b, cut := runner.blameDeadline(ctx, ahead, nil)
	if trouble := g.AsyncError(); cut && trouble != nil {
		return g.Fail(wrapping(ctx, trouble))
	}
	return g.Fail(g.Interrupted(ctx, b).In("%s, behind started calls", call).About(call))
}

func await(limit time.Duration, done func() bool) { stopwatch.Poll(limit, done) }
