//go:build linux

package timeline

import (
	"encoding/json"
	"errors"
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// timeline returns what goccl timeline prints.
func timeline(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), procs.Goccl(t), append([]string{"timeline"}, args...)...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %s", err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

type share struct {
	Share   float64
	Within  float64 `json:"within_hosts"`
	Between float64 `json:"between_hosts"`
	High    bool
}

type summary struct {
	Communication share
	Stragglers    []struct{ Rank int }
	Ranks         []struct {
		Calls int
		Net   int `json:"net_bytes"`
	}
	Bandwidth []struct {
		Collective   string
		Ranks, Calls int
		Bytes        int `json:"max_bytes"`
	}
	Incomplete []struct{ State string }
	Notes      []string
}

func summarize(t *testing.T, dir string) (s summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(timeline(t, dir, "--json")), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func expect(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("%q is not in:\n%s", pattern, text)
		}
	}
}

// profile runs a job to its end, and returns the folder of its traces.
func profile(t *testing.T, size int, role string) string {
	t.Helper()
	dir := t.TempDir()
	procs.Succeed(procs.NewJob(t, size, "GOCCL_PROFILE_DIR="+dir).StartAll(role)...)
	return dir
}

// On a busy machine other ranks can really be late too. So this test requires only that the
// sleeping rank is named, and the tests of recorded traces require that no other is.
func TestTheSleepingRankIsNamed(t *testing.T) {
	procs.Goccl(t)
	procs.TakeTurn(t)
	for _, role := range []string{"uneven", "halves"} {
		t.Run(role, func(t *testing.T) {
			dir := profile(t, 4, role)
			expect(t, timeline(t, dir), `^  rank 2 on \S+ kept others waiting for `, "^That is over 30%.*stragglers", "^No recoveries")
			s := summarize(t, dir)
			if c := s.Communication; !c.High || c.Between != 0 || len(s.Notes) > 0 {
				t.Errorf("got %+v", s)
			}
		})
	}
}

var record = flag.Bool("record", false, "write the traces in testdata again; the machine must be idle")

// recorded returns the folder with the stored traces of four ranks in a role.
func recorded(t *testing.T, role string) string {
	t.Helper()
	dir := filepath.Join("testdata", role)
	if *record {
		if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(profile(t, 4, role)))); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestRecordedTracesNameOnlyTheSleepingRank(t *testing.T) {
	for _, role := range []string{"uneven", "halves"} {
		t.Run(role, func(t *testing.T) {
			dir := recorded(t, role)
			expect(t, timeline(t, dir), `^Stragglers\n  rank 2 on \S+ kept others waiting for .*\n\n`, "^That is over 30%.*stragglers", "^No recoveries")
			s := summarize(t, dir)
			if c := s.Communication; len(s.Stragglers) != 1 || !c.High || c.Between != 0 || len(s.Notes) > 0 {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestRecordedTracesNameNoRankWhenAllSleepAlike(t *testing.T) {
	text := timeline(t, recorded(t, "even"))
	if !strings.Contains(text, "No rank is much later than the others.") || strings.Contains(text, "over 30%") {
		t.Error(text)
	}
}

func TestMergedCallsAndTransfersAreAllCounted(t *testing.T) {
	s := summarize(t, profile(t, 2, "mixed"))
	for _, r := range s.Ranks {
		if r.Calls != burst+1 {
			t.Errorf("a rank has %d calls, want %d", r.Calls, burst+1)
		}
	}
	b := s.Bandwidth
	if len(s.Ranks) != 2 || len(b) != 2 || b[0].Collective != "all-reduce" || b[0].Calls != burst || b[0].Bytes != 8 || b[1].Collective != "send-recv" {
		t.Errorf("got %+v", s)
	}
}

func TestShareIsSplitBetweenHosts(t *testing.T) {
	on, dir := hosts.Alike(t, 2, hosts.Spec{}), t.TempDir()
	procs.Goccl(t)
	procs.TakeTurn(t)
	procs.Succeed(procs.Across(t, on, "aabb", on[0].Address(7000), "GOCCL_PROFILE_DIR="+dir).StartAll("uneven")...)
	expect(t, timeline(t, dir), "4 ranks on 2 hosts", `^Stragglers\n  rank 2 on host1 `)
	s := summarize(t, dir)
	if c := s.Communication; c.Within < 0.05 || c.Between < 0.05 || math.Abs(c.Within+c.Between-c.Share) > 1e-9 || s.Ranks[0].Net == 0 {
		t.Errorf("got %+v", s)
	}
}

// hang starts four victims, and returns once the traces show that all wait for the culprit.
func hang(t *testing.T, role string, env ...string) (dir string, victimRank *procs.Rank, others []*procs.Rank) {
	t.Helper()
	dir = t.TempDir()
	procs.Goccl(t)
	all := procs.NewJob(t, 4, append(env, "GOCCL_PROFILE_DIR="+dir)...).Running(role)
	stuck := regexp.MustCompile(`(?s)\n  2 +\S+ +1 .*all-reduce #2 .*: unfinished after .* on ranks 0-1,3; not seen on rank 2\b`)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if text := timeline(t, dir); stuck.MatchString(text) {
			victimRank = all[culprit]
			return dir, victimRank, slices.Delete(all, culprit, culprit+1)
		} else if time.Now().After(deadline) {
			t.Fatal(text)
		}
	}
}

// recovered returns the traces of a job that went on without the culprit.
func recovered(t *testing.T, role string) string {
	t.Helper()
	dir, victimRank, others := hang(t, role, "GOCCL_RECOVERY_ENABLE=true")
	victimRank.Signal(syscall.SIGKILL)
	procs.Succeed(others...)
	return dir
}

func TestRecoveryIsLogged(t *testing.T) {
	dir := recovered(t, "victim")
	expect(t, timeline(t, dir), `^Recovery log\n.* communicator gradients lost rank 2: normal after .* on ranks 0-1,3\n`+
		` +detection .*, isolation .*, reconstruction .*, resuming .*\n +cause: .*rank 2 exited`)
	s := summarize(t, dir)
	if len(s.Incomplete) > 0 || len(s.Notes) > 0 || s.Ranks[culprit].Calls != 1 || s.Ranks[0].Calls != 3 {
		t.Errorf("got %+v", s)
	}
}

func TestFailureWithoutRecoveryIsShown(t *testing.T) {
	dir, victimRank, others := hang(t, "victim")
	victimRank.Signal(syscall.SIGKILL)
	procs.Fail(errcode.RankFailed, []int{culprit}, "rank 2", others...)
	expect(t, timeline(t, dir), "all-reduce #2 of communicator gradients: failed after .* on ranks 0-1,3; not seen on rank 2$", "^No recoveries")
}

func TestTracesOutliveTheWholeJob(t *testing.T) {
	dir, victimRank, others := hang(t, "victim")
	// Once all are stopped, none can notice another's death.
	all := append(others, victimRank)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, r := range all {
			r.Signal(signal)
		}
	}
	expect(t, timeline(t, dir), "4 ranks on 1 host", "all-reduce #2 of communicator gradients: unfinished .*; not seen on rank 2$")
}
