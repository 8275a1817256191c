//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

// batch holds calls on one communicator that are made together.
type batch struct {
	comm  *communicator
	calls []call
}

func (b batch) record(ctx context.Context) func(*ccl.Comm) error {
	return func(g *ccl.Comm) error {
		for i := range b.calls {
			if err := b.calls[i].issue(ctx, g); err != nil {
				return err
			}
		}
		return nil
	}
}

func (b batch) hasPointToPoint() bool {
	return slices.ContainsFunc(b.calls, func(k call) bool { return k.collective.IsPointToPoint() })
}

func (b batch) hasCollective() bool {
	return slices.ContainsFunc(b.calls, func(k call) bool { return !k.collective.IsPointToPoint() })
}

// waitsOnThread reports whether a blocking group of these calls would do all its waiting on the caller's thread.
func (b batch) waitsOnThread() bool {
	pointToPoint := b.hasPointToPoint()
	mixed := pointToPoint && b.hasCollective()
	return !mixed && b.comm.waitsOnThread(pointToPoint)
}

func (b batch) deliver() {
	for i := range b.calls {
		b.calls[i].envelope.deliver()
	}
}

// run makes the calls of some batches, and waits for them.
func run(t *C.thread_t, batches []batch) error {
	b := batches[0]
	if len(batches) == 1 && (t.check == nil || b.waitsOnThread()) {
		ctx := contextOf(t)
		defer release(ctx)
		err := b.comm.Group(ctx, b.record(ctx))
		if err == nil {
			b.deliver()
		}
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	w := start(ctx, batches)
	for _, part := range w.parts {
		await(t, part.Done(), cancel)
	}
	return w.result()
}

var works = handles[work]{kind: "work"}

// work is the batches that one call or group has started.
type work struct {
	batches   []batch
	parts     []*ccl.Work // one for each batch
	delivered sync.Once
	// uncounted is set once the work has ended and has left its communicators' startedCollectives.
	uncounted atomic.Bool
}

// start never asks for a part's Done channel. That would hand the calls to a background
// goroutine, whereas a plain wait runs them on the waiter's thread.
func start(ctx context.Context, batches []batch) *work {
	w := &work{batches: batches}
	for _, b := range batches {
		if b.hasPointToPoint() {
			b.comm.startedPointToPoint.Store(true)
		}
		if b.hasCollective() {
			b.comm.startedCollectives.Add(1)
		}
		w.parts = append(w.parts, b.comm.Start(ctx, b.record(ctx)))
	}
	return w
}

// uncount records that the work's collectives have ended.
func (w *work) uncount() {
	if w.uncounted.Swap(true) {
		return
	}
	for _, b := range w.batches {
		if b.hasCollective() {
			b.comm.startedCollectives.Add(-1)
		}
	}
}

// awaitEnd returns once all parts have ended. Unlike result, it writes nothing to the caller's memory.
func (w *work) awaitEnd() {
	for _, part := range w.parts {
		<-part.Done()
	}
	w.uncount()
}

func ended(w *ccl.Work) bool {
	select {
	case <-w.Done():
		return true
	default:
		return false
	}
}

// wait returns the work's result, or InProgress once the timeout has passed. A negative timeout never passes.
func (w *work) wait(timeout time.Duration) error {
	var expired <-chan time.Time
	for _, part := range w.parts {
		if timeout < 0 || ended(part) {
			continue
		}
		if timeout == 0 {
			return errcode.InProgress
		}
		if expired == nil {
			expired = time.After(timeout)
		}
		select {
		case <-part.Done():
		case <-expired:
			return errcode.InProgress
		}
	}
	return w.result()
}

// result waits for all parts, so that no buffer is in use after an error.
func (w *work) result() (err error) {
	for _, part := range w.parts {
		err = cmp.Or(err, part.Wait())
	}
	w.uncount()
	if err == nil {
		w.delivered.Do(func() {
			for _, b := range w.batches {
				b.deliver()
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
		return w.wait(duration(seconds))
	})
}

//export goWorkLive
func goWorkLive(t *C.thread_t, handle C.uintptr_t, ranks *C.int, capacity C.int, count *C.int) C.int {
	return works.with(t, handle, func(w *work) error {
		if err := w.wait(0); err != nil {
			return err
		}
		if len(w.parts) > 1 {
			return errorf(errcode.InvalidUsage, "the work has calls on %d communicators, not on one", len(w.parts))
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
	return works.with(t, handle, func(w *work) error {
		works.remove(handle)
		if !w.uncounted.Load() {
			go w.awaitEnd()
		}
		return nil
	})
}
