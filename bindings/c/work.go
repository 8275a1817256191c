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
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

// batch is calls on one communicator that are made together.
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

func (b batch) has(transfers bool) bool {
	return slices.ContainsFunc(b.calls, func(k call) bool { return k.isTransfer() == transfers })
}

func (b batch) deliver() {
	for i := range b.calls {
		b.calls[i].receipt.deliver()
	}
}

// run makes the calls of some batches, and waits for them.
func run(t *C.thread_t, batches []batch) error {
	b := batches[0]
	if transfers := b.has(true); len(batches) == 1 && (t.check == nil || transfers != b.has(false) && b.comm.waitsOnThread(transfers)) {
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

// work is started batches.
type work struct {
	batches   []batch
	parts     []*ccl.Work
	delivered sync.Once
}

func start(ctx context.Context, batches []batch) *work {
	w := &work{batches: batches}
	for _, b := range batches {
		part := b.comm.Start(ctx, b.record(ctx))
		w.parts = append(w.parts, part)
		if b.has(true) {
			b.comm.startedTransfers.Store(true)
		}
		if b.has(false) && !ended(part) {
			b.comm.lastCollectives.Store(part)
		}
	}
	return w
}

func ended(w *ccl.Work) bool {
	select {
	case <-w.Done():
		return true
	default:
		return false
	}
}

// wait returns the result, or InProgress after limit, unless that is negative.
func (w *work) wait(limit time.Duration) error {
	var expired <-chan time.Time
	for _, part := range w.parts {
		if limit < 0 || ended(part) {
			continue
		}
		if limit == 0 {
			return errcode.InProgress
		}
		if expired == nil {
			expired = time.After(limit)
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
		var live []int
		if len(w.parts) > 1 {
			return errorf(errcode.InvalidUsage, "the work has calls on %d communicators, not on one", len(w.parts))
		} else if len(w.parts) == 1 {
			live = w.parts[0].Live()
		}
		return putRanks(live, ranks, capacity, count)
	})
}

//export goWorkDestroy
func goWorkDestroy(t *C.thread_t, handle C.uintptr_t) C.int {
	return works.with(t, handle, func(*work) error {
		works.remove(handle)
		return nil
	})
}
