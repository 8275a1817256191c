package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// hangTimeout turns a hang into a failure. No test depends on its length.
const hangTimeout = time.Minute

// job is a running goccl command.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr bytes.Buffer
	tmp    string // its TMPDIR
}

// start runs goccl in a process group of its own, as a shell does.
func start(t *testing.T, args ...string) *job {
	t.Helper()
	return startCommand(t, procs.Goccl(t), args...)
}

func startCommand(t *testing.T, program string, args ...string) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	t.Cleanup(cancel)
	j := &job{t: t, cmd: exec.CommandContext(ctx, program, args...), tmp: t.TempDir()}
	j.cmd.Env = append(os.Environ(), "GORACE="+noExitDelay, "TMPDIR="+j.tmp)
	j.cmd.Stderr = &j.stderr
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j.cmd.WaitDelay = hangTimeout
	stdout, err := j.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	j.stdout = bufio.NewReader(stdout)
	if err := j.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return j
}

// lines reads the next n lines of the standard output.
func (j *job) lines(n int) []string {
	j.t.Helper()
	lines := make([]string, n)
	for i := range lines {
		line, err := j.stdout.ReadString('\n')
		if err != nil {
			_ = j.cmd.Wait()
			j.t.Fatalf("output ended after %d of %d lines; standard error:\n%s", i, n, &j.stderr)
		}
		lines[i] = strings.TrimSuffix(line, "\n")
	}
	return lines
}

// pids reads n lines of process ids, without prefixes.
func (j *job) pids(n int) []int {
	j.t.Helper()
	var pids []int
	for field := range strings.FieldsSeq(strings.Join(j.lines(n), " ")) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			j.t.Fatal(err)
		}
		pids = append(pids, pid)
	}
	return pids
}

func (j *job) signal(sig syscall.Signal) {
	j.t.Helper()
	if err := j.cmd.Process.Signal(sig); err != nil {
		j.t.Fatal(err)
	}
}

// wait checks how the command ends. A status of -1 means by a signal.
func (j *job) wait(status int, message string) {
	j.t.Helper()
	_ = j.cmd.Wait()
	if got := j.cmd.ProcessState.ExitCode(); got != status || !strings.Contains(j.stderr.String(), message) {
		j.t.Errorf("got status %d and %q, want %d and %q", got, &j.stderr, status, message)
	}
	if left, _ := os.ReadDir(j.tmp); len(left) > 0 {
		j.t.Errorf("left %v in the temporary folder", left)
	}
}

// stat returns a process's state and parent. One that is gone is a zombie.
func stat(pid int) (state string, parent int) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 2 || fields[0] == "X" {
		return dead, 0
	}
	parent, _ = strconv.Atoi(fields[1])
	return fields[0], parent
}

// The states of a process.
const (
	dead    = "Z"
	stopped = "T"
)

func childrenOf(parent int) []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if _, p := stat(pid); p == parent {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func awaitState(t *testing.T, want string, pids ...int) {
	t.Helper()
	deadline := time.Now().Add(hangTimeout)
	for _, pid := range pids {
		for state, _ := stat(pid); state != want; state, _ = stat(pid) {
			if time.Now().After(deadline) {
				t.Fatalf("process %d is in state %s, want %s", pid, state, want)
			}
			pause()
		}
	}
}

func pause() { time.Sleep(5 * time.Millisecond) }
