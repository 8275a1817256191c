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
	"github.com/goccl/goccl/runtime/foreign"
)

// checkPeriod is the least time between two runs of a thread's interrupt check.
const checkPeriod = time.Duration(tuning.InterruptCheckPeriod)

var (
	errInterrupted = errors.New("it was interrupted")
	loaded         = time.Now()
)

// checkingContext runs the interrupt check from Err, which a waiting call asks
// each time before it sleeps. That saves a hand-off to another thread, which would
// cost ten times as much as a small call itself. Only one goroutine may use it.
type checkingContext struct {
	context.Context
	cancel    context.CancelCauseFunc
	unclocked int           // How many more calls of Err do without the clock.
	checked   time.Duration // When the present period began, counted from loaded. It is 0 before the first.
}

func (c *checkingContext) Err() error {
	switch {
	case c.unclocked > 0:
		c.unclocked--
	case c.checked == 0:
		c.checked = time.Since(loaded)
	case time.Since(loaded)-c.checked >= checkPeriod && c.Context.Err() == nil:
		if C.interrupted() != 0 {
			c.cancel(errInterrupted)
		}
		c.checked = time.Since(loaded)
	}
	return c.Context.Err()
}

// waitingContext is a checkingContext for sends and receives, which other threads may advance. Its Err does not run the check.
type waitingContext checkingContext

// NextWait implements foreign.WaitingContext.
func (c *waitingContext) NextWait() time.Duration {
	if (*checkingContext)(c).Err() != nil {
		return 0
	}
	return checkPeriod
}

// idleContexts holds checking contexts that have not been cancelled.
var idleContexts = sync.Pool{New: func() any {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &checkingContext{Context: ctx, cancel: cancel}
}}

// contextOf returns the context for a call that waits on its caller's thread. Pass it to release afterwards.
func contextOf(t *C.thread_t, kinds callKinds) context.Context {
	if t.check == nil {
		return context.Background()
	}
	if kinds&collectives == 0 {
		return (*waitingContext)(newCheckingContext())
	}
	c := newCheckingContext()
	c.unclocked = 2 // A collective that does not sleep asks no more often.
	return c
}

// newCheckingContext returns a context for release.
func newCheckingContext() *checkingContext {
	c := idleContexts.Get().(*checkingContext)
	c.unclocked, c.checked = 0, 0
	return c
}

func release(ctx context.Context) {
	c, _ := ctx.(*checkingContext)
	if waiting, ok := ctx.(*waitingContext); ok {
		c = (*checkingContext)(waiting)
	}
	if c != nil && c.Context.Err() == nil {
		idleContexts.Put(c)
	}
}

// canWaitDirectly reports whether the thread can make a blocking call on c with the context from contextOf.
// For a collective, that context runs the interrupt check only while the call waits on its caller's thread. Recovery waits on
// a goroutine, whoever waits for a started collective also advances the later ones, and any thread may advance a group's sends and receives.
// A call on a device is always started and then waited for.
func (c *communicator) canWaitDirectly(t *C.thread_t, kinds callKinds) bool {
	return c.device == nil && (t.check == nil || kinds&collectives == 0 || kinds == collectives && !c.recovers && !foreign.HasPendingCollectives(c.Comm))
}

// interruptibly runs a blocking call that may wait elsewhere. If the thread has an
// interrupt check, the call runs on a goroutine while the thread runs the check.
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
