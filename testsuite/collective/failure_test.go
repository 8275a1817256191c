package collective

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestRootMayCloseStraightAfterBroadcast(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, m := range methods(tuning.Broadcast) {
			for _, count := range []int{1, 200_000} {
				on.job(5, smallPool, "GOCCL_ALGO="+string(m)).Run(t, func(ctx context.Context, c *ccl.Comm) error {
					buf := message(c.Rank(), count)
					return errors.Join(ccl.Broadcast(ctx, c, buf, 3), c.Close(), oracle.Same(string(m), buf, message(3, count)))
				})
			}
		}
	})
}

func TestCloseFailsTheCallsThatNeedTheRank(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3)
		errs := ranks.Each(comms, func(c *ccl.Comm) error {
			if err := sum[float32](t.Context(), c, 300_000); err != nil {
				t.Error(err) // rank 1 closes straight after its part
			}
			if c.Rank() == 1 {
				return errors.Join(c.Close(), c.Close())
			}
			return c.Barrier(t.Context())
		})
		if errs[1] != nil {
			t.Error(errs[1])
		}
		ranks.Want(t, errs[0], errcode.RankFailed, []int{1}, "barrier #2: rank 1 closed")
		ranks.Want(t, errs[2], errcode.RankFailed, []int{1}, "barrier #2: rank 1 closed")
		ranks.Want(t, comms[1].Barrier(t.Context()), errcode.InvalidUsage, nil, "closed")
		comms[1].Abort()
	})
}

// stall returns once a goroutine is inside a barrier on c.
func stall(t *testing.T, c *ccl.Comm) <-chan error {
	t.Helper()
	return stallIn(t, func() error { return c.Barrier(t.Context()) })
}

// waitIn returns once a goroutine has been waiting for a while in the call, which may be a send or a receive. The channel gives its result.
func waitIn(t *testing.T, c *ccl.Comm, call func() error) <-chan error {
	t.Helper()
	running := func() (calls int) {
		for _, comm := range c.Report().Comms {
			for _, call := range comm.Calls {
				if call.State == status.Running {
					calls++
				}
			}
		}
		return calls
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	eventually(t, "the call is waiting", func() bool { return running() > 0 })
	return result
}

// stallIn returns once a goroutine is inside the collective. It knows that because the
// same call from a second goroutine is refused. The channel gives the first one's result.
func stallIn(t *testing.T, call func() error) <-chan error {
	t.Helper()
	results := make(chan error, 2)
	for range 2 {
		go func() { results <- call() }()
	}
	ranks.Want(t, <-results, errcode.InvalidUsage, nil, "another goroutine")
	return results
}

func TestSecondCallerIsRefusedWithoutFailingTheCommunicator(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 2)
		first := stall(t, comms[0])
		ranks.Want(t, comms[0].Close(), errcode.InvalidUsage, nil, "another goroutine")
		if err := errors.Join(comms[1].Barrier(t.Context()), <-first); err != nil {
			t.Error(err)
		}
	})
}

func TestAbortInterruptsAllRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3)
		own, peer := stall(t, comms[0]), stall(t, comms[1])
		comms[0].Abort()
		if err := comms[0].Close(); err != nil {
			t.Error(err)
		}
		for _, err := range []error{<-own, <-peer, comms[2].Barrier(t.Context())} {
			ranks.Want(t, err, errcode.Aborted, []int{0}, "rank 0 aborted")
		}
	})
}

func TestCancelFailsAllRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3)
		peer := stall(t, comms[1])
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		err := comms[0].Barrier(ctx)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%v does not wrap the context's error", err)
		}
		ranks.Want(t, err, errcode.Aborted, []int{0})
		ranks.Want(t, <-peer, errcode.Aborted, []int{0})
	})
}

func TestDeadlineNamesWhoNeverArrived(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 4)
		peer := stall(t, comms[2])
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		err := comms[0].Barrier(ctx)
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v does not wrap the context's error", err)
		}
		ranks.Want(t, err, errcode.Timeout, []int{1, 3}, "ranks 1,3 had not arrived")
		ranks.Want(t, <-peer, errcode.Timeout, []int{1, 3})
	})
}

func TestJobTimeoutNamesWhoNeverArrived(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3, "GOCCL_TIMEOUT=job=300ms")
		for _, err := range ranks.Each(comms[:2], func(c *ccl.Comm) error { return sum[int8](t.Context(), c, 1) }) {
			ranks.Want(t, err, errcode.Timeout, []int{2}, "all-reduce #1: rank 2 did not arrive within 300ms", "GOCCL_TIMEOUT")
		}
	})
}
