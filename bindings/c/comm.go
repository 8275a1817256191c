//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/runtime/foreign"
)

var communicators = handles[communicator]{kind: communicatorHandle}

type communicator struct {
	*ccl.Comm
	ops sync.Map // Each is a *scaling or a *function, by its number.
	// device is nil unless the calls take device memory. Comm then belongs to the communicator that
	// this one was made from, and gives only the rank and the size.
	device *deviceComm

	recovers bool         // Recovery may be on.
	sending  atomic.Int32 // The blocking calls with a send that are in progress. It is exact only if servesPython is set.
}

// refuse fails the communicator on all ranks, because this rank cannot make a call that
// the others may be waiting in. It returns err. The communicator may be nil.
func (c *communicator) refuse(err error) error {
	if c == nil {
		return err
	}
	entered := false
	_ = c.emptyGroup(func() error {
		entered = true
		return err
	})
	if !entered {
		c.controls().Abort() // Another thread is in a call, so the reason cannot be passed on.
	}
	return err
}

// emptyGroup makes a group without calls, which gives the error of record or else the communicator's failure.
func (c *communicator) emptyGroup(record func() error) error {
	if c.device != nil {
		return c.device.Group(func(*device.Comm) error { return record() })
	}
	return c.Group(context.Background(), func(*ccl.Comm) error { return record() })
}

// controls is what a communicator on the host and one on a device have in common, besides calls.
type controls interface {
	Abort()
	Close() error
	Timeouts() ccl.Timeouts
	SetTimeoutsBy(t ccl.Timeouts, nodeSetter, jobSetter string) error
}

func (c *communicator) controls() controls {
	if c.device != nil {
		return c.device
	}
	return c.Comm
}

//export goRefuse
func goRefuse(t *C.thread_t, handle C.uintptr_t, code C.int, reason *C.char) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		_ = c.refuse(errorf(errcode.Code(code), "%s", C.GoString(reason)))
		return nil
	})
}

//export goCommRevoke
func goCommRevoke(t *C.thread_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		c.controls().Abort()
		return nil
	})
}

//export goCommDestroy
func goCommDestroy(t *C.thread_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error { return c.destroy(t, handle) })
}

func (c *communicator) destroy(t *C.thread_t, handle C.uintptr_t) error {
	groupOf(t) // The calls that the thread has recorded must find the communicator while it has its handle.
	err := c.controls().Close()
	if err == nil {
		communicators.remove(handle)
		works.forgetDestroyed()
	}
	return err
}

//export goDestroyInterruptibly
func goDestroyInterruptibly(t *C.thread_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		return interruptibly(t, func(ctx context.Context) error {
			stop := context.AfterFunc(ctx, c.controls().Abort)
			defer stop()
			return c.destroy(t, handle)
		})
	})
}

//export goCommCheck
func goCommCheck(t *C.thread_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error { return c.emptyGroup(func() error { return nil }) })
}

//export goCloseIdle
func goCloseIdle(t *C.thread_t) C.int {
	return serve(t, func() error {
		busy := map[*communicator]bool{}
		works.forEach(func(w *work) {
			for _, p := range w.parts {
				if p.kinds != receives && !p.Test() {
					busy[p.comm] = true
				}
			}
		})
		for c := range communicators.all() {
			if !busy[c] && c.sending.Load() == 0 {
				_ = c.controls().Close() // It refuses if another thread is in a collective.
			}
		}
		return nil
	})
}

//export goCommCount
func goCommCount(t *C.thread_t, handle C.uintptr_t, count *C.int) C.int {
	return communicators.with(t, handle, func(c *communicator) error { return put(count, "count", C.int(c.Size())) })
}

//export goCommUserRank
func goCommUserRank(t *C.thread_t, handle C.uintptr_t, rank *C.int) C.int {
	return communicators.with(t, handle, func(c *communicator) error { return put(rank, "rank", C.int(c.Rank())) })
}

