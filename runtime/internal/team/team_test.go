package team

import (
	"bytes"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
)

// countingJob counts without atomics, so the race detector checks the ordering that Job promises.
type countingJob struct{ runs [tuning.MaxThreads]int }

func (j *countingJob) RunPart(index, _ int) { j.runs[index]++ }

func TestEachPartRunsOnceWithSeveralLeaders(t *testing.T) {
	var leaders sync.WaitGroup
	for range 3 {
		leaders.Go(func() {
			var job, want countingJob
			for i := range 3000 {
				parts := 1 + i%5
				Run(&job, parts)
				for index := range parts {
					want.runs[index]++
				}
				if job != want {
					t.Errorf("after job %d the parts have run %v times, want %v", i, job.runs, want.runs)
					return
				}
			}
		})
	}
	leaders.Wait()
}

// meetingJob ends only if its two parts run at the same time.
type meetingJob chan struct{}

func (j meetingJob) RunPart(index, _ int) {
	if index == 0 {
		<-j
	} else {
		close(j)
	}
}

func awaitNoHelpers(t *testing.T) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for i := range shared.helpers {
		for shared.helpers[i].running.Load() {
			if time.Now().After(deadline) {
				t.Fatalf("helper %d is still running", i)
			}
			runtime.Gosched()
		}
	}
}

func TestAHelperTakesPartAndThenEnds(t *testing.T) {
	awaitNoHelpers(t)
	Run(make(meetingJob), 2)
	awaitNoHelpers(t)
}

func TestOnlyALargeCallThatIsAwaitedIsDivided(t *testing.T) {
	const large, part = 1 << 20, int(tuning.ThreadBytes)
	for _, c := range []struct {
		leader            Leader
		call, work, parts int
	}{
		{Leader{}, large, large, 1},
		{Leader{Threads: 4, From: large}, large - 1, large - 1, 1},
		{Leader{Threads: 4, From: large, InBackground: true}, large, large, 1},
		{Leader{Threads: 4, From: large}, large, 0, 1},
		{Leader{Threads: 4, From: large}, large, 3 * part, 3},
		{Leader{Threads: 4, From: large}, large, large, 4},
	} {
		c.leader.BeginCall(c.call)
		if got := c.leader.Parts(c.work); got != c.parts {
			t.Errorf("%+v: got %d parts", c, got)
		}
	}
}

func TestCopyMatchesMove(t *testing.T) {
	src := make([]byte, 9*tuning.ThreadBytes)
	for i := range src {
		src[i] = byte(i%251 + 1)
	}
	for threads := 1; threads <= 8; threads++ {
		for _, n := range []int{0, 1, 2 * int(tuning.ThreadBytes), 5*int(tuning.ThreadBytes) + 3, len(src) - 1} {
			l := Leader{Threads: threads}
			l.BeginCall(n)
			dst := make([]byte, len(src))
			l.Copy(memops.Move, unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), n)
			if !bytes.Equal(dst[:n], src[:n]) || dst[n] != 0 {
				t.Errorf("%d threads copied %d bytes wrongly", threads, n)
			}
		}
	}
}
