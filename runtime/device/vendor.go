package device

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// direct is the carrier that hands calls to the vendor's library.
type direct struct {
	backend native.Backend
	sentry  *sentry
	// comm is stored by join. Whoever swaps it for nil frees it, and gives its users time to leave.
	comm  atomic.Pointer[native.Comm]
	users atomic.Int32

	// second is another host communicator of the same ranks, or nil if nothing needs one. The first counts
	// the vendor's collectives, so it can make none of its own. A failure of the first fails the second.
	second      *comm.Comm
	secondVigil membership.Vigil
	// means makes the integer means on second, because the vendors' sums wrap. It is nil if the device cannot stage.
	means     *staged
	leaveHost func()

	abandoning sync.Once
	abandoned  chan struct{}
}

// join may outlast the communicator.
func (d *direct) join(device *native.Device, id native.ID, rank, size int) error {
	c, err := d.backend.Join(device, id, rank, size)
	if err != nil {
		return err
	}
	if d.comm.Store(c); d.sentry.vigil.AsyncError() != nil {
		return d.free(true)
	}
	return nil
}

// use runs f, unless the vendor's communicator has gone. Only a failure or Close takes it.
func (d *direct) use(f func(*native.Comm) error) error {
	d.users.Add(1)
	defer d.users.Add(-1)
	if c := d.comm.Load(); c != nil {
		return f(c)
	}
	return nil
}

func (d *direct) admit(calls []native.Call) *fault.Error {
	if err := d.backend.Admit(calls); err != nil {
		return err
	}
	if call := &calls[len(calls)-1]; call.IsIntegerMean() && d.means == nil {
		return fault.New(errcode.Unsupported, "the vendor's avg of %v wraps if the sum overflows, and goccl cannot stage on this device: use sum on a type that is wide enough, and divide", call.Type)
	}
	return nil
}

func (d *direct) poll() error { return d.use((*native.Comm).AsyncError) }

func (d *direct) issue(calls []native.Call, name string) error {
	s := d.sentry
	// Some vendors refuse an empty call.
	calls = slices.DeleteFunc(calls, func(call native.Call) bool { return call.Count == 0 })
	for i := range calls {
		switch call := &calls[i]; {
		case !call.IsTransfer():
			s.vigil.Count()
		case call.Root != s.rank:
			s.pending.add(call.Root, call.Stream)
		}
	}
	if err := s.vigil.Check(); err != nil {
		return err
	}
	if !slices.ContainsFunc(calls, native.Call.IsIntegerMean) {
		return d.enqueue(calls, name)
	}
	var means, others []native.Call
	for _, call := range calls {
		if call.IsIntegerMean() {
			means = append(means, call)
		} else {
			others = append(others, call)
		}
	}
	// In this order neither kind of call waits for the other, whichever a peer makes first.
	stages, err := d.means.download(means, name)
	if err != nil {
		return err
	}
	if err := d.enqueue(others, name); err != nil {
		return err
	}
	return d.means.complete(stages, name)
}

func (d *direct) enqueue(calls []native.Call, name string) error {
	if len(calls) == 0 {
		return nil
	}
	s := d.sentry
	if !d.backend.CanAbort() {
		// Nothing ends a call that blocks, so it runs on another goroutine and may outlast this one.
		kept := slices.Clone(calls)
		return s.attend(context.Background(), name, func() error { return d.callVendor(kept) })
	}
	// Changing goroutines would cost far more than the call. If that blocks, the sentry's abort ends it.
	s.call.begin(name)
	err := d.callVendor(calls)
	s.call.end()
	return s.verdict(err, name)
}

// callVendor may block, as when the vendor connects or its queue is full.
func (d *direct) callVendor(calls []native.Call) error {
	return d.use(func(c *native.Comm) error { return c.Issue(calls) })
}
