package comm

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/progress"
)

// Do makes a blocking call. A collective of the shape that the cache has predicted, without separate blocks or a function
// of the caller's, skips the argument checks, and every other one goes to checkAndRun. Each way out releases the communicator.
func (c *Comm) Do(ctx context.Context, a *call.Args) error {
	if a.IsPointToPoint() {
		return c.Exchange(ctx, unsafe.Slice(a, 1))
	}
	if err := c.acquire(); err != nil {
		return err
	}
	// The cache is the caller's only if nothing is pending, and no recovery can replace it.
	q := &c.collectives
	if ctx == nil || c.recovery != nil || a.Combiner != nil || a.Separate || !c.loop.IsIdle() {
		return c.checkAndRun(ctx, a)
	}
	program := q.runner.programs.last.successor
	if !program.admits(a) {
		return c.checkAndRun(ctx, a)
	}
	q.runner.use(program)
	q.setRunning(a)
	q.runner.beginProgram(ctx, a, program)
	if q.runner.Advance(c.loop.Spins()) != progress.Idle {
		return c.waitAlone()
	}
	// Idle means success here, because a call that has failed reports NeedsCheck.
	q.leave(nil)
	c.release()
	return nil
}

// waitAlone drives the collective that Do has begun, and releases the communicator even if a callback panics.
func (c *Comm) waitAlone() error {
	defer c.release()
	c.loop.RunAlone()
	return c.collectives.err
}

// checkAndRun is Do for any collective. It releases the communicator.
func (c *Comm) checkAndRun(ctx context.Context, a *call.Args) error {
	defer c.release()
	if ctx == nil {
		return c.owner.Refuse(call.ErrNilContext, "%v", a.Collective)
	}
	bad := a.Check(c.rank, c.size)
	if bad == nil {
		return c.runCollective(ctx, a)
	}
	// The collectives that were started earlier are not at fault, so they may still succeed.
	if err := c.takeTurn(ctx, a.Collective); err != nil {
		return err
	}
	return c.owner.Refuse(bad, "%v #%d", a.Collective, c.collectives.runner.seq+1)
}

// runCollective makes a checked collective, after those that were started earlier.
func (c *Comm) runCollective(ctx context.Context, a *call.Args) error {
	if !c.loop.IsIdle() {
		s := c.submissions.take(c)
		s.ctx, s.Collectives = ctx, append(s.Collectives, *a)
		return s.run()
	}
	q := &c.collectives
	if a.Combiner != nil {
		defer c.failIfExiting()
	}
	q.begin(ctx, a)
	if q.Advance(c.loop.Spins()) != progress.Idle {
		c.loop.RunAlone()
	}
	return q.err
}

// failIfExiting ends a blocking reduction whose function has called runtime.Goexit, before the goroutine is gone.
func (c *Comm) failIfExiting() {
	r := &c.collectives.runner
	if !r.running {
		return
	}
	if err := r.engine.ExitError(); err != nil {
		r.err = err
		c.loop.RunAlone()
	}
}

// takeTurn waits for the collectives that were started earlier. Errors print name for the call that has waited.
func (c *Comm) takeTurn(ctx context.Context, name any) error {
	switch {
	case ctx == nil:
		return c.owner.Refuse(call.ErrNilContext, "%v", name)
	case c.loop.IsIdle():
		return nil
	}
	s := c.submissions.take(c)
	s.ctx, s.turnOf = ctx, name
	return s.run()
}

// Exchange makes a send, a receive, or a send and then a receive, side by side, and waits for them.
// It is safe from any goroutine. It does not keep calls.
func (c *Comm) Exchange(ctx context.Context, calls []call.Args) error {
	if err := c.usable(); err != nil {
		return err
	}
	if bad, kind := call.CheckExchange(ctx, calls, c.size); bad != nil {
		return c.owner.Refuse(bad, "%v", kind)
	}
	if calls[0].SkipNoPeer() {
		calls = calls[1:]
	}
	if last := len(calls) - 1; last >= 0 && calls[last].SkipNoPeer() {
		calls = calls[:last]
	}
	return c.messages.run(ctx, calls)
}

// recordCalls fills a submission. If that has collectives, recordCalls has also acquired the communicator, and the caller must release it.
func (c *Comm) recordCalls(ctx context.Context, record func(call.Recorder) error) (*submission, error) {
	s := c.submissions.take(c)
	err := s.Record(ctx, record)
	if err == nil && s.hasCollectives() {
		err = c.acquire()
	}
	if err != nil {
		s.free()
		return nil, err
	}
	return s, nil
}

// Group records calls, makes them, and waits for them. Without collectives it is safe from any goroutine.
func (c *Comm) Group(ctx context.Context, record func(call.Recorder) error) error {
	if err := c.usable(); err != nil {
		return err
	}
	s, err := c.recordCalls(ctx, record)
	if err != nil {
		return err
	}
	done := 0
	if s.hasCollectives() {
		defer c.release()
	} else {
		done = c.messages.tryAlone(s.Context(), s.PointToPoint)
	}
	if done > 0 && done == len(s.PointToPoint) {
		s.free()
		return nil
	}
	s.prepare(done)
	return s.run()
}

// Start records calls and starts them. w must be zero, and gets their result. Without collectives it is safe from any goroutine.
func (c *Comm) Start(ctx context.Context, record func(call.Recorder) error, w *Work) {
	if err := c.usable(); err != nil {
		w.Fail(err)
		return
	}
	s, err := c.recordCalls(ctx, record)
	if err != nil {
		w.Fail(err)
		return
	}
	if s.hasCollectives() {
		defer c.release()
	}
	s.prepare(0)
	s.start(w)
}
