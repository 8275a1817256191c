// Package stopwatch measures elapsed time, except while this process is stopped. Timeouts use it,
// so that a job that is suspended and resumed does not blame its own pause on a peer.
//
// Every clock of the kernel keeps running while a process is stopped. A stopwatch must therefore
// be read at least once per Tick, and counts at most 2.5 ticks of any gap between two readings.
package stopwatch

import (
	"cmp"
	"context"
	"errors"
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

// timeout is a context that ends when its stopwatch reaches the limit.
type timeout struct {
	context.Context // holds the cause, for context.Cause
	cancel          context.CancelCauseFunc
	// child supplies Done. If that were the channel of the embedded context, package context would bypass
	// Err, and derived contexts would report Canceled instead of DeadlineExceeded.
	child context.Context
	limit time.Duration
	cause error

	mu    sync.Mutex
	watch Watch
}

type timeoutKey struct{}

// WithTimeout is like context.WithTimeoutCause, but measures the limit with a stopwatch. cause may be nil. The
// returned context's Deadline is that of its parent.
func WithTimeout(parent context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	t := &timeout{limit: limit, cause: cmp.Or(cause, context.DeadlineExceeded)}
	t.Context, t.cancel = context.WithCancelCause(parent)
	child, cancelChild := context.WithCancel(t.Context)
	t.child = child
	t.tick()
	return t, func() {
		t.cancel(nil)
		cancelChild()
	}
}

// tick reads the stopwatch, and goes on doing so until the context ends.
func (t *timeout) tick() {
	if left := t.left(); left <= 0 {
		t.cancel(t.cause)
	} else if t.Err() == nil {
		time.AfterFunc(min(left, Tick), t.tick)
	}
}

func (t *timeout) left() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.limit - t.watch.Elapsed()
}

func (t *timeout) Done() <-chan struct{} { return t.child.Done() }

func (t *timeout) Err() error {
	err := t.child.Err()
	if err != nil && errors.Is(context.Cause(t.child), t.cause) {
		return context.DeadlineExceeded
	}
	return err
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
		most = min(most, t.left())
	}
	return most
}
