package process

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

func skipUnderRaceDetector(t *testing.T) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector has costs of its own")
	}
}

func TestWarmCallsDoNotAllocate(t *testing.T) {
	skipUnderRaceDetector(t)
	for _, setting := range []string{"GOCCL_ALGO=", "GOCCL_ALGO=Ring"} {
		for _, size := range []int{2, 3} {
			t.Run(fmt.Sprint(size, setting), func(t *testing.T) { succeed(newJob(t, size, setting).startAll("warm")...) })
		}
	}
}

func TestWaitingRankSleeps(t *testing.T) {
	t.Parallel()
	skipUnderRaceDetector(t)
	all := newJob(t, 2).startAll("late")
	used, err := time.ParseDuration(all[0].line() + "ns")
	t.Logf("waiting 3 s took %v of CPU", used)
	if err != nil || used >= 50*time.Millisecond {
		t.Errorf("want under 50 ms (%v)", err)
	}
	all[1].line()
	succeed(all...)
}

func TestIdleRankIsSmall(t *testing.T) {
	skipUnderRaceDetector(t)
	all := newJob(t, 8).startAll("idle")
	for _, r := range all {
		r.await("idle")
		status, err := os.ReadFile(r.proc("status"))
		if err != nil {
			t.Fatal(err)
		}
		resident, err := strconv.Atoi(string(regexp.MustCompile(`VmRSS:\s*(\d+) kB`).FindSubmatch(status)[1]))
		t.Logf("%s holds %d KiB", r.name, resident)
		if err != nil || resident >= 16<<10 {
			t.Errorf("want under 16 MiB (%v)", err)
		}
	}
	succeed(all...)
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("%s holds %v (%v)", dir, entries, err)
	}
}

func TestKillLeavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	all := running(newJob(t, 3, "TMPDIR="+dir, "XDG_RUNTIME_DIR="+dir, "HOME="+dir), "alloc loop")
	for _, r := range all {
		maps, err := os.ReadFile(r.proc("maps"))
		if err != nil {
			t.Fatal(err)
		}
		shared := regexp.MustCompile(`(?m)^\S+ rw-s .* (/\S+)`).FindAllSubmatch(maps, -1)
		if len(shared) == 0 || slices.ContainsFunc(shared, func(m [][]byte) bool { return string(m[1]) != "/memfd:goccl" }) {
			t.Errorf("%s shares %q, want only memory with no name", r.name, shared)
		}
	}
	for _, r := range all {
		r.signal(syscall.SIGSTOP)
	}
	for _, r := range all {
		r.signal(syscall.SIGKILL)
		_ = r.cmd.Wait()
	}
	wantEmpty(t, dir)
}

// Each rank mounts a /dev/shm of 1 MB, in a namespace of its own.
func TestSmallDevShm(t *testing.T) {
	j := newJob(t, 4)
	j.attr.Unshareflags = syscall.CLONE_NEWNS
	first, err := j.try(0, "small shm")
	if err != nil {
		t.Skipf("cannot make a mount namespace: %v", err)
	}
	all := []*rank{first, j.start(1, "small shm"), j.start(2, "small shm"), j.start(3, "small shm")}
	for _, r := range all {
		r.await("idle")
		wantEmpty(t, r.proc("root/dev/shm"))
	}
	succeed(all...)
}
