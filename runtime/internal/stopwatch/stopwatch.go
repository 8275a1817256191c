// Package stopwatch measures elapsed time, except while this process is stopped. Timeouts use it,
// so that a job that is suspended and resumed does not blame its own pause on a peer.
//
// Every clock of the kernel keeps running while a process is stopped. A stopwatch must therefore
// be read at least once per Tick, and counts at most 2.5 ticks of any gap between two readings.
package stopwatch

import (
	"context"
	"sync"
	"time"
)

const (
	// Tick is the longest interval at which a stopwatch may be read without losing time.
	Tick = 100 * time.Millisecond
	// maxGap is longer than Tick, because a reader may be woken late.
	maxGap = 5 * Tick / 2
)

// Counted returns how much of a gap between two readings counts as elapsed.
func Counted(gap time.Duration) time.Duration { return min(gap, maxGap) }

// Watch is a stopwatch. It is not safe for concurrent use. The zero value starts at its first reading.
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

// timeout is a context that ends when its stopwatch reaches the limit. It has a Done channel of its own, because
// otherwise package context would bypass it, and derived contexts would report Canceled instead of
// DeadlineExceeded.
type timeout struct {
	context.Context // holds the cause, for context.Cause
	cancel          context.CancelCauseFunc
	done            chan struct{}
	limit           time.Duration

	mu    sync.Mutex
	watch Watch
	timer *time.Timer
	err   error
}

type timeoutKey struct{}

// WithTimeout is like context.WithTimeoutCause, but measures the limit with a stopwatch. cause may be nil. The
// returned context's Deadline is that of its parent.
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

// Left returns the least of three times: most, the time until ctx's deadline, and the time until ctx's innermost
// WithTimeout expires.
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
