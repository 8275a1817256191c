//go:build linux

package device

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// shortJob is a job limit that a test can wait for, and that an init on a busy machine still meets.
const shortJob = 3 * time.Second

// connectWithLimit makes the device communicator, with a short job limit on one rank.
func (s *seat) connectWithLimit(rank int) {
	s.join()
	s.barrier()
	limits := s.c.Timeouts()
	if s.rank() == rank {
		limits.Job = shortJob
	}
	must(s.c.SetTimeouts(limits))
	s.connect()
}

func (s *seat) stall() { doubles.Stall(s.kind, s.d.Index(), uintptr(s.stream)) }

// sumUntilError makes all-reduces until one fails.
func (s *seat) sumUntilError(b buffer) error {
	for {
		if err := s.complete(s.sum(b)); err != nil {
			return err
		}
	}
}

// closeAndResume lets the driver go on once the communicator is closed. The doubles unmap
// freed memory, so a late copy to or from it ends the process. One device buffer may remain.
func (s *seat) closeAndResume() {
	must(s.comm.Close())
	doubles.Resume()
	must(s.d.Synchronize(s.stream))
	s.until("the pinned memory is freed", func() bool { return doubles.Allocations() == 1 })
}

// The case is the rank that has the limit: the one whose stream never ends, or one that waits for it.
var stallsInSum = role("stalls in a sum", func(s *seat) {
	s.connectWithLimit(int(os.Getenv(caseKey)[0] - '0'))
	b := s.holding(7)
	if s.rank() == culprit {
		s.stall()
	}
	want(s.sum(b), errcode.Timeout, []int{culprit}, "GOCCL_TIMEOUT")
	s.closeAndResume()
	s.holds(b, 7)
})

// The message has arrived, and must not be copied to the buffer after the receive has failed.
var stallsInRecv = role("stalls in a receive", func(s *seat) {
	s.connectWithLimit(culprit)
	b := s.holding(int32(s.rank()))
	var err error
	if s.rank() == culprit {
		s.stall()
		err = s.comm.Recv(b.at, 1, dtype.I32, 0, s.stream)
	} else {
		must(s.comm.Send(b.at, 1, dtype.I32, culprit, s.stream))
		err = s.sum(b)
	}
	want(err, errcode.Timeout, []int{culprit})
	s.closeAndResume()
	s.holds(b, int32(s.rank()))
})

// Freeing pinned memory waits for every stream of the device.
var stallsInClose = role("stalls in Close", func(s *seat) {
	s.connectWithLimit(0)
	must(s.sum(s.holding(1)))
	s.stall()
	want(s.comm.Close(), errcode.Timeout, []int{0})
	s.closeAndResume()
})

func TestStagedCallOnAStalledStreamTimesOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ role, layout, limited string }{
		{stallsInSum, "aab", "1"}, {stallsInSum, "aab", "0"}, {stallsInRecv, "ab", ""}, {stallsInClose, "a", ""},
	} {
		t.Run(c.role+c.limited, func(t *testing.T) {
			t.Parallel()
			run(t, staged.job(t, c.layout, caseKey+"="+c.limited), c.role)
		})
	}
}

// A staged call takes no context, so a program ties one to Abort.
var abortsStalled = seated("aborts a stalled call", func(s *seat) {
	b := s.holding(7)
	s.barrier()
	if s.rank() == culprit {
		ctx, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
		defer cancel()
		context.AfterFunc(ctx, s.comm.Abort)
		s.stall()
	}
	want(s.sum(b), errcode.Aborted, []int{culprit})
	s.closeAndResume()
	s.holds(b, 7)
})

func TestAbortEndsAStagedCallOnAStalledStream(t *testing.T) {
	t.Parallel()
	run(t, staged.job(t, "aa"), abortsStalled)
}

// The case is what to inject. Only the wait in "connect" ends with an abort.
var blocksInVendor = role("blocks in the vendor", func(s *seat) {
	s.connectWithLimit(culprit)
	b := s.holding(0)
	if s.rank() == culprit {
		doubles.Inject(os.Getenv(caseKey))
		if err := s.comm.Err(); err != nil {
			want(err, errcode.Timeout, []int{culprit})
		}
	}
	want(s.sumUntilError(b), errcode.Timeout, []int{culprit})
	s.closeAndResume()
})

func TestEveryWaitInTheVendorTimesOut(t *testing.T) {
	t.Parallel()
	for injected, v := range map[string]target{
		"cuMemAllocHost_v2:hold": staged, "cuMemcpyDtoHAsync_v2:hold": staged, "cuMemcpyHtoDAsync_v2:hold": staged,
		"connect:2": nccl, "ncclCommGetAsyncError:hang": nccl,
	} {
		t.Run(injected, func(t *testing.T) {
			t.Parallel()
			run(t, v.job(t, "aa", caseKey+"="+injected), blocksInVendor)
		})
	}
}

// The communicator fails on all ranks. Without an abort, the caller is freed too. An abort that does not end the call leaves it there.
var hangsInEnqueue = role("hangs in an enqueue", func(s *seat) {
	s.connectWithLimit(culprit)
	b := s.holding(0)
	if s.rank() != culprit {
		want(s.complete(s.sum(b)), errcode.Timeout, []int{culprit})
		return
	}
	doubles.Inject(s.prefix + "AllReduce:hang")
	if s.abort == "" {
		want(s.sum(b), errcode.Timeout, []int{culprit})
		return
	}
	go func() { failf("the call has returned %v", s.sum(b)) }()
	want(s.idle(b), errcode.Timeout, []int{culprit})
})

func TestEnqueueThatNeverReturnsTimesOut(t *testing.T) {
	each(t, []target{nccl, hccl}, func(t *testing.T, v target) { run(t, v.job(t, "aa"), hangsInEnqueue) })
}

var waitsThroughStop = role("waits through a stop", func(s *seat) {
	s.connectWithLimit(0)
	b := s.holding(1)
	if s.rank() == culprit {
		pause("running")
	}
	must(s.sum(b))
	if s.rank() == 0 {
		time.AfterFunc(shortJob/10, func() { fmt.Println("running") })
	}
	must(s.wait())
	s.holds(b, 2)
})

func TestTimeStoppedDoesNotCount(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	procs.TakeTurn(t)
	all := nccl.job(t, "aa").Running(waitsThroughStop)
	for _, r := range all {
		r.Signal(syscall.SIGSTOP)
	}
	time.Sleep(shortJob + time.Second)
	for _, r := range all {
		r.Signal(syscall.SIGCONT)
	}
	time.Sleep(shortJob / 10)
	all[culprit].Tell()
	finish(t, all...)
}
