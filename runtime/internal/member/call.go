package member

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// The methods in this file are for the goroutine that makes the call.

// Enter begins a call. Leave must follow, whatever it returns.
func (g *Group) Enter(ctx context.Context, sig plan.Signature) error {
	g.ctx, g.sig = ctx, sig
	g.own.Enter(sig)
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
	return err
}

// FailCall fails the communicator, and returns the error that all ranks are told.
func (g *Group) FailCall(err error) error {
	if errors.Is(err, shm.ErrMismatch) {
		err = g.explainMismatch()
	}
	return g.Fail(fault.From(err))
}

// Poll returns an error if the call cannot succeed. It is cheap while all is well.
func (g *Group) Poll() error {
	if g.alarm.Load() {
		if err := g.obstacle(); err != nil {
			return err
		}
	}
	if err := g.ctx.Err(); err != nil {
		return g.interrupted(err)
	}
	return nil
}

// obstacle ignores peers that completed this call before they left.
func (g *Group) obstacle() *fault.Error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failure != nil {
		return g.failure
	}
	for _, d := range g.departures {
		switch {
		case g.statuses[d.peer].Completed(g.sig.Seq()):
		case d.told:
			return d.err
		default:
			return d.err.In("%s", g.sig.Name())
		}
	}
	return nil
}

func (g *Group) interrupted(cause error) *fault.Error {
	err := fault.New(errcode.Aborted, "rank %d gave up: %w", g.rank, cause).Blaming(g.rank)
	if errors.Is(cause, context.DeadlineExceeded) {
		err.Code = errcode.Timeout
		if late := g.late(); len(late) > 0 {
			err = fault.New(errcode.Timeout, "%s had not arrived when rank %d gave up: %w", fault.Ranks(late), g.rank, cause).Blaming(late...)
		}
	}
	return err.In("%s", g.sig.Name())
}

// Check implements shm.Watcher.
func (g *Group) Check(peer int, waited time.Duration) (time.Duration, error) {
	if err := g.Poll(); err != nil {
		return 0, err
	}
	nap := time.Duration(tuning.CompareTime.Value())
	if waited < nap {
		nap -= waited
	} else if g.dispute() != nil {
		// Ranks in different calls may never send each other anything.
		return 0, shm.ErrMismatch
	}
	if g.jobTimeout > 0 {
		if waited >= g.jobTimeout {
			return 0, g.timedOut(peer)
		}
		nap = min(nap, g.jobTimeout-waited)
	}
	if deadline, ok := g.ctx.Deadline(); ok {
		nap = min(nap, time.Until(deadline))
	}
	return nap, nil
}

func (g *Group) timedOut(awaited int) *fault.Error {
	late, what := g.late(), "did not arrive"
	if len(late) == 0 {
		late, what = []int{awaited}, "arrived but did not answer"
	}
	return fault.New(errcode.Timeout, "%s: %s %s within %v, the job limit of %s",
		g.sig.Name(), fault.Ranks(late), what, g.jobTimeout, param.Timeout).Blaming(late...)
}

// late lists the ranks that have not entered the call.
func (g *Group) late() []int {
	var ranks []int
	for rank, s := range g.statuses {
		if !s.Entered(g.sig.Seq()) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// dispute compares the calls of the ranks that are inside this one.
func (g *Group) dispute() *fault.Error {
	seq := g.sig.Seq()
	differs := func(s *shm.Status) bool {
		sig, ok := s.Current(seq)
		return ok && sig != g.sig
	}
	if !slices.ContainsFunc(g.statuses, differs) {
		return nil
	}
	var arguments, methods []fault.Claim
	for rank, s := range g.statuses {
		if sig, ok := s.Current(seq); ok {
			arguments = append(arguments, fault.Claim{Rank: rank, Text: "called " + sig.Arguments()})
			methods = append(methods, fault.Claim{Rank: rank, Text: "chose " + sig.Method()})
		}
	}
	if err := fault.Dispute(arguments); err != nil {
		return err
	}
	return fault.Dispute(methods)
}

// explainMismatch gives the other ranks a moment to arrive, so as to blame the minority.
func (g *Group) explainMismatch() *fault.Error {
	await(time.Duration(tuning.CompareTime.Value()), func() bool { return len(g.late()) == 0 || g.Failed() })
	err := g.dispute()
	if err == nil {
		err = fault.New(errcode.Mismatch, "rank %d called %s and got a message from another call", g.rank, g.sig.Arguments())
	}
	return err.In("call #%d differs", g.sig.Seq())
}

// await polls on a path that has already failed, where a little delay is free.
func await(limit time.Duration, done func() bool) {
	for start := time.Now(); !done() && time.Since(start) < limit; {
		time.Sleep(200 * time.Microsecond)
	}
}
