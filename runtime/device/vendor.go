package device

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// vendorPath is the data path that hands calls to the vendor's library.
type vendorPath struct {
	backend  native.Backend
	watchdog *watchdog
	// comm is the vendor's communicator, which join stores. Whoever swaps it for nil frees it,
	// after giving the goroutines that users counts some time to leave it.
	comm  atomic.Pointer[native.Comm]
	users atomic.Int32

	// second has another host communicator of the same ranks, and is nil if nothing needs one.
	// The first host communicator counts the vendor's collectives, so it can make none of its
	// own. When the first fails, so does the second. second is started only if the ranks close together.
	second *watchdog
	// integerMeans averages integers on the second host communicator, because a vendor's sum would wrap.
	// It is nil if the device cannot stage.
	integerMeans *stagedPath

	abortOnce sync.Once
	aborted   chan struct{} // closed when the goroutine that startAbort began has ended
}

// join makes the vendor's communicator. It may return after the device communicator has failed or closed.
func (p *vendorPath) join(device *native.Device, id native.ID, rank, size int) error {
	c, err := p.backend.Join(device, id, rank, size)
	if err != nil {
		return err
	}
	p.comm.Store(c)
	if p.watchdog.hasFailed() {
		return p.free(true)
	}
	return nil
}

// use runs f on the vendor's communicator, unless a failure or Close has taken that away.
func (p *vendorPath) use(f func(*native.Comm) error) error {
	p.users.Add(1)
	defer p.users.Add(-1)
	if c := p.comm.Load(); c != nil {
		return f(c)
	}
	return nil
}

func (p *vendorPath) supports(calls []native.Call) *fault.Error {
	if err := p.backend.Supports(calls); err != nil {
		return err
	}
	last := &calls[len(calls)-1]
	if last.IsIntegerMean() && p.integerMeans == nil {
		return fault.New(errcode.Unsupported, "the vendor's avg of %v wraps if the sum overflows, and goccl cannot stage on this device: use sum on a type that is wide enough, and divide", last.Type)
	}
	return nil
}

func (p *vendorPath) poll() error { return p.use((*native.Comm).AsyncError) }

func (p *vendorPath) issue(calls []native.Call, name string) error {
	w := p.watchdog
	// Some vendors refuse an empty call.
	calls = slices.DeleteFunc(calls, func(c native.Call) bool { return c.Count == 0 })
	for _, c := range calls {
		switch {
		case !c.IsPointToPoint():
			w.CountCollective()
		case c.Root != w.owner.Rank:
			w.pending.add(c.Root, c.Stream)
		}
	}
	if err := w.Check(); err != nil {
		return err
	}
	if slices.ContainsFunc(calls, native.Call.IsIntegerMean) {
		return p.issueWithIntegerMeans(calls, name)
	}
	return p.enqueue(calls, name)
}

// issueWithIntegerMeans stages the integer means, and hands the other calls to the vendor.
func (p *vendorPath) issueWithIntegerMeans(calls []native.Call, name string) error {
	var means, others []native.Call
	for _, c := range calls {
		if c.IsIntegerMean() {
			means = append(means, c)
		} else {
			others = append(others, c)
		}
	}
	// In this order neither kind of call waits for the other, whichever a peer makes first.
	downloaded, err := p.integerMeans.download(means, name)
	if err != nil {
		return err
	}
	if err := p.enqueue(others, name); err != nil {
		return err
	}
	return p.integerMeans.complete(downloaded, name)
}

func (p *vendorPath) enqueue(calls []native.Call, name string) error {
	if len(calls) == 0 {
		return nil
	}
	w := p.watchdog
	if !p.backend.CanAbort() {
		// Nothing ends a call that blocks, so it runs on another goroutine and may outlast this one.
		kept := slices.Clone(calls)
		return w.guard(context.Background(), name, func() error { return p.callVendor(kept) })
	}
	// Changing goroutines would cost far more than the call. If it blocks, the watchdog's abort ends it.
	w.callTimer.begin(name)
	err := p.callVendor(calls)
	w.callTimer.end()
	return w.outcome(err, name)
}

// callVendor may block, for example while the vendor connects or its queue is full.
func (p *vendorPath) callVendor(calls []native.Call) error {
	return p.use(func(c *native.Comm) error { return c.Issue(calls) })
}
