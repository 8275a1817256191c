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
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// abortLimit is how long Close waits for a vendor's abort, or for a call that it is to end.
const abortLimit = 10 * time.Second

func grace() time.Duration { return time.Duration(tuning.VendorGrace.Value()) }

// sentry turns a dead rank, a timeout or a vendor's error into the communicator's failure,
// and keeps its caller from waiting long in the vendor's library after one.
type sentry struct {
	vigil membership.Vigil
	rank  int
	// pending are the unstaged sends and receives, whose peers a timeout may name.
	pending *pendingTransfers
	// published says that other ranks are being told that this one waits for those peers.
	published bool
	// call times the communicator's caller, and query the holder of querying.
	call, query    callTimer
	querying       sync.Mutex // held while the vendor is asked for an asynchronous error
	stop, finished chan struct{}
	stopping       sync.Once
}

// post starts the watch, which calls failed at most once.
func (s *sentry) post(c carrier, failed func()) {
	s.stop, s.finished = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(s.finished)
		if s.watch(c) {
			failed()
		}
	}()
}

// dismiss must come before the host communicator closes. It may be repeated.
func (s *sentry) dismiss() {
	if s.stop != nil {
		s.stopping.Do(func() { close(s.stop) })
		<-s.finished
	}
}

// watch reports whether it has ended for a failure.
func (s *sentry) watch(c carrier) bool {
	ticker := time.NewTicker(time.Duration(tuning.VendorPoll.Value()))
	defer ticker.Stop()
	for {
		stirred := s.vigil.Stirred()
		if s.vigil.Check() != nil {
			return true
		}
		select {
		case <-s.stop:
			return false
		case <-stirred:
		case <-s.vigil.Troubled():
		case <-ticker.C:
			s.call.advance(s.vigil, s.publishAwaited())
			s.query.advance(s.vigil, nil)
			if s.querying.TryLock() {
				go s.pollAndUnlock(c)
			}
		}
	}
}

// publishAwaited returns the peers that the caller may be waiting for, and lets other ranks' timeouts follow the wait to them.
func (s *sentry) publishAwaited() (peers []int) {
	if s.call.isWaiting() {
		peers = s.pending.peers()
	}
	// A staged send or receive publishes its own wait, which must not be cleared.
	if len(peers) > 0 || s.published {
		s.vigil.SetAwaited(slices.Clone(peers))
	}
	s.published = len(peers) > 0
	return peers
}

// inspect fails the communicator if the carrier has met an error. It is safe from any goroutine.
func (s *sentry) inspect(c carrier) {
	if s.vigil.Check() != nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.querying.Lock()
		s.pollAndUnlock(c)
	}()
	select {
	case <-done:
	case <-s.vigil.Troubled():
	case <-s.stop:
	}
}

// pollAndUnlock needs s.querying. It runs on a goroutine of its own, because even a query can block in the vendor's library.
func (s *sentry) pollAndUnlock(c carrier) {
	defer s.querying.Unlock()
	s.query.begin("a query for errors")
	err := c.poll()
	s.query.end()
	_ = s.verdict(err, "an enqueued call") // AsyncError has it
}

// refuse fails the communicator over an error of this rank's, since the peers have made their calls.
func (s *sentry) refuse(err *fault.Error, name string) *fault.Error {
	return s.vigil.Fail(err.In("%s on rank %d", name, s.rank).Blaming(s.rank))
}

// verdict takes the result of a vendor's call, and returns the communicator's failure.
// An aborted call may report success, and one that lost a peer does not know which.
func (s *sentry) verdict(result error, name string) error {
	if result == nil {
		if err := s.vigil.AsyncError(); err != nil {
			return err
		}
		return nil
	}
	own, doubt := fault.From(result), time.Duration(tuning.VendorErrorDelay.Value())
	if own.Code == errcode.InvalidArgument || own.Code == errcode.Unsupported {
		doubt = 0
	}
	for start := time.Now(); s.vigil.Check() == nil && time.Since(start) < doubt; {
		time.Sleep(time.Millisecond)
	}
	return s.refuse(own, name)
}

// aside runs f on a goroutine of its own, under the op and job limits, and returns its result.
// It is for calls into a vendor's code that may block and that an abort may not end. It leaves f
// behind if that outlasts a failure, so f must not touch what the caller or Close may then free.
func (s *sentry) aside(ctx context.Context, name string, f func() error) error {
	s.call.begin(name)
	defer s.call.end()
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		_ = s.vigil.GiveUp(ctx, name, s.pending.peers())
	case <-s.vigil.Troubled():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(grace()):
		return s.vigil.AsyncError()
	}
}

// attend is aside on a healthy communicator, and then verdict.
func (s *sentry) attend(ctx context.Context, name string, f func() error) error {
	if err := s.check(ctx, name); err != nil {
		return err
	}
	return s.verdict(s.aside(ctx, name, f), name)
}

// check returns the communicator's failure, which the end of ctx causes too.
func (s *sentry) check(ctx context.Context, name string) *fault.Error {
	if err := s.vigil.Check(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return s.vigil.GiveUp(ctx, name, s.pending.peers())
	}
	return nil
}

// awaitPerThreadStream waits for the default stream of the caller's thread, under the op and job limits.
// No other thread can name that stream, and nothing would interrupt a wait in the driver, so it polls.
func (s *sentry) awaitPerThreadStream(ctx context.Context, name string, device *native.Device) error {
	s.call.begin(name)
	defer s.call.end()
	poll := backoff.Policy{First: 10 * time.Microsecond, Max: tuning.StreamPoll.Duration()}
	for attempt := 0; ; attempt++ {
		if err := s.check(ctx, name); err != nil {
			return err
		}
		if idle, err := device.PerThreadStreamIdle(); idle || err != nil {
			return s.verdict(err, name)
		}
		time.Sleep(poll.Delay(attempt))
	}
}