//export goCommRecovers
func goCommRecovers(t *C.thread_t, handle C.uintptr_t, recovers *C.int) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if c.recovers {
			return put(recovers, "recovers", 1)
		}
		return put(recovers, "recovers", 0)
	})
}

//export goCommLive
func goCommLive(t *C.thread_t, handle C.uintptr_t, ranks *C.int, capacity C.int, count *C.int) C.int {
	return communicators.with(t, handle, func(c *communicator) error { return putRanks(c.Live(), ranks, capacity, count) })
}

//export goCommGetTimeouts
func goCommGetTimeouts(t *C.thread_t, handle C.uintptr_t, place *C.gocclTimeouts_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		l := c.controls().Timeouts()
		seconds := func(d time.Duration) C.double { return C.double(d.Seconds()) }
		return put(place, "timeouts", C.gocclTimeouts_t{seconds(l.Op), seconds(l.Node), seconds(l.Job), seconds(l.Heartbeat)})
	})
}

//export goCommSetTimeouts
func goCommSetTimeouts(t *C.thread_t, handle C.uintptr_t, l *C.gocclTimeouts_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		var node, job string
		old := c.controls().Timeouts()
		if l != nil && float64(l.node) != old.Node.Seconds() {
			node = "gocclCommSetTimeouts"
		}
		if l != nil && float64(l.job) != old.Job.Seconds() {
			job = "gocclCommSetTimeouts"
		}
		return c.setTimeouts(l, node, job)
	})
}

//export goSetTimeoutsBy
func goSetTimeoutsBy(t *C.thread_t, handle C.uintptr_t, l *C.gocclTimeouts_t, nodeSetter, jobSetter *C.char) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		return c.setTimeouts(l, C.GoString(nodeSetter), C.GoString(jobSetter))
	})
}

func (c *communicator) setTimeouts(l *C.gocclTimeouts_t, nodeSetter, jobSetter string) error {
	if l == nil || math.IsNaN(float64(l.op+l.node+l.job+l.heartbeat)) {
		return invalid("timeouts is NULL, or holds a NaN")
	}
	t := ccl.Timeouts{Op: duration(l.op), Node: duration(l.node), Job: duration(l.job), Heartbeat: duration(l.heartbeat)}
	return c.controls().SetTimeoutsBy(t, nodeSetter, jobSetter)
}

// duration stops at a century, so that sums of times cannot overflow.
func duration(seconds C.double) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Round(min(max(float64(seconds), -century), century) * float64(time.Second)))
}

//export goMemAlloc
func goMemAlloc(t *C.thread_t, place *C.uintptr_t, bytes C.size_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if err := put(place, "the memory", 0); err != nil {
			return err
		}
		memory, err := ccl.Alloc[byte](c.Comm, int(min(bytes, math.MaxInt)))
		*place = C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
		return err
	})
}

//export goMemFree
func goMemFree(t *C.thread_t, place *unsafe.Pointer) C.int {
	return serve(t, func() error {
		if *(*uintptr)(unsafe.Pointer(place)) == 0 {
			return nil
		}
		memory, err := bufferAt(place, "ptr", 1, 1)
		if err != nil {
			return err
		}
		return ccl.Free(sliceOf[byte](memory))
	})
}

//export goVerify
func goVerify(t *C.thread_t, place *unsafe.Pointer, count C.size_t, number C.int, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if t.depth > 0 {
			return errorf(errcode.InvalidUsage, "gocclVerify cannot be part of a group")
		}
		element, err := describedType(number)
		if err != nil {
			return c.refuse(err)
		}
		data, err := bufferAt(place, "buff", countOf(count), element.Size)
		if err != nil {
			return c.refuse(err)
		}
		described := []foreign.Buffer{data.described(element)}
		return interruptibly(t, func(ctx context.Context) error { return ccl.Verify(ctx, c.Comm, described) })
	})
}
