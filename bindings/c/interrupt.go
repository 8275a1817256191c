//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// checkPeriod is the least time between two runs of a thread's interrupt check.
const checkPeriod = time.Duration(tuning.InterruptCheckPeriod)

var (
	errInterrupted = errors.New("it was interrupted")
	loaded         = time.Now()
)

// checkingContext runs the interrupt check from Err, which a waiting call asks
// before each nap. That spares the call a hand-off to another thread, which
// would cost ten times as much as a small call itself. It is for one goroutine.
type checkingContext struct {
	context.Context
	cancel  context.CancelCauseFunc
	checked time.Duration // since loaded
}

func (c *checkingContext) Err() error {
	if time.Since(loaded)-c.checked >= checkPeriod && c.Context.Err() == nil {
		if C.interrupted() != 0 {
			c.cancel(errInterrupted)
		}
		c.checked = time.Since(loaded)
	}
	return c.Context.Err()
}

// spareContexts have not been cancelled.
var spareContexts = sync.Pool{New: func() any {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &checkingContext{Context: ctx, cancel: cancel}
}}

// contextOf is for a call that waits on its caller's thread. release should follow.
func contextOf(t *C.thread_t) context.Context {
	if t.check == nil {
		return context.Background()
	}
	c := spareContexts.Get().(*checkingContext)
	c.checked = time.Since(loaded)
	return c
}

func release(ctx context.Context) {
	if c, ok := ctx.(*checkingContext); ok && c.Context.Err() == nil {
		spareContexts.Put(c)
	}
}

// waitsOnThread reports whether blocking transfers, or collectives, would do
// all their waiting themselves, and so keep asking their context.
func (c *communicator) waitsOnThread(transfers bool) bool {
	if c.recovers {
		return false
	}
	if transfers {
		// The goroutine that drives started ones outlasts them by an unknown time.
		return !c.startedTransfers.Load()
	}
	last := c.lastCollectives.Load()
	return last == nil || ended(last)
}

// interruptibly runs any other blocking call: on a goroutine, if the thread has a check to run meanwhile.
func interruptibly(t *C.thread_t, f func(context.Context) error) (err error) {
	if t.check == nil {
		return f(context.Background())
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = safely(func() error { return f(ctx) })
	}()
	await(t, done, cancel)
	return err
}

// await returns when done is closed, and calls cancel if the thread is interrupted.
func await(t *C.thread_t, done <-chan struct{}, cancel context.CancelCauseFunc) {
	for t.check != nil {
		select {
		case <-done:
			return
		case <-time.After(checkPeriod):
		}
		if C.interrupted() != 0 {
			cancel(errInterrupted)
			break
		}
	}
	<-done
}
