package cli_test

import (
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// processTree starts a child, and an orphan in a session of its own, all ignoring
// SIGTERM, and prints the three process ids.
const processTree = `trap '' TERM; sleep 300 & child=$!
orphan=$(setsid sh -c 'echo $$; exec sleep 300 >&-' &)
echo $$ $child $orphan; `

func TestNoOrphans(t *testing.T) {
	procs.SkipIfEmulated(t, "no process can adopt orphans")
	for _, tc := range []struct {
		name    string
		victim  func(launcher int) int
		status  int
		message string
	}{
		{"launcher", func(launcher int) int { return launcher }, -1, ""},
		{"launcher's group", func(launcher int) int { return -launcher }, -1, ""},
		{"supervisor", func(launcher int) int { return childrenOf(launcher)[0] }, 1, "supervisor ended early"},
	} {
		t.Run("kill -9 of the "+tc.name, func(t *testing.T) {
			t.Parallel()
			j := start(t, "run", "-n", "3", "--no-prefix", "sh", "-c", processTree+"wait")
			pids := j.pids(3)
			if len(pids) != 9 {
				t.Fatalf("got process ids %v, want 9", pids)
			}
			if err := syscall.Kill(tc.victim(j.cmd.Process.Pid), syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			awaitState(t, dead, pids...)
			j.wait(tc.status, tc.message)
		})
	}
	t.Run("success", func(t *testing.T) {
		t.Parallel()
		j := start(t, "run", "-n", "2", "--no-prefix", "--grace", "10ms", "sh", "-c", processTree)
		pids := j.pids(2)
		j.wait(0, "")
		for _, pid := range pids {
			if state, _ := stat(pid); state != dead {
				t.Errorf("process %d outlived the launcher", pid)
			}
		}
	})
}

func TestSignalsArePassedOn(t *testing.T) {
	for _, name := range []string{"INT", "TERM", "HUP", "QUIT", "USR1", "USR2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sig := unix.SignalNum("SIG" + name)
			if signal.Ignored(sig) && sig == syscall.SIGHUP {
				t.Skip("the tests run under nohup")
			}
			script := fmt.Sprintf("trap 'echo caught; exit 0' %s; echo ready; while :; do sleep 0.05 & wait; done", name)
			j := start(t, "run", "-n", "2", "--kill-after", "1h", "--", "sh", "-c", script)
			j.lines(2)
			j.signal(sig)
			if got, want := slices.Sorted(slices.Values(j.lines(2))), []string{"[0] caught", "[1] caught"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			j.wait(0, "")
		})
	}
}

func TestSignalGivesTheStatus(t *testing.T) {
	t.Parallel()
	j := start(t, "run", "-n", "2", "sh", "-c", "echo ready; exec sleep 300")
	j.lines(2)
	j.signal(syscall.SIGTERM)
	j.wait(143, "was killed by SIGTERM")
}

func TestRanksThatIgnoreSIGTERMAreKilled(t *testing.T) {
	t.Parallel()
	j := start(t, "run", "-n", "2", "--kill-after", "10ms", "sh", "-c", "trap '' TERM; echo ready; exec sleep 300")
	j.lines(2)
	j.signal(syscall.SIGTERM)
	j.wait(137, "was killed by SIGKILL")
}

func TestSecondInterruptKills(t *testing.T) {
	t.Parallel()
	j := start(t, "run", "-n", "1", "--kill-after", "1h", "sh", "-c", "trap 'echo caught' INT; echo ready; while :; do sleep 0.05 & wait; done")
	j.lines(1)
	j.signal(syscall.SIGINT)
	j.lines(1)
	j.signal(syscall.SIGINT)
	j.wait(137, "rank 0 was killed by SIGKILL")
}

func TestNohupIsKept(t *testing.T) {
	t.Parallel()
	j := startCommand(t, "nohup", procs.Goccl(t), "run", "-n", "1", "sh", "-c", "echo ready; exec sleep 300")
	j.lines(1)
	j.signal(syscall.SIGHUP)
	j.signal(syscall.SIGTERM)
	j.wait(143, "rank 0 was killed by SIGTERM")
}

func TestSuspendAndResume(t *testing.T) {
	t.Parallel()
	j := start(t, "run", "-n", "2", "--no-prefix", "sh", "-c", "echo $$; exec sleep 300")
	pids := j.pids(2)
	j.signal(syscall.SIGTSTP)
	awaitState(t, stopped, append(pids, j.cmd.Process.Pid)...)
	j.signal(syscall.SIGCONT)
	awaitState(t, "S", pids...)
	j.signal(syscall.SIGTERM)
	j.wait(143, "was killed by SIGTERM")
}

func TestLongLinesStayWhole(t *testing.T) {
	t.Parallel()
	const ranks, lines, length = 3, 3, 300_000
	script := fmt.Sprintf(`for i in $(seq %d); do head -c %d /dev/zero | tr '\0' $GOCCL_RANK; echo; done`, lines, length)
	j := start(t, "run", "-n", fmt.Sprint(ranks), "sh", "-c", script)
	for i, line := range slices.Sorted(slices.Values(j.lines(ranks * lines))) {
		if rank := fmt.Sprint(i / lines); line != "["+rank+"] "+strings.Repeat(rank, length) {
			t.Errorf("a line of rank %s has %d bytes and starts %.20q", rank, len(line), line)
		}
	}
	j.wait(0, "")
}

func TestEachJobHasItsOwnNameAndSecret(t *testing.T) {
	t.Setenv("GOCCL_JOB_ID", "stale")
	t.Setenv("GOCCL_TOKEN", "stale")
	seen := map[string]bool{"stale": true}
	for range 2 {
		j := start(t, "run", "-n", "2", "--no-prefix", "sh", "-c", "echo $GOCCL_JOB_ID $GOCCL_TOKEN")
		lines := j.lines(2)
		j.wait(0, "")
		values := strings.Fields(lines[0])
		if lines[0] != lines[1] || len(values) != 2 {
			t.Fatalf("the ranks got %q, want the same two values", lines)
		}
		for _, value := range values {
			if seen[value] {
				t.Errorf("%q is not fresh", value)
			}
			seen[value] = true
		}
	}
}

func TestBind(t *testing.T) {
	t.Parallel()
	allowed := cpusOf(t, 0)
	if len(allowed) < 2 {
		t.Skip("needs 2 CPUs")
	}
	rankCPUs := func(t *testing.T, prefix []string, flags ...string) [2][]int {
		args := slices.Concat(prefix, []string{procs.Goccl(t), "run", "-n", "2", "--no-prefix"}, flags, []string{"sh", "-c", "echo $$; exec sleep 300"})
		j := startCommand(t, args[0], args[1:]...)
		pids := j.pids(2)
		cpus := [2][]int{cpusOf(t, pids[0]), cpusOf(t, pids[1])}
		j.signal(syscall.SIGTERM)
		j.wait(143, "")
		return cpus
	}
	t.Run("off", func(t *testing.T) {
		if got := rankCPUs(t, nil); !slices.Equal(got[0], allowed) || !slices.Equal(got[1], allowed) {
			t.Errorf("got CPUs %v, want %v for each", got, allowed)
		}
	})
	t.Run("divides the CPUs", func(t *testing.T) {
		got := rankCPUs(t, nil, "--bind")
		if all := slices.Sorted(slices.Values(slices.Concat(got[:]...))); !slices.Equal(all, allowed) {
			t.Errorf("got CPUs %v, want %v divided", got, allowed)
		}
	})
	t.Run("stays within the allowed set", func(t *testing.T) {
		last := allowed[len(allowed)-1:]
		got := rankCPUs(t, []string{"taskset", "-c", fmt.Sprint(last[0])}, "--bind")
		if !slices.Equal(got[0], last) || !slices.Equal(got[1], last) {
			t.Errorf("got CPUs %v, want %v for each", got, last)
		}
	})
}

func cpusOf(t *testing.T, pid int) []int {
	t.Helper()
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &set); err != nil {
		t.Fatal(err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
