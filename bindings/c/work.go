//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

const (
	// pollTime is how long a timed or interruptible wait advances the calls itself. After that it
	// sleeps on their Done channels, which hands the calls to a background goroutine.
	pollTime = time.Duration(tuning.SpinTime)
	// forever is the timeout of a wait without limit.
	forever time.Duration = -1
)

// work is the batches that one call or group has started. Its methods are safe from any thread.
type work struct {
	parts    []part
	onlyPart [1]part // It backs parts in the usual case, which saves an allocation.

	envelopes []*envelopeOutput
	delivered sync.Once

	// inBackground is set once a goroutine waits for the work, so that polling would only take a core from it.
	inBackground atomic.Bool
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
	comm *communicator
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
	// A small call has often ended by now. One that owes its caller an envelope still needs a work.
	isSmall := int64(max(k.dst.count, k.src.count)*k.elementSize()) < tuning.BackgroundFrom.Value()
	if isSmall && k.envelope == nil && started.Test() && started.Wait() == nil {
		if handle := works.addSucceeded(started); handle != 0 {
			return handle
		}
	}
	w := new(work)
	w.addPart(c, started, calls)
	return works.add(w)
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
	c.started.Add(1)
	w.parts = append(w.parts, part{started, c})
	for i := range calls {
		if envelope := calls[i].envelope; envelope != nil {
			w.envelopes = append(w.envelopes, envelope)
		}
	}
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
		p.comm.started.Add(-1)
	}
}

// afterEnd has a goroutine wait for all parts and then call f. Unlike result, it writes nothing to the caller's memory.
func (w *work) afterEnd(f func()) {
	w.inBackground.Store(true)
	go func() {
		for _, p := range w.parts {
			<-p.Done()
		}
		w.uncount()
		f()
	}()
}

// test advances every part as far as it goes without waiting, and reports whether all have ended.
func (w *work) test() bool {
	ended := true
	for _, p := range w.parts {
		ended = p.Test() && ended
	}
	return ended
}

// poll repeats test for at most limit.
func (w *work) poll(limit time.Duration) bool {
	if w.test() {
		return true
	}
	if limit == 0 || w.inBackground.Load() {
		return false
	}
	for deadline := time.Since(loaded) + limit; time.Since(loaded) < deadline; {
		if w.test() {
			return true
		}
	}
	return false
}

// wait returns the work's result, or InProgress once the timeout has passed. A negative timeout never passes.
func (w *work) wait(timeout time.Duration) error {
	if timeout >= 0 && !w.endsWithin(timeout) {
		return errcode.InProgress
	}
	if timeout < 0 && len(w.parts) > 1 {
		// The parts may be ranks that need each other, and waiting for one advances only that one.
		w.poll(pollTime)
	}
	return w.result()
}

func (w *work) endsWithin(timeout time.Duration) bool {
	if w.poll(min(timeout, pollTime)) {
		return true
	}
	if timeout == 0 {
		return false
	}
	expired := time.After(timeout)
	for _, p := range w.parts {
		select {
		case <-p.Done():
		case <-expired:
			return false
		}
	}
	return true
}

// result waits for all parts, so that no buffer is in use after an error.
func (w *work) result() (err error) {
	for _, p := range w.parts {
		err = cmp.Or(err, p.Wait())
	}
	w.uncount()
	if err == nil && len(w.envelopes) > 0 {
		w.delivered.Do(func() {
			for _, envelope := range w.envelopes {
				envelope.deliver()
			}
		})
	}
	return err
}

//export goWorkWait
func goWorkWait(t *C.thread_t, handle C.uintptr_t, seconds C.double) C.int {
	return works.with(t, handle, func(w *work) error {
		if math.IsNaN(float64(seconds)) {
			return invalid("seconds is NaN")
		}
		err := w.wait(duration(seconds))
		if err == nil && len(w.parts) == 1 {
			works.moveToCell(handle)
		}
		return err
	})
}

//export goWorkLive
func goWorkLive(t *C.thread_t, handle C.uintptr_t, ranks *C.int, capacity C.int, count *C.int) C.int {
	return works.with(t, handle, func(w *work) error {
		if err := w.wait(0); err != nil {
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
		switch {
		case err != nil:
			return err
		case w.uncounted.Load() || w.test():
			w.uncount()
		default:
			w.afterEnd(func() {})
		}
		return nil
	})
}
