package comm

import (
	"context"
	"time"

	"github.com/goccl/goccl/runtime/internal/progress"
)

// HasPendingCollectives implements foreign.HasPendingCollectives.
func (c *Comm) HasPendingCollectives() bool { return !c.loop.IsIdle() }

// HasEnded implements foreign.Work.
func (w *Work) HasEnded() bool { return w.collectives.hasEnded() && w.messages.hasEnded() }

// AfterEnd implements foreign.Work.
func (w *Work) AfterEnd(f func()) {
	for added := false; !added; {
		earlier := w.afterEnd.Load()
		all := func() {
			if earlier != nil {
				(*earlier)()
			}
			f()
		}
		added = w.afterEnd.CompareAndSwap(earlier, &all)
	}
	w.runAfterEnd()
}

// runAfterEnd calls the function of AfterEnd if both parts have ended. The function is stored
// before the requests are read, and a driver ends its request before it reads the function.
func (w *Work) runAfterEnd() {
	if w.afterEnd.Load() == nil || !w.HasEnded() {
		return
	}
	if f := w.afterEnd.Swap(nil); f != nil {
		(*f)()
	}
}

// WaitWhile implements foreign.Work.
func (w *Work) WaitWhile(next func() time.Duration) bool {
	w.collectives.request.BeginWait()
	defer w.collectives.request.EndWait()
	w.messages.request.BeginWait()
	defer w.messages.request.EndWait()
	for _, p := range [...]*part{&w.collectives, &w.messages} {
		for !p.hasEnded() {
			limit := next()
			if limit <= 0 {
				return false
			}
			p.loop.WaitFor(&p.request, limit)
		}
	}
	return true
}

// CancelReceives implements foreign.Work.
func (w *Work) CancelReceives(ended context.Context) {
	if !w.messages.hasEnded() {
		const inBackground = false
		w.messages.loop.Start(&cancellation{work: w, ended: ended}, inBackground)
	}
}

// cancellation is a submission that withdraws the receives of an earlier one.
type cancellation struct {
	progress.Request
	work  *Work
	ended context.Context
}

// Admit implements progress.Submission.
func (c *cancellation) Admit() {
	part := &c.work.messages
	defer part.loop.Complete(&c.Request)
	if part.hasEnded() {
		return
	}
	s := c.work.submission
	matcher := &s.comm.messages.matcher
	// A program may poll by starting a receive and cancelling it, so a message that has arrived, or a rank's exit, comes first.
	const mostChecks = 4
	for checks := 0; checks < mostChecks && !part.hasEnded(); {
		status := matcher.Advance(0)
		if status == progress.Moved {
			continue
		}
		if matcher.Check() > 0 && status == progress.Blocked {
			break
		}
		checks++
	}
	if !part.hasEnded() {
		matcher.CancelReceives(c.ended, &s.p2p)
	}
}
