package comm

import (
	"context"
	"time"

	"github.com/goccl/goccl/runtime/internal/progress"
)

// AfterEnd implements foreign.Work.
func (w *Work) AfterEnd(f func()) {
	if w.collectives.hasEnded() {
		w.addAfterMessages(f)
		return
	}
	// Asking for the channel hands the collectives to the background worker. Until the goroutine does, a Test can end small ones sooner.
	go func() {
		<-w.collectives.done()
		w.addAfterMessages(f)
	}()
}

func (w *Work) addAfterMessages(f func()) {
	for added := false; !added; {
		earlier := w.afterMessages.Load()
		all := func() {
			if earlier != nil {
				(*earlier)()
			}
			f()
		}
		added = w.afterMessages.CompareAndSwap(earlier, &all)
	}
	// The function is stored before the request is read, and the driver ends the request before it reads the function.
	if w.messages.hasEnded() {
		w.messagesEnded()
	}
}

func (w *Work) messagesEnded() {
	if w.afterMessages.Load() == nil {
		return
	}
	if f := w.afterMessages.Swap(nil); f != nil {
		(*f)()
	}
}

// WaitWhile implements foreign.Work. It leaves collectives to the background worker, because their recovery may block its driver.
func (w *Work) WaitWhile(next func() time.Duration) bool {
	w.messages.request.BeginWait()
	defer w.messages.request.EndWait()
	for !w.collectives.hasEnded() || !w.messages.hasEnded() {
		switch limit := next(); {
		case limit <= 0:
			return false
		case !w.collectives.hasEnded():
			select {
			case <-w.collectives.done():
			case <-time.After(limit):
			}
		case !w.messages.hasEnded():
			w.messages.loop.WaitFor(&w.messages.request, limit)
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
