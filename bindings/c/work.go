//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/foreign"
)

// work is the batches that one call or group has started. Its methods are safe from any thread.
type work struct {
	parts    []part
	onlyPart [1]part // It backs parts in the usual case, which saves an allocation.

	outputs   []*messageOutput
	delivered sync.Once

	// inBackground is set once the work has been left to a background goroutine, so that polling would only take a core from it.
	inBackground atomic.Bool
	// hasCollector is set in the first part of a Python thread's wait without limit. That thread collects the result, so no token is written.
	hasCollector atomic.Bool
	// uncounted is set once the work has ended and has left its communicators' counts of started works.
	uncounted atomic.Bool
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

// start starts the batches, and does not keep them.
func start(ctx context.Context, batches []batch) *work {
	w := new(work)
	for _, b := range batches {
		w.addPart(b.comm, b.comm.start(ctx, b.calls), b.calls)
	}
	return w
}

// startCall starts one call, and returns its work's handle.
func startCall(c *communicator, k *call) C.uintptr_t {
	calls := []call{*k}
	started := c.start(context.Background(), calls)
	// A small call has often ended by now. One that owes its caller an envelope or a status still needs a work.
	// A receive from any rank is not tested, because it could then take the news of a death from one that the program waits for.
	isSmall := int64(max(k.dst.count, k.src.count)*k.elementSize()) < tuning.BackgroundFrom.Value()
	if isSmall && k.output == nil && k.source() != ccl.AnySource && started.Test() && started.Wait() == nil {
		if handle := works.addSucceeded(started); handle != 0 {
			return handle
		}
	}
	w := new(work)
	w.addPart(c, started, calls)
	return w.publish()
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
	kinds := kindsOf(calls)
	if kinds&collectives != 0 {
		c.started.Add(1)
	}
	w.parts = append(w.parts, part{started, c, kinds})
	for i := range calls {
		if output := calls[i].output; output != nil {
			w.outputs = append(w.outputs, output)
		}
	}
}

// deliversAtEnd is set by pythonDeliverAtEnd.
var deliversAtEnd atomic.Bool

//export goDeliverAtEnd
func goDeliverAtEnd(*C.thread_t) C.int {
	deliversAtEnd.Store(true)
	return C.gocclSuccess
}

// publish returns a handle for a work that has all its parts.
func (w *work) publish() C.uintptr_t {
	if len(w.outputs) > 0 && deliversAtEnd.Load() {
		w.afterEnd(w.deliver)
	}
	return works.add(w)
}

// deliver writes the receives' envelopes and statuses to the caller's memory, once. The work has ended.
func (w *work) deliver() {
	w.delivered.Do(func() {
		for _, output := range w.outputs {
			output.deliver()
		}
	})
}

// succeededWork returns a work of one part that has succeeded, and is in no communicator's count.
func succeededWork(only startedCalls) *work {
	w := &work{parts: []part{{startedCalls: only}}}
	w.uncounted.Store(true)
	return w
}

// uncount records that the work has ended.
func (w *work) uncount() {
	if w.uncounted.Load() || w.uncounted.Swap(true) {
		return
	}
	for _, p := range w.parts {
		if p.kinds&collectives != 0 {
			p.comm.started.Add(-1)
		}
	}
}

// afterEnd calls f, which must not block, once all parts have ended. That does not count as waiting for them.
// Unlike result, it writes nothing to the caller's memory.
func (w *work) afterEnd(f func()) { w.afterParts(w.parts, f) }

func (w *work) afterParts(parts []part, f func()) {
	if len(parts) == 0 {
		w.uncount()
		f()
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

//export goWorkDestroy
func goWorkDestroy(t *C.thread_t, handle C.uintptr_t) C.int {
	return serve(t, func() error {
		w, err := works.remove(handle)
		if err == nil && !w.uncounted.Load() {
			w.afterEnd(func() {})
		}
		return err
	})
}
