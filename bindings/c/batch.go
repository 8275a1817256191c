//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"

	"github.com/goccl/goccl/runtime/ccl"
)

// batch holds calls on one communicator that are made together.
type batch struct {
	comm  *communicator
	calls []call
}

// record records calls on g, the argument of a record function.
func record(ctx context.Context, g *ccl.Comm, calls []call) error {
	for i := range calls {
		if err := calls[i].issue(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// run makes the calls of some batches, and waits for them.
func run(t *C.thread_t, batches []batch) error {
	if b := batches[0]; len(batches) == 1 && b.comm.canWaitDirectly(t, kindsOf(b.calls)) {
		return b.run(t)
	}
	if t.check == nil {
		return new(work).start(context.Background(), batches).wait()
	}
	// Other threads may advance the calls, so those get a context that does not run the check.
	ctx := newCheckingContext()
	defer release(ctx)
	w := new(work).start(ctx.Context, batches)
	_ = w.waitFor(ctx, forever, returnInProgress) // After an interruption, the calls end because their context has.
	return w.result()
}

// run makes the calls as one blocking group.
func (b batch) run(t *C.thread_t) error {
	kinds := kindsOf(b.calls)
	ctx := contextOf(t, kinds)
	defer release(ctx)
	if kinds&sends != 0 {
		b.comm.sending.Add(1)
		defer b.comm.sending.Add(-1)
	}
	err := b.comm.Group(ctx, func(g *ccl.Comm) error { return record(ctx, g, b.calls) })
	for i := range b.calls {
		b.calls[i].output.deliver()
	}
	return err
}
