package device

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// direct is the carrier that hands calls to the vendor's library.
type direct struct {
	backend native.Backend
	sentry  *sentry
	// comm is stored by join. Whoever swaps it for nil frees it, and gives its users time to leave.
	comm  atomic.Pointer[native.Comm]
	users atomic.Int32

	abandoning sync.Once
	abandoned  chan struct{}
}

// join may outlast the communicator.
func (d *direct) join(device *native.Device, id native.ID, rank, size int) error {
	c, err := d.backend.Join(device, id, rank, size)
	if err != nil {
		return err
	}
	if d.comm.Store(c); d.sentry.vigil.Trouble() != nil {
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

func (d *direct) admit(calls []native.Call) *fault.Error { return d.backend.Admit(calls) }

func (d *direct) poll() error { return d.use((*native.Comm).AsyncError) }

func (d *direct) issue(calls []native.Call, name string) error {
	s := d.sentry
	// Some vendors refuse an empty call.
	calls = slices.DeleteFunc(calls, func(call native.Call) bool { return call.Count == 0 })
	for i := range calls {
		if !calls[i].IsTransfer() {
			s.vigil.Count()
		}
	}
	if err := s.vigil.Check(); err != nil {
		return err
	}
	if len(calls) == 0 {
		return nil
	}
	// The vendor's call may block, as when it connects or its queue is full, and outlast this one.
	kept := slices.Clone(calls)
	return s.attend(context.Background(), name, func() error {
		return d.use(func(c *native.Comm) error { return c.Issue(kept) })
	})
}

// free ends the vendor's communicator. Only an abort may meet a call that is stuck in it.
func (d *direct) free(failed bool) error {
	c := d.comm.Swap(nil)
	if c == nil {
		return nil
	}
	for start := time.Now(); d.users.Load() > 0; time.Sleep(100 * time.Microsecond) {
		failed = failed || d.sentry.vigil.Trouble() != nil
		if failed && time.Since(start) > grace() {
			break
		}
	}
	switch {
	case failed && c.CanAbort():
		return c.Abort()
	case failed && d.users.Load() > 0:
		return nil
	}
	return c.Destroy()
}

// abandon frees a failed communicator in the background.
func (d *direct) abandon() {
	d.abandoning.Do(func() {
		go func() {
			defer close(d.abandoned)
			_ = d.free(true) // the failure says more
		}()
	})
}

// failed is for the sentry. Without an abort, the device may be using the communicator, which is left until Close.
func (d *direct) failed() {
	if d.backend.CanAbort() {
		d.abandon()
	}
}

func (d *direct) close() error {
	if d.sentry.vigil.Check() == nil {
		return d.sentry.aside(context.Background(), "close", func() error { return d.free(false) })
	}
	limit := grace()
	if d.abandon(); d.backend.CanAbort() {
		limit = abortLimit
	}
	select {
	case <-d.abandoned:
	case <-time.After(limit):
	}
	return nil
}
