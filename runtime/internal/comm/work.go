package comm

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/progress"
)

// Work is the result of a submission. Its methods are safe from any goroutine.
type Work struct {
	collectives, messages part
	// live is as the submission's last collective left it, or else as the submission found it.
	live *[]int
	// done is the channel of work that has both parts. It is nil until somebody asks for it.
	done atomic.Pointer[chan struct{}]
	// submission has the sends and receives. Only their driver may use it, and only until they have ended.
	submission *submission
	// afterEnd is called when both parts have ended, by whoever takes it from here.
	afterEnd atomic.Pointer[func()]
}

// part is the share of one progress loop in a Work.
type part struct {
	loop    *progress.Loop // It is nil if the part was never started there.
	request progress.Request
	err     error // The driver writes it before the request ends.
}

func (p *part) hasEnded() bool { return p.loop == nil || p.request.Ended() }

func (p *part) test() bool { return p.hasEnded() || p.loop.Test(&p.request) }

func (p *part) wait() {
	if !p.hasEnded() {
		p.loop.Wait(&p.request)
	}
}

// Fail ends work that could not be started.
func (w *Work) Fail(err error) { w.collectives.err = err }

// IsZero reports whether the work has been given neither to Start nor to Fail.
func (w *Work) IsZero() bool {
	return w.collectives.loop == nil && w.messages.loop == nil && w.live == nil && w.collectives.err == nil
}

// Done returns a channel that is closed when all the calls have ended.
func (w *Work) Done() <-chan struct{} {
	switch {
	case w.collectives.loop == nil && w.messages.loop == nil:
		return progress.Closed()
	case w.messages.loop == nil:
		return w.collectives.done()
	case w.collectives.loop == nil:
		return w.messages.done()
	case w.collectives.hasEnded() && w.messages.hasEnded():
		return progress.Closed()
	}
	done := make(chan struct{})
	if w.done.CompareAndSwap(nil, &done) {
		collectives, messages := w.collectives.done(), w.messages.done()
		go func() {
			<-collectives
			<-messages
			close(done)
		}()
	}
	return *w.done.Load()
}

func (p *part) done() <-chan struct{} { return p.loop.Done(&p.request) }

// Test advances the calls as far as they go without waiting, and reports whether all have ended.
func (w *Work) Test() bool {
	collectivesEnded := w.collectives.test()
	return w.messages.test() && collectivesEnded
}

// Wait advances the calls until all have ended. It returns the first error of the collectives, or else that of the sends and receives.
func (w *Work) Wait() error {
	if !w.collectives.hasEnded() && !w.messages.hasEnded() {
		w.messages.request.ShowInterest(progress.Awaited)
	}
	w.collectives.wait()
	w.messages.wait()
	return cmp.Or(w.collectives.err, w.messages.err)
}

// Live waits for the work, and returns the ranks that took part, or nil after an error.
func (w *Work) Live() []int {
	if w.Wait() != nil {
		return nil
	}
	return slices.Clone(*w.live)
}
