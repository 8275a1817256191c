package comm

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/progress"
)

// Work is the result of a submission. Its methods are safe from any goroutine.
type Work struct {
	loop    *progress.Loop // It is nil if the submission was never started.
	request progress.Request
	// The driver writes these before the request ends.
	err  error
	live *[]int // As the submission's last collective left them, or else as the submission found them.
}

// Fail ends work that could not be started.
func (w *Work) Fail(err error) {
	w.err = err
	w.request.End()
}

// IsZero reports whether the work has been given neither to Start nor to Fail.
func (w *Work) IsZero() bool { return w.loop == nil && !w.request.Ended() }

// Done returns a channel that is closed when all the calls have ended.
func (w *Work) Done() <-chan struct{} { return w.loop.Done(&w.request) }

// Test advances the calls as far as they go without waiting, and reports whether all have ended.
func (w *Work) Test() bool { return w.loop.Test(&w.request) }

// Wait advances the calls until all have ended, and returns the first error.
func (w *Work) Wait() error {
	if !w.request.Ended() {
		w.loop.Wait(&w.request)
	}
	return w.err
}

// Live waits for the work, and returns the ranks that took part, or nil after an error.
func (w *Work) Live() []int {
	if w.Wait() != nil {
		return nil
	}
	return slices.Clone(*w.live)
}
