//go:build linux

// Package doctor runs goccl doctor as a user does: alone, and on the hosts of a job.
package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{"silent": procs.Joined(func(context.Context, *ccl.Comm) error {
		procs.Hold()
		return nil
	})})
}

// run is one process of the doctor.
type run struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs a shell script in which $0 is goccl, with no settings but env. A nil host is this machine.
func start(t *testing.T, h *hosts.Host, script string, env ...string) *run {
	t.Helper()
	goccl := procs.Goccl(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext
	if h != nil {
		command = h.Command
	}
	r := &run{t: t, cmd: command(ctx, "/bin/sh", "-ec", script, goccl)}
	r.cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

// job starts a rank for each letter of layout, where a is the first host. env has further settings by rank.
func job(t *testing.T, all []*hosts.Host, layout, flags string, env map[int][]string, common ...string) (ranks []*run) {
	t.Helper()
	for rank, letter := range layout {
		ranks = append(ranks, start(t, all[letter-'a'], `exec "$0" doctor `+flags, slices.Concat(place(all, rank, len(layout)), common, env[rank])...))
	}
	return ranks
}

func place(all []*hosts.Host, rank, size int) []string {
	return []string{
		fmt.Sprint("GOCCL_RANK=", rank), fmt.Sprint("GOCCL_SIZE=", size),
		"GOCCL_COMM_ID=" + all[0].Address(29600), "GOCCL_TOKEN=" + procs.Secret,
	}
}

func shell(t *testing.T, h *hosts.Host, script string, args ...string) {
	t.Helper()
	if err := h.Shell(script, args...); err != nil {
		t.Fatal(err)
	}
}

// exits waits for the process, checks its status and that it kept the secret, and returns what it printed.
func (r *run) exits(status int) string {
	r.t.Helper()
	_ = r.cmd.Wait() // the status tells
	all := r.stdout.String() + r.stderr.String()
	r.t.Log("\n" + all)
	if got := r.cmd.ProcessState.ExitCode(); got != status {
		r.t.Errorf("the exit status is %d, want %d", got, status)
	}
	if strings.Contains(all, procs.Secret) {
		r.t.Error("the secret shows")
	}
	return r.stdout.String()
}

// end checks each rank's exit status, and returns rank 0's report.
func end(ranks []*run, statuses ...int) report {
	ranks[0].t.Helper()
	for i, r := range ranks[1:] {
		r.exits(statuses[i+1])
	}
	return ranks[0].report(statuses[0])
}

type finding struct {
	Level, Check, Text, Fix string
	Ranks                   []int
}

type report struct {
	t                *testing.T
	Errors, Warnings int
	Findings         []finding
	Hosts            []struct {
		Name       string
		Ranks      []int
		Interfaces []struct {
			Name string
			MTU  int
		}
	}
	Paths []struct {
		From, To  int
		RoundTrip float64 `json:"round_trip_us"`
		Bandwidth float64 `json:"bits_per_s"`
		Failure   string
	}
}

// report is like exits, for a run with --json. It also checks that each problem has a fix.
func (r *run) report(status int) report {
	r.t.Helper()
	got := report{t: r.t}
	if err := json.Unmarshal([]byte(r.exits(status)), &got); err != nil {
		r.t.Fatal(err)
	}
	for _, f := range got.Findings {
		if (f.Level == "ok") != (f.Fix == "") {
			r.t.Errorf("%+v: only and all problems must have a fix", f)
		}
	}
	return got
}

// has returns the finding whose text has all the phrases.
func (r report) has(level, check string, phrases ...string) finding {
	r.t.Helper()
	for _, f := range r.Findings {
		if f.Level == level && f.Check == check && !slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(f.Text, p) }) {
			return f
		}
	}
	r.t.Errorf("no %s of %s says %q", level, check, phrases)
	return finding{}
}

// quiet checks that nothing is a problem, but for warnings that depend on this machine and its load.
func (r report) quiet() {
	r.t.Helper()
	for _, f := range r.Findings {
		local := slices.Contains([]string{"cpu", "cores", "interfaces", "devices", "latency", "bandwidth"}, f.Check)
		if f.Level == "error" || f.Level != "ok" && !local {
			r.t.Errorf("a false alarm: %+v", f)
		}
	}
}
