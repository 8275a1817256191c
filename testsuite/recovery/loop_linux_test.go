// Package recovery tests what follows the loss of a rank, on real processes and networks.
package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const (
	recovering = "GOCCL_RECOVERY_ENABLE=true"
	// shortNodeTimeout is short enough for a test to wait for, and long enough for a busy machine.
	shortNodeTimeout = "GOCCL_TIMEOUT=node=1500ms"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{
		"loop":      loop{count: 1024}.run,
		"large":     loop{count: 1 << 18}.run,
		"in place":  loop{count: 1 << 18, inPlace: true}.run,
		"alloc":     loop{count: 1 << 18, alloc: true}.run,
		"shrinking": loop{count: 1024, shrinks: true}.run,
		"chaos":     chaos,
		"busy":      busy,
		"cost":      cost,

		"sum, then shrink":   procs.Joined(sumThenShrink),
		"last message":       procs.Joined(lastMessage),
		"distant message":    procs.Joined(distantMessage),
		"outlast the others": procs.Joined(sendAfterOthersClose),
		"die while sending":  procs.Joined(dieWhileSending),
		"any source":         procs.Joined(serveAnySource),
		"count shrinks":      procs.Joined(countShrinks),
	})
}

// now reads a clock that all processes share.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return time.Duration(t.Nano())
}

// progress is a line that a loop prints after its first call, and after the first call that
// follows each recovery. After a call that has failed, it prints one without Live.
type progress struct {
	At   time.Duration
	Live []int // as the job numbers them
}

// loop checks all-reduces of 32-bit elements until any rank is released.
type loop struct {
	count                   int
	inPlace, alloc, shrinks bool
}

func (l loop) run(ctx context.Context) error {
	var released, recovered atomic.Bool
	c, err := ccl.Init(ctx, ccl.OnRecovery(func(ccl.RecoveryEvent) { recovered.Store(true) }))
	if err != nil {
		return err
	}
	held := make(chan struct{})
	go func() {
		defer close(held)
		procs.Hold()
		released.Store(true)
	}()
	self, size := c.Rank(), c.Size()
	src, dst := make([]int32, l.count), make([]int32, l.count)
	if l.alloc {
		both, err := ccl.Alloc[int32](c, 2*l.count)
		if err != nil {
			return err
		}
		src, dst = both[:l.count], both[l.count:]
	}
	if l.inPlace {
		dst = src
	}
	// The elements are a flag to stop, a mark for each rank of the job, and then data.
	var reported []int
	for step := 0; ; step++ {
		clear(src[:1+size])
		src[1+self] = 1
		if released.Load() {
			src[0] = 1
		}
		for i := 1 + size; i < len(src); i++ {
			src[i] = int32((self + 1) * (i + step))
		}
		err := ccl.AllReduce(ctx, c, dst, src, ccl.Sum)
		at := now()
		if e, ok := errors.AsType[*ccl.Error](err); ok && l.shrinks {
			old := c
			if c, err = old.Shrink(ctx); err != nil {
				return errors.Join(err, e)
			}
			defer old.Close() //nolint:errcheck // the process is about to end
			step = -1
			continue
		} else if err != nil {
			_ = json.NewEncoder(os.Stdout).Encode(progress{At: at})
			<-held // an exit would slow the others down
			return err
		}
		live, err := checkSum(dst, size, step)
		if err != nil || len(live) != len(c.Live()) || !l.shrinks && !slices.Equal(live, c.Live()) {
			return fmt.Errorf("step %d is the sum of %v, and Live is %v (%w)", step, live, c.Live(), err)
		}
		if dst[0] > 0 {
			return c.Close()
		}
		if recovered.Swap(false) || !slices.Equal(live, reported) {
			reported = live
			_ = json.NewEncoder(os.Stdout).Encode(progress{at, live})
		}
	}
}

func checkSum(sum []int32, size, step int) (live []int, _ error) {
	weight := 0
	for rank, mark := range sum[1 : 1+size] {
		if mark != 0 {
			live, weight = append(live, rank), weight+int(mark)*(rank+1)
		}
	}
	for i := 1 + size; i < len(sum); i++ {
		if sum[i] != int32(weight*(i+step)) {
			return live, fmt.Errorf("element %d is %d, not %d", i, sum[i], int32(weight*(i+step)))
		}
	}
	return live, nil
}

// A loopJob is the ranks of a running loop.
type loopJob struct {
	t    testing.TB
	all  []*procs.Rank
	live []int
}

func start(t testing.TB, j *procs.Job, role string) *loopJob {
	t.Helper()
	h := &loopJob{t: t, all: j.StartAll(role)}
	for rank := range j.Size {
		h.live = append(h.live, rank)
	}
	h.awaitProgress()
	return h
}

func (h *loopJob) next(rank int) (n progress) {
	h.t.Helper()
	if line := h.all[rank].Line(); json.Unmarshal([]byte(line), &n) != nil || n.At == 0 {
		h.t.Fatalf("rank %d said %s", rank, line)
	}
	return n
}

// drop removes ranks from those that are expected to be live.
func (h *loopJob) drop(ranks ...int) {
	h.live = slices.DeleteFunc(h.live, func(rank int) bool { return slices.Contains(ranks, rank) })
}

// signal sends ranks a signal and drops them. It returns the time just before the first signal.
func (h *loopJob) signal(s syscall.Signal, ranks ...int) time.Duration {
	h.drop(ranks...)
	at := now()
	for _, rank := range ranks {
		h.all[rank].Signal(s)
	}
	return at
}

// awaitProgress waits for a successful call by exactly the live ranks, and returns the time at which the last of them completed it.
func (h *loopJob) awaitProgress() (last time.Duration) {
	h.t.Helper()
	for _, rank := range h.live {
		n := h.next(rank)
		for len(n.Live) > len(h.live) {
			n = h.next(rank)
		}
		if !slices.Equal(n.Live, h.live) {
			h.t.Fatalf("rank %d has %v, want %v: %s", rank, n.Live, h.live, h.all[rank].Outcome().Message)
		}
		last = max(last, n.At)
	}
	return last
}

// awaitFailure waits for a failed call on each of these ranks, and returns the time of the last failure.
func (h *loopJob) awaitFailure(ranks ...int) (last time.Duration) {
	h.t.Helper()
	for _, rank := range ranks {
		n := h.next(rank)
		for n.Live != nil {
			n = h.next(rank)
		}
		last = max(last, n.At)
	}
	return last
}

func (h *loopJob) ranks(numbers ...int) (ranks []*procs.Rank) {
	for _, rank := range numbers {
		ranks = append(ranks, h.all[rank])
	}
	return ranks
}

// finish checks that the live ranks end well, with no further loss.
func (h *loopJob) finish() {
	h.t.Helper()
	h.all[h.live[0]].Release()
	for _, rank := range h.live {
		for {
			var line struct {
				progress
				procs.Outcome
			}
			text := h.all[rank].Line()
			if json.Unmarshal([]byte(text), &line) != nil || line.Message != "" || line.Live != nil && !slices.Equal(line.Live, h.live) {
				h.t.Errorf("rank %d said %s, among %v", rank, text, h.live)
			}
			if line.At == 0 {
				break
			} else if line.Live == nil {
				h.all[rank].Release() // its call has failed, and it says why only then
			}
		}
	}
}
