//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
)

const (
	// pollTime is how long a timed or interruptible wait advances all parts of a work in turn. After that it waits for one at a time.
	pollTime = time.Duration(tuning.SpinTime)
	// forever is the timeout of a wait without limit.
	forever time.Duration = math.MaxInt64
)

// onTimeout is what a wait does when its timeout has passed.
type onTimeout bool

const (
	returnInProgress onTimeout = false
	cancelReceives   onTimeout = true
)

var (
	errTimeRanOut = errors.New("the time for the receive ran out")
	// These contexts have ended. They give the receives that are cancelled their errors.
	timedOut  = expiredContext(errTimeRanOut)
	cancelled = cancelledContext(errors.New("the receive was cancelled"))
)

func expiredContext(cause error) context.Context {
	ctx, cancel := context.WithTimeoutCause(context.Background(), 0, cause)
	defer cancel()
	return ctx
}

func cancelledContext(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

// test advances every part as far as it goes without waiting, and reports whether all have ended.
func (w *work) test() bool {
	ended := true
	for _, p := range w.parts {
		ended = p.Test() && ended
	}
	return ended
}

// poll repeats test for at most limit. It tests the sends and receives of one communicator only once, since any wait advances those itself.
func (w *work) poll(limit time.Duration) bool {
	if w.test() {
		return true
	}
	if limit == 0 || w.inBackground.Load() || len(w.parts) == 1 && w.parts[0].kinds&collectives == 0 {
		return false
	}
	for deadline := time.Since(loaded) + limit; time.Since(loaded) < deadline; {
		if w.test() {
			return true
		}
	}
	return false
}

// wait returns the work's result.
func (w *work) wait() error {
	if len(w.parts) > 1 {
		// The parts may be ranks that need each other, and waiting for one advances only that one.
		w.poll(pollTime)
	}
	return w.result()
}

// waitFor is wait with a timeout. It returns InProgress once ctx has ended, which it asks on this thread, every checkPeriod.
func (w *work) waitFor(ctx context.Context, timeout time.Duration, action onTimeout) error {
	if w.poll(min(timeout, pollTime)) {
		return w.result()
	}
	if timeout == 0 && action == returnInProgress {
		return errcode.InProgress
	}
	return w.sleepFor(ctx, timeout, action)
}

// sleepFor is the part of waitFor that follows the polling. It allocates, which a wait that has ended by then is spared.
func (w *work) sleepFor(ctx context.Context, timeout time.Duration, action onTimeout) error {
	began := time.Since(loaded)
	next := func() time.Duration {
		waited := time.Since(loaded) - began
		if waited >= checkPeriod {
			w.hasCollector.Store(false) // The interrupt check may run a signal handler that waits for a callback.
		}
		if ctx.Err() != nil {
			return 0
		}
		left := timeout - waited
		if left <= 0 && action == cancelReceives {
			w.cancelReceives(timedOut)
			timeout, left = forever, forever
		}
		return min(left, checkPeriod)
	}
	for _, p := range w.parts {
		if !p.extras().WaitWhile(next) {
			return errcode.InProgress
		}
	}
	return w.result()
}

func (w *work) cancelReceives(ended context.Context) {
	for _, p := range w.parts {
		if p.kinds&receives != 0 {
			p.extras().CancelReceives(ended)
		}
	}
}

// result waits for all parts, so that no buffer is in use after an error.
func (w *work) result() (err error) {
	for _, p := range w.parts {
		err = cmp.Or(err, p.Wait())
	}
	if len(w.outputs) > 0 {
		w.deliver()
	}
	return err
}

// goWorkWait is gocclWorkWait and its variants.
//
//export goWorkWait
func goWorkWait(t *C.thread_t, handle C.uintptr_t, seconds C.double, cancels, isInterruptible C.int) C.int {
	return works.with(t, handle, func(w *work) (err error) {
		if math.IsNaN(float64(seconds)) {
			return invalid("seconds is NaN")
		}
		timeout, action := duration(seconds), onTimeout(cancels != 0)
		if timeout < 0 {
			timeout = forever
		}
		switch {
		case isInterruptible != 0:
			if timeout == forever {
				w.hasCollector.Store(true)
			}
			ctx := newCheckingContext()
			defer release(ctx)
			err = w.waitFor(ctx, timeout, action)
		case timeout == forever:
			err = w.wait()
		default:
			err = w.waitFor(context.Background(), timeout, action)
		}
		if err == nil {
			markSucceeded(handle)
		}
		return err
	})
}

//export goWorkCancel
func goWorkCancel(t *C.thread_t, handle C.uintptr_t) C.int {
	return works.with(t, handle, func(w *work) error {
		w.cancelReceives(cancelled)
		return nil
	})
}
