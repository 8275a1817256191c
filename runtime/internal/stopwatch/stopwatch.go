// Package stopwatch measures the time for which this process runs. Timeouts go by it,
// so that a job that is suspended and resumed does not take its own pause for a peer's fault.
//
// No clock of the kernel leaves out the time for which a process is stopped. So a stopwatch
// is read often, and of each gap between two readings it counts only the beginning.
package stopwatch

import (
	"context"
	"sync"
	"time"
)

const (
	// Tick is how often a stopwatch must be read, at least, to keep up with the clock.
	Tick = 100 * time.Millisecond
	// longestGap allows for a reader that is woken late.
	longestGap = 5 * Tick / 2
)

// Counted returns the part of a gap between two readings that counts.
func Counted(gap time.Duration) time.Duration { return min(gap, longestGap) }

// Watch is a stopwatch for one goroutine at a time. The zero value starts at its first reading.
type Watch struct {
	last    time.Time
	elapsed time.Duration
}

// Elapsed returns the time counted since the first reading.
func (w *Watch) Elapsed() time.Duration {
	now := time.Now()
	if !w.last.IsZero() {
		w.elapsed += Counted(now.Sub(w.last))
	}
	w.last = now
	return w.elapsed
}

// timeout is a context that ends by a stopwatch. It has a Done channel of its own,
// so that the contexts derived from it ask it for their error.
type timeout struct {
	context.Context // has the cause
	cancel          context.CancelCauseFunc
	done            chan struct{}
	limit           time.Duration

	mu    sync.Mutex
	watch Watch
	timer *time.Timer
	err   error
}

type timeoutKey struct{}

// WithTimeout is context.WithTimeoutCause by a stopwatch. cause may be nil. The context's Deadline is its parent's.
func WithTimeout(parent context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	if cause == nil {
		cause = context.DeadlineExceeded
	}
	t := &timeout{done: make(chan struct{}), limit: limit}
	t.Context, t.cancel = context.WithCancelCause(parent)
	t.mu.Lock()
	t.watch.Elapsed()
	t.timer = time.AfterFunc(min(limit, Tick), func() { t.tick(cause) })
	t.mu.Unlock()
	stop := context.AfterFunc(parent, func() { t.end(parent.Err(), context.Cause(parent)) })
	if parent.Err() != nil {
		t.end(parent.Err(), context.Cause(parent))
	}
	return t, func() {
		stop()
		t.end(context.Canceled, nil)
	}
}

func (t *timeout) tick(cause error) {
	t.mu.Lock()
	left := t.limit - t.watch.Elapsed()
	if left > 0 && t.err == nil {
		t.timer.Reset(min(left, Tick))
	}
	t.mu.Unlock()
	if left <= 0 {
		t.end(context.DeadlineExceeded, cause)
	}
}

func (t *timeout) end(err, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = err
		t.timer.Stop()
		t.cancel(cause)
		close(t.done)
	}
}

func (t *timeout) Done() <-chan struct{} { return t.done }

func (t *timeout) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

func (t *timeout) Value(key any) any {
	if key == (timeoutKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// Left returns the time until ctx's deadline, or until its innermost WithTimeout ends it, if that is less than most.
func Left(ctx context.Context, most time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		most = min(most, time.Until(deadline))
	}
	if t, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		t.mu.Lock()
		defer t.mu.Unlock()
		most = min(most, t.limit-t.watch.Elapsed())
	}
	return most
}
