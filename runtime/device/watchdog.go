package device

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// watchdog turns a lost rank, a timeout or a vendor's error into the communicator's failure.
// After a failure, it keeps the communicator's caller from waiting long in the vendor's library.
type watchdog struct {
	// members is the host communicator's view of the ranks, and holds the failure.
	members membership.Watchdog
	owner   call.Owner
	// pending holds the sends and receives in the vendor's library, whose peers a timeout may name.
	pending *pendingPeers
	// published says that other ranks are being told that this one waits for those peers.
	// Only the watchdog's goroutine uses it.
	published bool

	// callTimer times the communicator's caller, and pollTimer the holder of polling.
	callTimer, pollTimer timer
	polling              sync.Mutex // held while the vendor is asked for an asynchronous error

	stopOnce          sync.Once
	stopping, stopped chan struct{}
}

// newWatchdog returns a watchdog for the ranks of host, whose goroutine is not yet started.
func newWatchdog(host *comm.Comm, pending *pendingPeers) *watchdog {
	w := &watchdog{members: host.Watchdog(), pending: pending}
	w.owner = call.Owner{Rank: host.Rank(), Size: host.Size(), Status: w}
	return w
}

// Fail fails the communicator on all ranks, and returns its first failure.
func (w *watchdog) Fail(err *fault.Error) *fault.Error { return w.members.Fail(err) }

// Failure returns the error that has failed the communicator on any rank, or nil. It may follow Close.
func (w *watchdog) Failure() *fault.Error { return w.members.AsyncError() }

func (w *watchdog) hasFailed() bool { return w.Failure() != nil }

// start starts the watchdog's goroutine, which calls onFailure at most once.
func (w *watchdog) start(path dataPath, onFailure func()) {
	w.stopping = make(chan struct{})
	w.stopped = make(chan struct{})
	go func() {
		defer close(w.stopped)
		if w.watch(path) {
			onFailure()
		}
	}()
}

// stop ends the goroutine, and must come before the host communicator closes. Calling it again does nothing.
func (w *watchdog) stop() {
	if w.stopping != nil {
		w.stopOnce.Do(func() { close(w.stopping) })
		<-w.stopped
	}
}

// watch applies the timeouts and polls the vendor, until the communicator fails or stop is called.
func (w *watchdog) watch(path dataPath) (failed bool) {
	ticker := time.NewTicker(tuning.VendorPoll.Duration())
	defer ticker.Stop()
	for {
		changed := w.members.Changed()
		if w.members.Check() != nil {
			return true
		}
		select {
		case <-w.stopping:
			return false
		case <-changed:
		case <-w.members.Failed():
		case <-ticker.C:
			w.callTimer.advance(w.members, w.publishAwaited())
			w.pollTimer.advance(w.members, nil)
			if w.polling.TryLock() {
				go w.pollAndUnlock(path)
			}
		}
	}
}

// publishAwaited returns the peers that the caller may be waiting for. It also publishes
// them, so that another rank's timeout can name those peers instead of this rank.
func (w *watchdog) publishAwaited() (peers []int) {
	if w.callTimer.isWaiting() {
		peers = w.pending.peers()
	}
	// A staged send or receive publishes its own wait, which must not be cleared.
	if len(peers) > 0 || w.published {
		w.members.SetAwaited(slices.Clone(peers))
	}
	w.published = len(peers) > 0
	return peers
}

// pollNow fails the communicator if an issued call has met an error. It is safe from any goroutine.
func (w *watchdog) pollNow(path dataPath) {
	if w.members.Check() != nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.polling.Lock()
		w.pollAndUnlock(path)
	}()
	select {
	case <-done:
	case <-w.members.Failed():
	case <-w.stopping:
	}
}

// pollAndUnlock needs w.polling to be held. It runs on a goroutine of its own, because even
// a query can block in the vendor's library.
func (w *watchdog) pollAndUnlock(path dataPath) {
	defer w.polling.Unlock()
	w.pollTimer.begin("a query for errors")
	err := path.poll()
	w.pollTimer.end()
	_ = w.outcome(err, "an enqueued call") // Failure returns the error from now on.
}

// outcome takes the result of a vendor's call, and returns the communicator's failure or nil.
// The result alone is not enough, because an aborted call may report success.
func (w *watchdog) outcome(result error, name string) error {
	if result == nil {
		if err := w.Failure(); err != nil {
			return err
		}
		return nil
	}
	// A call that has lost a peer does not know which one. So unless the error is clearly
	// this rank's own, the failure detector gets some time to name the rank at fault.
	err := fault.From(result)
	if err.Code != errcode.InvalidArgument && err.Code != errcode.Unsupported {
		start := time.Now()
		for w.members.Check() == nil && time.Since(start) < tuning.VendorErrorDelay.Duration() {
			time.Sleep(time.Millisecond)
		}
	}
	return w.owner.Refuse(err, "%s", name)
}

// runDetached runs f on a goroutine of its own, under the op and job timeouts, and returns its
// result. It is for calls into a vendor's code that may block, and that an abort may not end.
//
// If f is still running a while after the communicator has failed, runDetached returns the
// failure without it. So f must not touch anything that the caller or Close may then free.
func (w *watchdog) runDetached(ctx context.Context, name string, f func() error) error {
	w.callTimer.begin(name)
	defer w.callTimer.end()
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		_ = w.members.CheckTimeouts(ctx, new(membership.Timer), name, w.pending.peers()) // Failure returns the error from now on.
	case <-w.members.Failed():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(tuning.VendorGrace.Duration()):
		return w.Failure()
	}
}

// guard runs f as runDetached does, unless the communicator has failed already. An error of f
// fails the communicator, and guard returns the communicator's failure or nil.
func (w *watchdog) guard(ctx context.Context, name string, f func() error) error {
	if err := w.check(ctx, name); err != nil {
		return err
	}
	return w.outcome(w.runDetached(ctx, name, f), name)
}

// check returns the communicator's failure. If ctx has ended, it fails the communicator first.
func (w *watchdog) check(ctx context.Context, name string) *fault.Error {
	if err := w.members.Check(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return w.members.CheckTimeouts(ctx, new(membership.Timer), name, w.pending.peers())
	}
	return nil
}

// awaitPerThreadStream waits for the default stream of the caller's thread, under the op and job timeouts.
// It polls, because no other thread can name that stream, and nothing would interrupt a wait in the driver.
func (w *watchdog) awaitPerThreadStream(ctx context.Context, name string, device *native.Device) error {
	w.callTimer.begin(name)
	defer w.callTimer.end()
	poll := backoff.Policy{First: 10 * time.Microsecond, Max: tuning.StreamPoll.Duration()}
	for attempt := 0; ; attempt++ {
		if err := w.check(ctx, name); err != nil {
			return err
		}
		idle, err := device.PerThreadStreamIdle()
		if idle || err != nil {
			return w.outcome(err, name)
		}
		time.Sleep(poll.Delay(attempt))
	}
}
