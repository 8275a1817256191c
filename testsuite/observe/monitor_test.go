//go:build linux

package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/monitor"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// await looks at one job until it satisfies f.
func await(t *testing.T, m *monitor.Monitor, f func(monitor.Job) bool) (job monitor.Job) {
	t.Helper()
	eventually(t, func() error {
		jobs, err := m.Look(t.Context())
		if err != nil || len(jobs) != 1 {
			return fmt.Errorf("found %d jobs (%w)", len(jobs), err)
		}
		job = jobs[0]
		if !f(job) {
			return fmt.Errorf("states are %q, and findings %+v", states(job), job.Findings)
		}
		return nil
	})
	return job
}

func states(job monitor.Job) string {
	var all []string
	for _, r := range job.Ranks {
		all = append(all, string(r.State))
	}
	return strings.Join(all, " ")
}

// finding returns a condition that holds if the job's only finding is the given one.
func finding(kind monitor.Kind, ranks []int, phrases ...string) func(monitor.Job) bool {
	return func(job monitor.Job) bool {
		return len(job.Findings) == 1 && job.Findings[0].Kind == kind && slices.Equal(job.Findings[0].Ranks, ranks) && hasAll(job.Findings[0].Text, phrases...)
	}
}

func hasAll(text string, phrases ...string) bool {
	return !slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(text, p) })
}

func healthy(job monitor.Job) bool {
	return len(job.Findings) == 0 && !slices.ContainsFunc(job.Ranks, func(r monitor.Rank) bool { return r.Throughput <= 0 || r.HeartbeatAge < 0 })
}

func TestMonitorFollowsAJobToItsEnd(t *testing.T) {
	id, all := start(procs.Pretending(t, "aabb"), "loop")
	m := &monitor.Monitor{Job: id}
	job := await(t, m, healthy)
	for i, r := range job.Ranks {
		if r.Rank != i || r.PID != all[i].Cmd.Process.Pid || r.Call.Collective != "all-reduce" || r.Call.Bytes != 1024 || r.Behind != 0 {
			t.Errorf("rank %d is %+v, in %+v", i, r, r.Call)
		}
	}
	if job.Name != "observe.test" || len(job.Ranks) != 4 {
		t.Errorf("the job is %q on %d ranks", job.Name, len(job.Ranks))
	}

	all[2].Signal(syscall.SIGSTOP)
	job = await(t, m, finding(monitor.KindSilent, []int{2}, "rank 2 does not answer", "last heartbeat", "ranks 0-1,3 have waited"))
	if r := job.Ranks[2]; r.PID != all[2].Cmd.Process.Pid || r.Report != nil || !strings.Contains(r.Problem, "no answer within") {
		t.Errorf("the stopped rank is %+v", r)
	}
	all[2].Signal(syscall.SIGCONT)
	await(t, m, healthy)

	procs.Succeed(all...)
	if jobs, err := m.Look(t.Context()); len(jobs) > 0 || err != nil {
		t.Errorf("after its end, got %+v and %v", jobs, err)
	}
}

func TestMonitorNamesTheCause(t *testing.T) {
	for _, c := range []struct {
		role  string
		wants func(monitor.Job) bool
	}{
		{"skip", finding(monitor.KindBehind, []int{culprit}, "ranks 0-4,6-7 have waited", `in all-reduce #4 on communicator "gradients"`, "is in no call, and its last there was all-reduce #3")},
		{"mistake", finding(monitor.KindFailure, []int{culprit}, "barrier", "all-reduce")},
		{"deadlock", finding(monitor.KindDeadlock, []int{culprit}, "ranks 0-4,6-7 have waited", "rank 5 has waited", "in barrier #1")},
		{"chain", finding(monitor.KindBehind, []int{7}, "rank 6 has waited", "in recv with rank 7", "has made no call")},
	} {
		for _, layout := range []string{"aaaaaaaa", "aabbccdd"} {
			t.Run(c.role+"/"+layout, func(t *testing.T) {
				id, _ := start(procs.Pretending(t, layout), c.role)
				job := await(t, &monitor.Monitor{Job: id}, c.wants)
				if c.role == "skip" && (job.Ranks[culprit].Behind != 1 || job.Ranks[culprit].State != monitor.Computing || job.Ranks[0].State != monitor.Waiting) {
					t.Errorf("rank %d is %d behind, and states are %s", culprit, job.Ranks[culprit].Behind, states(job))
				}
			})
		}
	}
}

