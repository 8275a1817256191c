package comm

import (
	"context"
	"time"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// runner is the frame of every collective: it numbers and signs the call, enters it, has the engine
// execute it, and leaves it. It is a progress task that is idle between calls, and implements recovery.Runner.
type runner struct {
	*planner // With recovery on it is nil while there is no view.
	stats    *observe.CallStats
	// hold is nil unless recovery is on. It is told when the result is complete, and a barrier then follows.
	hold func(history uint64)

	seq                  uint32 // Of the last call.
	signature            plan.Signature
	history, lastHistory uint64 // After the last call, and before it.

	// submitted says that the call is part of a submission, so that any goroutine may be the one to advance it.
	submitted bool

	running   bool
	inBarrier bool
	// err is the error that Check must deal with while the call is running, and then the call's result.
	err error
	// stalled is how long the call has waited since it last moved, and waited how long in all.
	stalled, waited time.Duration
}

// Begin enters a checked call. It does not keep a.
func (r *runner) Begin(ctx context.Context, a *call.Args) { r.beginProgram(ctx, a, r.program(a)) }

func (r *runner) beginProgram(ctx context.Context, a *call.Args, e *cachedProgram) {
	e.program.Prefetch()
	r.seq++
	r.lastHistory = r.history
	r.history = plan.Digest(r.history, e.digest+a.Detail)
	sig := &r.signature
	sig.Data, sig.History, sig.Call = e.dataWord, r.history, plan.CallWord(r.seq, 0, 0, 0, 0)|e.callWord
	if a.Layout != 0 {
		sig.SetLayout(a.Layout)
	}
	if a.SignedAs != nil {
		r.signAs(a.SignedAs)
	}
	if r.stats.Enter(sig) {
		r.stats.StartClock()
	}
	r.running, r.inBarrier, r.stalled, r.waited = true, false, 0, 0
	r.err = r.group.CallMonitor.Enter(ctx, sig)
	if r.err == nil {
		r.engine.SetCombiner(a.Combiner, r.submitted)
		r.engine.Start(&e.program, sig, a.Dst.Data, a.Src.Data, a.Factor)
	}
}

// signAs replaces the signature of the call that is being entered with that of the collective that it stands for.
func (r *runner) signAs(other *plan.Signature) {
	r.history = plan.Digest(plan.Digest(r.lastHistory, other.Data), other.Call)
	r.signature = plan.Signature{Data: other.Data, History: r.history, Call: plan.CallWord(r.seq, 0, 0, 0, 0) | other.Call}
}

// Advance implements progress.Task.
func (r *runner) Advance(spins int) progress.Status {
	if !r.running {
		return progress.Idle
	}
	for r.err == nil {
		status, err := r.engine.Advance(spins)
		switch {
		case status == progress.Idle && (r.hold == nil || r.inBarrier):
			r.group.CallMonitor.Complete()
			r.engine.Finish(false)
			r.running = false
			return progress.Idle
		case status == progress.Idle:
			r.hold(r.history)
			r.inBarrier = true
			r.engine.StartBarrier(&r.signature)
			continue
		case status == progress.Blocked:
			return progress.Blocked
		case status == progress.Moved:
			r.stalled = 0
			err = r.group.CallMonitor.Poll()
		}
		if err == nil {
			return progress.Moved
		}
		r.err = err
	}
	r.engine.Stop()
	return progress.NeedsCheck
}

// Check implements progress.Task.
func (r *runner) Check() (limit time.Duration) {
	if r.err == nil {
		limit, r.err = r.group.CallMonitor.Check(r.engine.Awaited(), r.stalled, r.waited)
	}
	if r.err == nil {
		return max(limit, time.Microsecond)
	}
	r.engine.Stop()
	r.err = r.group.CallMonitor.Fail(r.err)
	r.engine.Finish(true)
	r.running = false
	return 0
}

// AddWait implements progress.Task. Timeouts leave out the time for which the process was stopped.
func (r *runner) AddWait(d time.Duration) {
	r.stats.AddWait(r.engine.Awaited(), d)
	r.stalled += stopwatch.Counted(d)
	r.waited += stopwatch.Counted(d)
}

// Links implements progress.Task.
func (r *runner) Links() transport.Set { return r.links }

// Err, Rewind and Seq implement recovery.Runner.
func (r *runner) Err() error  { return r.err }
func (r *runner) Rewind()     { r.seq, r.history = r.seq-1, r.lastHistory }
func (r *runner) Seq() uint32 { return r.seq }
