// Package process tests ranks that are real processes: copies of the test
// binary, each playing a role.
package process

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

const roleFlag = "-role="

// outcome is the last line that a rank prints.
type outcome struct {
	Code    errcode.Code
	Ranks   []int
	Message string
}

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || !strings.HasPrefix(os.Args[1], roleFlag) {
		os.Exit(m.Run())
	}
	var o outcome
	if err := roles[strings.TrimPrefix(os.Args[1], roleFlag)](context.Background()); err != nil {
		o.Message = err.Error()
		if e, ok := errors.AsType[*ccl.Error](err); ok {
			o.Code, o.Ranks = e.Code, e.Ranks
		}
	}
	_ = json.NewEncoder(os.Stdout).Encode(o)
}

// job starts ranks with one job id.
type job struct {
	t    *testing.T
	size int
	env  []string
	attr syscall.SysProcAttr
}

func newJob(t *testing.T, size int, env ...string) *job {
	env = append([]string{"GOCCL_JOB_ID=" + rand.Text(), "HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, env...)
	return &job{t: t, size: size, env: env, attr: syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}}
}

// rank is a running process, which is killed with the test or after a minute.
type rank struct {
	t     *testing.T
	name  string
	cmd   *exec.Cmd
	stdin io.WriteCloser
	lines *bufio.Scanner
}

func (j *job) try(number int, role string, env ...string) (*rank, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(j.t.Context(), time.Minute)
	j.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, roleFlag+role)
	cmd.Env = slices.Concat(j.env, []string{fmt.Sprint("GOCCL_RANK=", number), fmt.Sprint("GOCCL_SIZE=", j.size)}, env)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &j.attr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	j.t.Cleanup(func() { _ = cmd.Wait() })
	return &rank{j.t, fmt.Sprint("rank ", number), cmd, stdin, bufio.NewScanner(stdout)}, nil
}

func (j *job) start(number int, role string, env ...string) *rank {
	j.t.Helper()
	r, err := j.try(number, role, env...)
	if err != nil {
		j.t.Fatal(err)
	}
	return r
}

func (j *job) startAll(role string) []*rank {
	j.t.Helper()
	var all []*rank
	for number := range j.size {
		all = append(all, j.start(number, role))
	}
	return all
}

func (r *rank) line() string {
	r.t.Helper()
	if !r.lines.Scan() {
		r.t.Fatalf("%s ended without a word", r.name)
	}
	return r.lines.Text()
}

// await reads a line that the role prints on its way.
func (r *rank) await(want string) {
	r.t.Helper()
	if got := r.line(); got != want {
		r.t.Fatalf("%s said %q, want %q", r.name, got, want)
	}
}

func (r *rank) signal(s syscall.Signal) {
	r.t.Helper()
	if err := r.cmd.Process.Signal(s); err != nil {
		r.t.Fatal(err)
	}
}

// proc is the path of one of the rank's files under /proc.
func (r *rank) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", r.cmd.Process.Pid, name) }

func (r *rank) outcome() outcome {
	r.t.Helper()
	_ = r.stdin.Close()
	var o outcome
	if line := r.line(); json.Unmarshal([]byte(line), &o) != nil {
		r.t.Fatalf("%s said %q", r.name, line)
	}
	return o
}

func succeed(all ...*rank) {
	for _, r := range all {
		r.t.Helper()
		if o := r.outcome(); o.Message != "" {
			r.t.Errorf("%s: %s", r.name, o.Message)
		}
	}
}

func fail(code errcode.Code, blamed []int, phrase string, all ...*rank) {
	for _, r := range all {
		r.t.Helper()
		if o := r.outcome(); o.Code != code || !slices.Equal(o.Ranks, blamed) || !strings.Contains(o.Message, phrase) {
			r.t.Errorf("%s got %q, blaming %v; want %s, blaming %v, with %q", r.name, o.Message, o.Ranks, code.String(), blamed, phrase)
		}
	}
}
