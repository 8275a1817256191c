//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device"
)

// deviceComm makes a communicator's calls on a CUDA device.
type deviceComm struct {
	*device.Comm
	ranks []int // All of them take part in every call.

	stream atomic.Uintptr             // for the next calls
	latest atomic.Pointer[deviceWork] // It is nil before the first call.
}

//export goCommForDevice
func goCommForDevice(t *C.thread_t, handle C.uintptr_t, index C.int, place *C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if err := put(place, "the new communicator", 0); err != nil {
			return c.refuse(err)
		}
		gpu, err := device.Open(c.Comm, fmt.Sprintf("%v:%d", backend.CUDA, index))
		if err != nil {
			return c.refuse(err)
		}
		return interruptibly(t, func(ctx context.Context) error {
			made, err := device.NewCommWith(ctx, c.Comm, gpu, backend.CUDAIPC)
			if err != nil {
				return err
			}
			d := &deviceComm{Comm: made, ranks: c.Live()}
			*place = communicators.add(&communicator{Comm: c.Comm, device: d})
			return nil
		})
	})
}

//export goSetStream
func goSetStream(t *C.thread_t, handle C.uintptr_t, stream C.size_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if c.device == nil {
			return invalid("the communicator is not for a device")
		}
		c.device.stream.Store(uintptr(stream))
		return nil
	})
}

// start enqueues calls, and has a goroutine wait for their end. If ctx ends first, the communicator fails.
func (d *deviceComm) start(ctx context.Context, calls []call) *deviceWork {
	w := &deviceWork{done: make(chan struct{}), ranks: d.ranks}
	end, err := d.enqueue(calls)
	if err != nil {
		w.finish(err)
		return w
	}
	previous := d.latest.Swap(w)
	go func() { w.finish(safely(func() error { return d.await(ctx, end, previous) })) }()
	return w
}

// enqueue returns the event that follows the calls on their stream.
func (d *deviceComm) enqueue(calls []call) (*device.Event, error) {
	stream := device.Stream(d.stream.Load())
	err := d.Group(func(g *device.Comm) error {
		for i := range calls {
			if err := calls[i].issueOnDevice(g, stream); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d.Record(stream)
}

// await waits for an event that follows previous, which may be nil.
func (d *deviceComm) await(ctx context.Context, end *device.Event, previous *deviceWork) error {
	// Calls end in the order of issue, so only the oldest needs a thread in the driver.
	if previous != nil {
		select {
		case <-previous.done:
		case <-ctx.Done():
		}
	}
	return end.Wait(ctx)
}

// Close waits for the started calls first, as that of a ccl.Comm does.
func (d *deviceComm) Close() error {
	if w := d.latest.Load(); w != nil {
		<-w.done
	}
	return d.Comm.Close()
}

// issueOnDevice records the call on g, the argument of a record function.
func (k *call) issueOnDevice(g *device.Comm, s device.Stream) error {
	dst, src := device.Address(uintptr(k.dst.data)), device.Address(uintptr(k.src.data))
	if k.structType != nil {
		return errorf(errcode.Unsupported, "a device has no structs: pass them as uint8")
	}
	switch {
	case k.kinds() != collectives:
		return errorf(errcode.Unsupported, "a communicator for a device has no sends, receives or probes: copy the data to the host, and use the communicator there")
	case k.vVariant || k.scaling != nil || k.function != nil:
		return errorf(errcode.Unsupported, "a device has no v-variants, PreMulSum or reductions by a function")
	case k.collective == tuning.AllReduce:
		return g.AllReduce(dst, src, k.src.count, k.dtype, k.op, s)
	case k.collective == tuning.Reduce:
		return g.Reduce(dst, src, k.src.count, k.dtype, k.op, k.root, s)
	case k.collective == tuning.Broadcast && (src == 0 || dst == 0 || src == dst):
		return g.Broadcast(cmp.Or(dst, src), max(k.dst.count, k.src.count), k.dtype, k.root, s)
	case k.collective == tuning.AllGather:
		return g.AllGather(dst, src, k.src.count, k.dtype, s)
	case k.collective == tuning.ReduceScatter:
		return g.ReduceScatter(dst, src, k.dst.count, k.dtype, k.op, s)
	}
	return errorf(errcode.Unsupported, "a device does not have this %v", k.collective)
}

// deviceWork is calls that have been started on a device. Its methods mean what those of a ccl.Work and a foreign.Work do.
type deviceWork struct {
	done  chan struct{}
	err   error // It is written before done is closed.
	ranks []int
}

func (w *deviceWork) finish(err error) {
	w.err = err
	close(w.done)
}

func (w *deviceWork) Test() bool { return w.HasEnded() }

func (w *deviceWork) HasEnded() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *deviceWork) Wait() error {
	<-w.done
	return w.err
}

func (w *deviceWork) Done() <-chan struct{} { return w.done }

func (w *deviceWork) Live() []int { return w.ranks }

func (w *deviceWork) AfterEnd(f func()) {
	go func() {
		<-w.done
		f()
	}()
}

func (w *deviceWork) WaitWhile(next func() time.Duration) bool {
	for !w.Test() {
		limit := next()
		if limit <= 0 {
			return false
		}
		select {
		case <-w.done:
		case <-time.After(limit):
		}
	}
	return true
}

func (w *deviceWork) CancelReceives(context.Context) {}
