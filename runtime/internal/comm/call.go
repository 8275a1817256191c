package comm

import (
	"context"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/progress"
)

// Do makes a blocking call.
func (c *Comm) Do(ctx context.Context, a *call.Args) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	if ctx == nil {
		return c.owner.Refuse(call.ErrNilContext, "%v", a.Collective)
	}
	bad := a.Check(c.rank, c.size)
	switch {
	case bad == nil && a.IsPointToPoint():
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
	if err := c.blocking.record(ctx, record); err != nil {
		return err
	}
	return c.runBlocking()
}

// Start records calls and starts them. w must be zero, and gets their result.
func (c *Comm) Start(ctx context.Context, record func(call.Recorder) error, w *Work) {
	if err := c.acquire(); err != nil {
		w.Fail(err)
		return
	}
	defer c.release()
	s, reused := c.idleSubmissions.Get().(*submission)
	if !reused {
		s = new(submission)
		s.init(c)
	}
	if err := s.record(ctx, record); err != nil {
		w.Fail(err)
		return
	}
	w.loop = c.loop
	s.work, s.started = w, true
	c.loop.Start(s, s.isLarge())
}
