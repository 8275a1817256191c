package collective

import (
	"context"
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func sum[T ccl.Element](ctx context.Context, c *ccl.Comm, count int) error {
	return ccl.AllReduce(ctx, c, make([]T, count), make([]T, count), ccl.Sum)
}

// oneDiffers has rank 2 of 4 make the odd call, and checks every rank's error and next call.
func oneDiffers(t *testing.T, settings []string, usual int, odd func(*ccl.Comm) error, code errcode.Code, phrases ...string) {
	t.Helper()
	comms := ranks.New(t, 4, settings...)
	ranks.Must(t, comms, func(c *ccl.Comm) error { return c.Barrier(t.Context()) })
	errs := ranks.Each(comms, func(c *ccl.Comm) error {
		if c.Rank() == 2 {
			return odd(c)
		}
		return sum[float32](t.Context(), c, usual)
	})
	for rank, err := range errs {
		ranks.Want(t, err, code, []int{2}, phrases...)
		ranks.Want(t, comms[rank].Barrier(t.Context()), code, []int{2}, phrases...)
	}
}

func TestMismatchShowsBothCalls(t *testing.T) {
	ctx := t.Context()
	for shown, odd := range map[string]func(*ccl.Comm) error{
		"all-reduce(1000 × int32, sum)":     func(c *ccl.Comm) error { return sum[int32](ctx, c, 1000) },
		"all-reduce(999 × float32, sum)":    func(c *ccl.Comm) error { return sum[float32](ctx, c, 999) },
		"all-reduce(0 × float32, sum)":      func(c *ccl.Comm) error { return sum[float32](ctx, c, 0) },
		"all-reduce(900000 × float32, sum)": func(c *ccl.Comm) error { return sum[float32](ctx, c, 900_000) },
		"all-reduce(1000 × float32, max)": func(c *ccl.Comm) error {
			return ccl.AllReduce(ctx, c, make([]float32, 1000), make([]float32, 1000), ccl.Max)
		},
		"barrier": func(c *ccl.Comm) error { return c.Barrier(ctx) },
	} {
		for _, m := range methods() {
			t.Run(shown+"/"+m.name, func(t *testing.T) {
				oneDiffers(t, m.settings, 1000, odd, errcode.Mismatch,
					"call #2", "rank 2 called "+shown, "ranks 0-1,3 called all-reduce(1000 × float32, sum)")
			})
		}
	}
}

func TestEmptyCallsAreCompared(t *testing.T) {
	oneDiffers(t, nil, 0, func(c *ccl.Comm) error { return sum[int8](t.Context(), c, 0) }, errcode.Mismatch, "0 × int8")
}

// In a ring, ranks 0 and 2 of 4 send each other nothing.
func TestMismatchBetweenRanksThatNeverMeet(t *testing.T) {
	comms := ranks.New(t, 4, "GOCCL_ALGO=Ring")
	for _, err := range ranks.Each([]*ccl.Comm{comms[0], comms[2]}, func(c *ccl.Comm) error {
		return sum[float32](t.Context(), c, 10+c.Rank())
	}) {
		ranks.Want(t, err, errcode.Mismatch, []int{0, 2}, "10 × float32", "12 × float32")
	}
}

func TestBadArgumentFailsAllRanks(t *testing.T) {
	ctx, buf := t.Context(), make([]float32, 20)
	var noContext context.Context
	for phrase, odd := range map[string]func(*ccl.Comm) error{
		"dst has 9 elements and src has 10": func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, buf[:9], buf[10:], ccl.Sum) },
		"dst overlaps src":                  func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, buf[9:19], buf[:10], ccl.Sum) },
		"overlaps":                          func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, buf[:10], buf[9:19], ccl.Sum) },
		"bitor is not an op for float32":    func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, buf, buf, ccl.BitOr) },
		"200":                               func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, buf, buf, 200) },
		"the context is nil":                func(c *ccl.Comm) error { return ccl.AllReduce(noContext, c, buf, buf, ccl.Sum) },
		"barrier #2":                        func(c *ccl.Comm) error { return c.Barrier(noContext) },
	} {
		t.Run(phrase, func(t *testing.T) { oneDiffers(t, nil, 10, odd, errcode.InvalidArgument, "on rank 2", phrase) })
	}
}

func TestCloseFailsTheCallsThatNeedTheRank(t *testing.T) {
	comms := ranks.New(t, 3)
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
}

