package device

import (
	"cmp"
	"context"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// This file ends a direct carrier, after a failure or in Close.

// free ends the vendor's communicator. Only an abort may meet a call that is stuck in it.
func (d *direct) free(failed bool) error {
	c := d.comm.Swap(nil)
	if c == nil {
		return nil
	}
	for start := time.Now(); d.users.Load() > 0; time.Sleep(100 * time.Microsecond) {
		failed = failed || d.sentry.vigil.AsyncError() != nil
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
	d.failSecond()
}

// failSecond passes the communicator's failure on to the ranks that wait in a call on the second host communicator.
func (d *direct) failSecond() {
	if d.second != nil {
		_ = d.secondVigil.Fail(d.sentry.vigil.AsyncError()) // the caller has the failure
	}
}

func (d *direct) close() (err error) {
	switch {
	case d.sentry.vigil.Check() != nil:
		d.failSecond()
		d.awaitAbandon()
	case d.backend.ClosesTogether():
		err = d.destroyTogether()
	default:
		err = d.destroy(d.sentry)
	}
	if d.means != nil {
		err = cmp.Or(err, d.means.close())
	}
	_ = d.second.Close() // no call is in progress, and nil needs no closing
	return err
}

// awaitAbandon frees a failed communicator, and waits for that only for a while.
func (d *direct) awaitAbandon() {
	d.abandon()
	limit := grace()
	if d.backend.CanAbort() {
		limit = abortLimit
	}
	select {
	case <-d.abandoned:
	case <-time.After(limit):
	}
}

func (d *direct) destroy(s *sentry) error {
	return s.aside(context.Background(), "close", func() error { return d.free(false) })
}

// destroyTogether waits until all ranks are in Close. It leaves the first host communicator before
// it waits, so a rank that makes another collective instead fails at once. All ranks then abort.
func (d *direct) destroyTogether() error {
	d.leaveHost()
	closing := &sentry{vigil: d.secondVigil, rank: d.sentry.rank, pending: d.sentry.pending}
	closing.post(d, d.abandon)
	defer closing.dismiss()
	err := d.second.Do(context.Background(), &call.Args{Collective: tuning.Barrier})
	if err == nil && closing.vigil.Check() == nil {
		return d.destroy(closing)
	}
	if err != nil {
		_ = closing.vigil.Fail(fault.From(err)) // AsyncError has it
	}
	d.awaitAbandon()
	return closing.vigil.AsyncError()
}