func TestMonitorShowsARecovery(t *testing.T) {
	id, all := start(procs.NewJob(t, 3, "GOCCL_RECOVERY_ENABLE=true"), "loop")
	all[0].Signal(syscall.SIGKILL)
	m := &monitor.Monitor{Job: id}
	job := await(t, m, func(job monitor.Job) bool {
		return finding(monitor.KindGone, []int{0})(job) && len(job.Recoveries) > 1 && job.Ranks[1].Phase == "" && job.Ranks[1].Throughput > 0
	})
	if last := job.Recoveries[len(job.Recoveries)-1]; !slices.Equal(last.Lost, []int{0}) || last.Elapsed <= 0 {
		t.Errorf("the history is %+v", job.Recoveries)
	}
	procs.Succeed(all[1:]...)
}

func TestMonitorWithManyCommunicators(t *testing.T) {
	id, _ := start(procs.NewJob(t, 3), "many")
	job := await(t, &monitor.Monitor{Job: id}, finding(monitor.KindBehind, []int{1}, "in all-reduce #4", "its last there was all-reduce #3"))
	if late := job.Ranks[1]; late.Behind != 1 || late.Comm != job.Ranks[0].Comm || late.Call.Number != 3 {
		t.Errorf("the late rank is %+v, after %v", late, late.Call)
	}
}

func TestBackgroundReceiveIsNotAFinding(t *testing.T) {
	id, _ := start(procs.NewJob(t, 3), "posted")
	await(t, &monitor.Monitor{Job: id}, func(job monitor.Job) bool {
		r := job.Ranks[0]
		return healthy(job) && r.State != monitor.Waiting && slices.ContainsFunc(r.Report.Comms[0].Calls, func(c status.Call) bool {
			return c.Collective == "recv" && c.Waited > time.Second
		})
	})
}

func TestMonitorSaysWhoKeepsAShrinkWaiting(t *testing.T) {
	id, all := start(procs.NewJob(t, 4), "shrink")
	all[0].Signal(syscall.SIGKILL)
	await(t, &monitor.Monitor{Job: id}, func(job monitor.Job) bool {
		return len(job.Findings) > 0 && hasAll(job.Findings[0].Text, "has failed: ", "ranks 1,3 wait in Shrink, which rank 2 has not called")
	})
}

func TestMonitorOnAJobThatGoesOnWithoutAStoppedRank(t *testing.T) {
	id, all := start(procs.NewJob(t, 3, "GOCCL_RECOVERY_ENABLE=true", "GOCCL_TIMEOUT=node=2s"), "outlive")
	m := &monitor.Monitor{Job: id}
	all[1].Signal(syscall.SIGSTOP)
	await(t, m, func(job monitor.Job) bool {
		return finding(monitor.KindSilent, []int{1}, "the others have given up on rank 1")(job) && len(job.Recoveries) > 0 && job.Ranks[0].Phase == ""
	})
	all[1].Signal(syscall.SIGCONT)
	await(t, m, finding(monitor.KindFailure, []int{1}, "has failed on rank 1 only", "evicted"))
}

func TestLookRefusesWhatCannotWork(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GOCCL_TOKEN", "")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (&monitor.Monitor{Job: "none"}).Look(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled look gave %v", err)
	}
	if _, err := (&monitor.Monitor{Patience: -1}).Look(t.Context()); !errors.Is(err, errcode.InvalidArgument) {
		t.Errorf("negative patience gave %v", err)
	}
	if _, err := (&monitor.Monitor{Addresses: []string{"127.0.0.1:0"}}).Look(t.Context()); !strings.Contains(fmt.Sprint(err), "set GOCCL_TOKEN") {
		t.Errorf("an address without a secret gave %v", err)
	}
}