// stall returns once a goroutine is inside a barrier on c, and a second has been refused.
func stall(t *testing.T, c *ccl.Comm) <-chan error {
	t.Helper()
	results := make(chan error, 2)
	for range 2 {
		go func() { results <- c.Barrier(t.Context()) }()
	}
	ranks.Want(t, <-results, errcode.InvalidUsage, nil, "another goroutine")
	return results
}

func TestSecondCallerIsRefusedWithoutHarm(t *testing.T) {
	comms := ranks.New(t, 2)
	first := stall(t, comms[0])
	ranks.Want(t, comms[0].Close(), errcode.InvalidUsage, nil, "another goroutine")
	if err := errors.Join(comms[1].Barrier(t.Context()), <-first); err != nil {
		t.Error(err)
	}
}

func TestAbortInterruptsAllRanks(t *testing.T) {
	comms := ranks.New(t, 3)
	own, peer := stall(t, comms[0]), stall(t, comms[1])
	comms[0].Abort()
	if err := comms[0].Close(); err != nil {
		t.Error(err)
	}
	for _, err := range []error{<-own, <-peer, comms[2].Barrier(t.Context())} {
		ranks.Want(t, err, errcode.Aborted, []int{0}, "rank 0 aborted")
	}
}

func TestCancelFailsAllRanks(t *testing.T) {
	comms := ranks.New(t, 3)
	peer := stall(t, comms[1])
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(10*time.Millisecond, cancel)
	err := comms[0].Barrier(ctx)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("%v does not wrap the context's error", err)
	}
	ranks.Want(t, err, errcode.Aborted, []int{0})
	ranks.Want(t, <-peer, errcode.Aborted, []int{0})
}

func TestDeadlineNamesWhoNeverArrived(t *testing.T) {
	comms := ranks.New(t, 4)
	peer := stall(t, comms[2])
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := comms[0].Barrier(ctx)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v does not wrap the context's error", err)
	}
	ranks.Want(t, err, errcode.Timeout, []int{1, 3}, "ranks 1,3 had not arrived")
	ranks.Want(t, <-peer, errcode.Timeout, []int{1, 3})
}

func TestJobTimeoutNamesWhoNeverArrived(t *testing.T) {
	comms := ranks.New(t, 3, "GOCCL_TIMEOUT=job=300ms")
	for _, err := range ranks.Each(comms[:2], func(c *ccl.Comm) error { return sum[int8](t.Context(), c, 1) }) {
		ranks.Want(t, err, errcode.Timeout, []int{2}, "all-reduce #1: rank 2 did not arrive within 300ms", "GOCCL_TIMEOUT")
	}
}

func TestCommunicatorsThatWereNeverMade(t *testing.T) {
	for _, c := range []*ccl.Comm{nil, {}} {
		ranks.Want(t, c.Barrier(t.Context()), errcode.InvalidArgument, nil, "nil")
		ranks.Want(t, sum[int8](t.Context(), c, 1), errcode.InvalidArgument, nil, "nil")
		_, err := ccl.Alloc[int8](c, 1)
		ranks.Want(t, err, errcode.InvalidArgument, nil, "nil")
		c.Abort()
		if err := c.Close(); err != nil || c.Rank() != -1 || c.Size() != 0 || len(c.Live()) != 0 {
			t.Errorf("Close gives %v, for rank %d of %d", err, c.Rank(), c.Size())
		}
	}
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	census := func() [3]int {
		descriptors, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		return [3]int{len(descriptors), runtime.NumGoroutine(), sharedMappings(t)}
	}
	ranks.New(t, 2) // opens what Go's poller keeps
	before := census()
	for range 5 {
		t.Run("", func(t *testing.T) {
			comms := ranks.New(t, 4)
			buffers := [][]float32{}
			for _, c := range comms {
				buffers = append(buffers, alloc[float32](t, c, directCount))
			}
			ranks.Must(t, comms, func(c *ccl.Comm) error {
				return errors.Join(ccl.AllReduce(t.Context(), c, buffers[c.Rank()], buffers[c.Rank()], ccl.Sum), c.Close())
			})
			if _, err := ccl.InitAll(t.Context(), 4, ccl.WithParam("GOCCL_BUFFSIZE", "4K")); err == nil {
				t.Error("four ranks fit in 4 KiB")
			}
		})
	}
	eventually(t, "descriptors, goroutines and mappings are as before", func() bool {
		now := census()
		return now[0] <= before[0] && now[1] <= before[1] && now[2] <= before[2]
	})
}
