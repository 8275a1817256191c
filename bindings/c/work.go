//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/foreign"
)

// work is the batches that one call or group has started. Its methods are safe from any thread.
type work struct {
	// users counts the calls and callbacks that are using the work. Its cell is not taken again while there are any.
	users atomic.Int32
	workState
}

// workState is the part of a work that is emptied for its next use.
type workState struct {
	parts    []part
	onlyPart [1]part // It backs parts in the usual case, which saves an allocation.

	outputs   []*messageOutput
	delivered sync.Once

	// inBackground is set once the work has been left to a background goroutine, so that polling would only take a core from it.
	inBackground atomic.Bool
	// hasCollector is set in the first part of a Python thread's wait without limit. That thread collects the result, so no token is written.
	hasCollector atomic.Bool
}

// startedCalls is a *ccl.Work, or a *deviceWork.
type startedCalls interface {
	Test() bool
	Wait() error
	Done() <-chan struct{}
	Live() []int
}

// part is one started batch.
type part struct {
	startedCalls
	comm  *communicator
	kinds callKinds
}

func (p part) extras() foreign.Work {
	if onDevice, ok := p.startedCalls.(*deviceWork); ok {
		return onDevice
	}
	return foreign.WorkOf(p.startedCalls)
}

// start starts the batches as the parts of an empty work, which it returns. It does not keep them.
func (w *work) start(ctx context.Context, batches []batch) *work {
	for _, b := range batches {
		w.addPart(b.comm, b.comm.start(ctx, b.calls), b.calls)
	}
	return w
}

// startCall starts one call, and returns its work's handle.
func startCall(t *C.thread_t, c *communicator, k *call) C.uintptr_t {
	calls := unsafe.Slice(k, 1)
	started := c.start(context.Background(), calls)
	w, handle := works.newWork(t)
	w.addPart(c, started, calls)
	return works.publish(w, handle)
}

func (c *communicator) start(ctx context.Context, calls []call) startedCalls {
	if c.device != nil {
		return c.device.start(ctx, calls)
	}
	return c.Start(ctx, func(g *ccl.Comm) error { return record(ctx, g, calls) })
}

// addPart adds calls that have been started to a work that no other thread has yet.
func (w *work) addPart(c *communicator, started startedCalls, calls []call) {
	if w.parts == nil {
		w.parts = w.onlyPart[:0]
	}
	w.parts = append(w.parts, part{started, c, kindsOf(calls)})
	for i := range calls {
		if output := calls[i].output; output != nil {
			w.outputs = append(w.outputs, output)
		}
	}
}

// servesPython is set by pythonAttach.
var servesPython atomic.Bool

//export goAttachPython
func goAttachPython(*C.thread_t) C.int {
	servesPython.Store(true)
	return C.gocclSuccess
}

// hasSucceeded neither advances the work nor waits for it.
func (w *work) hasSucceeded() bool {
	for _, p := range w.parts {
		if !p.extras().HasEnded() || p.Wait() != nil {
			return false
		}
	}
	return true
}

// deliver writes the receives' envelopes and statuses to the caller's memory, once. The work has ended.
func (w *work) deliver() {
	w.delivered.Do(func() {
		for _, output := range w.outputs {
			output.deliver()
		}
	})
}

// afterEnd calls f, which must not block, once all parts have ended. That does not count as waiting for them.
// Unlike result, it writes nothing to the caller's memory.
func (w *work) afterEnd(f func()) {
	w.users.Add(1)
	w.afterParts(w.parts, f)
}

func (w *work) afterParts(parts []part, f func()) {
	if len(parts) == 0 {
		f()
		w.users.Add(-1)
		return
	}
	parts[0].extras().AfterEnd(func() { w.afterParts(parts[1:], f) })
}

//export goWorkLive
func goWorkLive(t *C.thread_t, handle C.uintptr_t, ranks *C.int, capacity C.int, count *C.int) C.int {
	return works.with(t, handle, func(w *work) error {
		if err := w.waitFor(context.Background(), 0, returnInProgress); err != nil {
			return err
		}
		if len(w.parts) > 1 {
			return errorf(errcode.InvalidUsage, "the work has calls on %d communicators, so it has no single list of live ranks: use gocclCommLive", len(w.parts))
		}
		var live []int
		if len(w.parts) == 1 {
			live = w.parts[0].Live()
		}
		return putRanks(live, ranks, capacity, count)
	})
}

// goWorkDestroy is gocclWorkDestroy for a handle that has no cell, or is stale.
//
//export goWorkDestroy
func goWorkDestroy(t *C.thread_t, handle C.uintptr_t) C.int {
	return serve(t, func() error {
		if !works.others.remove(handle) {
			return works.others.notFound(handle)
		}
		return nil
	})
}
