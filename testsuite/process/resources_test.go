//go:build linux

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

	"github.com/goccl/goccl/testsuite/internal/procs"
)

func skipUnderRaceDetector(t *testing.T) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector has costs of its own")
	}
}

func TestWarmCallsDoNotAllocate(t *testing.T) {
	procs.SkipIfEmulated(t, "ranks wait so long that they use the control path, which allocates")
	skipUnderRaceDetector(t)
	for _, setting := range []string{"GOCCL_ALGO=", "GOCCL_ALGO=Ring"} {
		for _, on := range []layout{"aa", "aaa"} {
			t.Run(fmt.Sprint(on, setting), func(t *testing.T) { procs.Succeed(procs.NewJob(t, len(on), setting).StartAll("warm")...) })
		}
	}
	for _, on := range []string{"ab", "abb"} {
		t.Run(on, func(t *testing.T) { procs.Succeed(procs.Pretending(t, on).StartAll("warm")...) })
	}
}

// Rank 1 is late. Rank 2 waits for it both in a collective and in a receive from any source.
func TestWaitingRankSleeps(t *testing.T) {
	procs.SkipIfEmulated(t, "a rank's CPU time includes the emulator's")
	t.Parallel()
	skipUnderRaceDetector(t)
	jobs := map[layout][]*procs.Rank{}
	for _, on := range []layout{oneHost, "abc", "abb", "aba"} {
		jobs[on] = on.job(t, 3).StartAll("late")
	}
	for on, all := range jobs {
		for number, r := range all {
			limit := 50 * time.Millisecond
			if number == 2 {
				limit *= 3 // it has two waits, and each may be for sockets and memory at once
			}
			used, err := time.ParseDuration(r.Line() + "ns")
			t.Logf("%s of %s took %v of CPU in 3 s", r.Name, on, used)
			if err != nil || used >= limit {
				t.Errorf("want under %v (%v)", limit, err)
			}
		}
		procs.Succeed(all...)
	}
}

// kibibytes reads a field of one of a rank's files under /proc.
func kibibytes(t *testing.T, r *procs.Rank, file, field string) int {
	t.Helper()
	text, err := os.ReadFile(r.Proc(file))
	found := regexp.MustCompile(`(?m)^` + field + `:\s*(\d+) kB`).FindSubmatch(text)
	if found == nil {
		t.Fatalf("%s has no %s (%v)", file, field, err)
	}
	n, _ := strconv.Atoi(string(found[1]))
	return n
}

func TestIdleRankIsSmall(t *testing.T) {
	procs.SkipIfEmulated(t, "a rank's memory includes the emulator's")
	skipUnderRaceDetector(t)
	all := procs.NewJob(t, 8).StartAll("idle")
	for _, r := range all {
		r.Await("idle")
		resident := kibibytes(t, r, "status", "VmRSS")
		t.Logf("%s holds %d KiB", r.Name, resident)
		if resident >= 16<<10 {
			t.Error("want under 16 MiB")
		}
	}
	procs.Succeed(all...)
}

func TestSharedMemoryGrowsOnlyWithTheRanks(t *testing.T) {
	skipUnderRaceDetector(t)
	if testing.Short() {
		t.Skip("it starts 80 processes")
	}
	procs.TakeTurn(t)
	for _, n := range []int{8, 80} {
		all := procs.NewJob(t, n, "GOCCL_BUFFSIZE=4MiB").StartAll("idle")
		for _, r := range all {
			r.Await("idle")
		}
		var shared, private, tables int
		for _, r := range all {
			shared += kibibytes(t, r, "smaps_rollup", "Pss_Shmem")
			private += kibibytes(t, r, "status", "RssAnon")
			tables += kibibytes(t, r, "status", "VmPTE")
		}
		t.Logf("each of %d ranks uses %d KiB of shared memory, %d of its own and %d of page tables", n, shared/n, private/n, tables/n)
		if shared == 0 || shared/n > 4<<10 {
			t.Error("want up to GOCCL_BUFFSIZE")
		}
		procs.Succeed(all...)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("%s holds %v (%v)", dir, entries, err)
	}
}

func TestKillLeavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	all := procs.NewJob(t, 3, "TMPDIR="+dir, "XDG_RUNTIME_DIR="+dir, "HOME="+dir).Running("alloc loop")
	for _, r := range all {
		maps, err := os.ReadFile(r.Proc("maps"))
		if err != nil {
			t.Fatal(err)
		}
		shared := regexp.MustCompile(`(?m)^\S+ rw-s .* (/\S+)`).FindAllSubmatch(maps, -1)
		if len(shared) == 0 || slices.ContainsFunc(shared, func(m [][]byte) bool { return string(m[1]) != "/memfd:goccl" }) {
			t.Errorf("%s shares %q, want only memory with no name", r.Name, shared)
		}
	}
	for _, r := range all {
		r.Signal(syscall.SIGSTOP)
	}
	for _, r := range all {
		r.Signal(syscall.SIGKILL)
		_ = r.Cmd.Wait()
	}
	wantEmpty(t, dir)
}

// Each rank mounts a /dev/shm of 1 MB, in a namespace of its own.
func TestSmallDevShm(t *testing.T) {
	j := procs.NewJob(t, 4)
	j.Attr.Unshareflags = syscall.CLONE_NEWNS
	first, err := j.Try(0, "small shm")
	if err != nil {
		t.Skipf("cannot make a mount namespace: %v", err)
	}
	all := []*procs.Rank{first, j.Start(1, "small shm"), j.Start(2, "small shm"), j.Start(3, "small shm")}
	for _, r := range all {
		r.Await("idle")
		wantEmpty(t, r.Proc("root/dev/shm"))
	}
	procs.Succeed(all...)
}
