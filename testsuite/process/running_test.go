package process

import (
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
)

func TestRanksWithOneThread(t *testing.T) {
	succeed(newJob(t, 3, "GOMAXPROCS=1").startAll("sum")...)
}

var loops = []string{"small loop", "large loop", "alloc loop"}

func running(j *job, role string) []*rank {
	j.t.Helper()
	all := j.startAll(role)
	for _, r := range all {
		r.await("running")
	}
	return all
}

// Survivors exit as they fail, and those still running must not blame them.
func TestKilledRankIsNamed(t *testing.T) {
	for _, role := range loops {
		for _, algo := range []string{"", "Ring"} {
			t.Run(role+"/"+algo, func(t *testing.T) {
				all := running(newJob(t, 4, "GOCCL_ALGO="+algo), role)
				all[2].signal(syscall.SIGKILL)
				fail(errcode.RankFailed, []int{2}, "rank 2 exited", all[0], all[1], all[3])
			})
		}
	}
}

func TestKilledRankFailsEveryKindOfCall(t *testing.T) {
	for role := range callLoops {
		t.Run(role, func(t *testing.T) {
			all := running(newJob(t, 3), role)
			all[2].signal(syscall.SIGKILL)
			fail(errcode.RankFailed, []int{2}, "rank 2 exited", all[0], all[1])
		})
	}
}

func TestKilledRankFailsOnlyCommunicatorsThatNeedIt(t *testing.T) {
	all := running(newJob(t, 3), "outlive")
	all[2].signal(syscall.SIGKILL)
	succeed(all[0], all[1])
}

func TestRootExitsStraightAfterItsCall(t *testing.T) {
	for role := range lastCalls {
		t.Run(role, func(t *testing.T) { succeed(newJob(t, 4).startAll(role)...) })
	}
}

func TestStoppedRankTimesOut(t *testing.T) {
	for _, role := range loops {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, 2)
			patient, stopped := j.start(0, role, "GOCCL_TIMEOUT=job=2s"), j.start(1, role)
			patient.await("running")
			stopped.await("running")
			stopped.signal(syscall.SIGSTOP)
			fail(errcode.Timeout, []int{1}, "within 2s", patient)
			stopped.signal(syscall.SIGCONT)
			fail(errcode.Timeout, []int{1}, "within 2s", stopped)
		})
	}
}
