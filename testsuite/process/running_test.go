//go:build linux

package process

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// A layout has a letter for each rank, which names its simulated host. A job of n ranks uses the first n.
type layout string

const oneHost layout = ranks.OneHost

var everywhere = ranks.Everywhere[layout]

func (on layout) job(t *testing.T, size int, env ...string) *procs.Job {
	if on == oneHost {
		return procs.NewJob(t, size, env...)
	}
	return procs.Pretending(t, string(on[:size]), env...)
}

// sampleIfShort returns the names of the roles to run. Under -short, a layout with TCP gets only every fifth.
func (on layout) sampleIfShort(roles map[string]body) (names []string) {
	for i, name := range slices.Sorted(maps.Keys(roles)) {
		if on == oneHost || !testing.Short() || i%5 == 1 {
			names = append(names, name)
		}
	}
	return names
}

func TestRanksWithOneThread(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) { procs.Succeed(on.job(t, 3, "GOMAXPROCS=1").StartAll("sum")...) })
}

var loops = []string{"small loop", "large loop", "alloc loop"}

// Survivors exit as they fail, and those still running must not blame them.
func TestKilledRankIsNamed(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, role := range loops {
			for _, algo := range []string{"", "Ring"} {
				t.Run(role+"/"+algo, func(t *testing.T) {
					all := on.job(t, 4, "GOCCL_ALGO="+algo).Running(role)
					all[2].Signal(syscall.SIGKILL)
					procs.Fail(errcode.RankFailed, []int{2}, "rank 2 exited", all[0], all[1], all[3])
				})
			}
		}
	})
}

func TestKilledRankFailsEveryKindOfCall(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, role := range on.sampleIfShort(callLoops) {
			t.Run(role, func(t *testing.T) {
				all := on.job(t, 3).Running(role)
				all[2].Signal(syscall.SIGKILL)
				procs.Fail(errcode.RankFailed, []int{2}, "rank 2 exited", all[0], all[1])
			})
		}
	})
}

func TestKilledRankFailsOnlyCommunicatorsThatNeedIt(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := on.job(t, 3).Running("outlive")
		all[2].Signal(syscall.SIGKILL)
		procs.Succeed(all[0], all[1])
	})
}

func TestRootExitsStraightAfterItsCall(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, role := range on.sampleIfShort(lastCalls) {
			t.Run(role, func(t *testing.T) { procs.Succeed(on.job(t, 4).StartAll(role)...) })
		}
	})
}

func TestStoppedRankTimesOut(t *testing.T) {
	run := func(role string, on layout) {
		t.Run(fmt.Sprint(role, "/", on), func(t *testing.T) {
			t.Parallel()
			j := on.job(t, 2)
			running, stopped := j.Start(0, role, "GOCCL_TIMEOUT=job=2s"), j.Start(1, role)
			running.Await("running")
			stopped.Await("running")
			stopped.Signal(syscall.SIGSTOP)
			procs.Fail(errcode.Timeout, []int{1}, "within 2s", running)
			stopped.Signal(syscall.SIGCONT)
			procs.Fail(errcode.Timeout, []int{1}, "within 2s", stopped)
		})
	}
	for _, role := range loops {
		run(role, oneHost)
	}
	run("large loop", "ab")
}
