package comm

import (
	"context"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/progress"
)

// Do makes a blocking call. A collective of the shape that the cache has predicted skips the
// argument checks, and every other call goes to checkAndRun. Each way out releases the communicator.
func (c *Comm) Do(ctx context.Context, a *call.Args) error {
	if err := c.acquire(); err != nil {
		return err
	}
	// The cache is the caller's only if nothing is pending, and no recovery can replace it.
	q := &c.collectives
	if ctx == nil || c.recovery != nil || !c.loop.IsIdle() {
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

// checkAndRun is Do for any call. It releases the communicator.
func (c *Comm) checkAndRun(ctx context.Context, a *call.Args) error {
	defer c.release()
	if ctx == nil {
		return c.owner.Refuse(call.ErrNilContext, "%v", a.Collective)
	}
	bad := a.Check(c.rank, c.size)
	switch {
	case bad == nil && a.IsPointToPoint():
		if c.loop.IsIdle() && c.matcher.TryAlone(ctx, a, c.loop.Spins()) {
			return nil
		}
		c.blocking.ctx = ctx
		c.blocking.p2p.Add(a)
		return c.runBlocking()
	case bad == nil:
		return c.runCollective(ctx, a)
	case a.IsPointToPoint():
		return c.owner.Refuse(bad, "%v", a.Collective)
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
		c.blocking.ctx = ctx
		c.blocking.Collectives = append(c.blocking.Collectives, *a)
		return c.runBlocking()
	}
	q := &c.collectives
	q.begin(ctx, a)
	if q.Advance(c.loop.Spins()) != progress.Idle {
		c.loop.RunAlone()
	}
	return q.err
}

// runBlocking runs the submission that the caller has put in c.blocking, and returns its first error.
func (c *Comm) runBlocking() error {
	s, w := &c.blocking, &c.blockingWork
	*w = Work{}
	s.work, s.started = w, !c.loop.IsIdle()
	if s.started {
		c.loop.Start(s, false)
		c.loop.Wait(&w.request)
	} else {
		s.Admit()
		c.loop.RunAlone()
	}
	return w.err
}

// takeTurn waits for the collectives that were started earlier. Errors print name for the call that has waited.
func (c *Comm) takeTurn(ctx context.Context, name any) error {
	switch {
	case ctx == nil:
		return c.owner.Refuse(call.ErrNilContext, "%v", name)
	case c.loop.IsIdle():
		return nil
	}
	c.blocking.ctx, c.blocking.turnOf = ctx, name
	return c.runBlocking()
}

// Group records calls, makes them, and waits for them.
func (c *Comm) Group(ctx context.Context, record func(call.Recorder) error) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	if c.loop.IsIdle() {
		c.matcher.PrefetchGroup()
	}
	s := &c.blocking
	if err := s.Record(ctx, record); err != nil {
		return err
	}
	done := 0
	if len(s.Collectives) == 0 && c.loop.IsIdle() {
		done = c.matcher.TryAllAlone(s.Context(), s.PointToPoint, c.loop.Spins())
	}
	if done > 0 && done == len(s.PointToPoint) {
		s.Reset()
		return nil
	}
	s.prepare(done)
	return c.runBlocking()
}

// Start records calls and starts them. w must be zero, and gets their result.
func (c *Comm) Start(ctx context.Context, record func(call.Recorder) error, w *Work) {
	if err := c.acquire(); err != nil {
		w.Fail(err)
		return
	}
	defer c.release()
	s := c.submissions.free(c)
	if err := s.Record(ctx, record); err != nil {
		w.Fail(err)
		return
	}
	s.prepare(0)
	w.loop = c.loop
	s.work, s.started = w, true
	c.loop.Start(s, s.isLarge() || c.mayBlock)
}
