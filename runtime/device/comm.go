package device

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Comm is one rank's communicator on device memory. All ranks make the same collectives
// in the same order. Calls return once they are on their stream; wait with Synchronize.
//
// A bad argument, a vendor's error, a timeout or the loss of a rank fails it on all ranks, also
// with recovery on. A rank that exits without Close counts as lost. What the backend lacks is
// errcode.Unsupported, and leaves it usable.
//
// One goroutine at a time may call into it; a second is refused. Rank, Size, Err and Abort are always safe.
type Comm struct {
	*communicator
	group *group // exists in the g of a record function
}

// The states of a communicator. Whoever moves it from idle is its one caller.
const (
	idle uint32 = iota
	busy
	closed
)

type communicator struct {
	state atomic.Uint32
	// host has the same ranks, and is nobody else's. Its failure is the communicator's.
	host    *comm.Comm
	device  *native.Device
	sentry  *sentry
	carrier carrier
	single  [1]native.Call // the caller's
}

// carrier moves a communicator's data.
type carrier interface {
	// admit returns an error if it cannot make the last of the calls, which go together.
	admit(calls []native.Call) *fault.Error
	// issue makes checked calls, which it may overwrite. Its errors have failed the communicator.
	issue(calls []native.Call, name string) error
	// poll returns an error that an issued call has met since. It is safe from any goroutine.
	poll() error
	// close frees it, whether or not the communicator has failed.
	close() error
}

var (
	errNilComm    = invalid("the communicator is nil or did not come from NewComm")
	errNilContext = invalid("the context is nil")
	errBusy       = fault.New(errcode.InvalidUsage, "another goroutine or thread is in a call on this communicator, or it is recording a group")
	errClosed     = fault.New(errcode.InvalidUsage, "the communicator is closed")
	errInGroup    = fault.New(errcode.InvalidUsage, "it cannot be part of a group")
)

func (c *Comm) exists() bool { return c != nil && c.communicator != nil }

// acquire admits one caller, which must call release.
func (c *Comm) acquire() error {
	switch {
	case !c.exists():
		return errNilComm
	case c.group != nil:
		return errInGroup
	case c.state.CompareAndSwap(idle, busy):
		return nil
	case c.state.Load() == closed:
		return errClosed
	}
	return errBusy
}

func (c *Comm) release() { c.state.Store(idle) }

// Rank returns this rank's number, which is that in the communicator that it was made from.
func (c *Comm) Rank() int {
	if !c.exists() {
		return -1
	}
	return c.host.Rank()
}

// Size returns the number of ranks.
func (c *Comm) Size() int {
	if !c.exists() {
		return 0
	}
	return c.host.Size()
}

// Synchronize waits for all that a stream holds, and returns nil only if the communicator
// has not failed by then. The end of ctx, or the job limit, fails it. On xpu it is unsupported.
//
// After an error, results are undefined. If the backend cannot abort, the stream may never end.
func (c *Comm) Synchronize(ctx context.Context, s Stream) error {
	const name = "synchronize"
	if err := c.acquire(); err != nil {
		return public(err, name)
	}
	defer c.release()
	if err := c.device.Offers(abi.Synchronize); err != nil {
		return public(err, name)
	}
	if ctx == nil {
		return public(c.sentry.refuse(errNilContext, name), "")
	}
	if err := c.synchronize(ctx, name, uintptr(s)); err != nil {
		return public(err, "")
	}
	c.sentry.pending.forget(uintptr(s))
	return nil
}

func (c *communicator) synchronize(ctx context.Context, name string, stream uintptr) error {
	if c.device.IsPerThread(stream) {
		if err := c.sentry.awaitPerThreadStream(ctx, name, c.device); err != nil {
			return err
		}
		return c.sentry.attend(ctx, name, c.carrier.poll)
	}
	return c.sentry.attend(ctx, name, func() error {
		if err := c.device.Do(abi.Synchronize, stream); err != nil {
			return err
		}
		return c.carrier.poll()
	})
}

// Err returns the error that has failed the communicator, or nil. A program that waits
// for a stream by its own means must ask afterwards: an aborted call ends like a good one.
func (c *Comm) Err() error {
	if !c.exists() {
		return public(errNilComm, "")
	}
	if c.state.Load() != closed {
		c.sentry.inspect(c.carrier)
	}
	if err := c.sentry.vigil.AsyncError(); err != nil {
		return public(err, "")
	}
	return nil
}

// Abort fails the communicator on all ranks, and aborts the vendor's if that can be done. Close must still be called.
func (c *Comm) Abort() {
	if c.exists() {
		c.host.Abort()
	}
}

// Close frees the communicator. It may wait for other ranks to close, and on mlu it does.
// Synchronize first: nothing can abort a call once Close has begun. Other ranks' collectives fail only if this one has
// not made them. Closing twice does nothing.
// It is refused while another goroutine is in a call, unless the communicator has failed.
func (c *Comm) Close() error {
	if !c.exists() {
		return nil
	}
	if c.group != nil {
		return public(errInGroup, "close")
	}
	for start := time.Now(); !c.state.CompareAndSwap(idle, closed); time.Sleep(time.Millisecond) {
		switch {
		case c.state.Load() == closed:
			return nil
		case c.sentry.vigil.AsyncError() == nil, time.Since(start) > abortLimit:
			return public(errBusy, "close")
		}
	}
	return public(c.close(), "close")
}

func (c *communicator) close() (err error) {
	if c.carrier != nil {
		err = c.carrier.close()
	}
	c.leaveHost()
	return err
}

// leaveHost closes the host communicator, which tells the other ranks that this one has closed. It may be repeated.
func (c *communicator) leaveHost() {
	c.sentry.dismiss()
	_ = c.host.Close() // no call is in progress
}
