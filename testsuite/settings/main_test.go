//go:build linux

// Package settings tests how real processes read launchers' variables,
// configuration files and other libraries' settings.
package settings

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// rankArgument makes the test binary run as a rank. KEY=VALUE options may follow it.
const rankArgument = "rank"

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != rankArgument {
		defer procs.RemoveGoccl()
		m.Run()
		return
	}
	if err := runRank(context.Background(), os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runRank counts the job's ranks with an all-reduce, and prints the count.
func runRank(ctx context.Context, options []string) error {
	c, err := ccl.Init(ctx, ranks.Params(options...)...)
	if err != nil {
		return err
	}
	defer c.Close()
	count := []int32{1}
	if err := ccl.AllReduce(ctx, c, count, count, ccl.Sum); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d\n", c.Rank(), count[0])
	return nil
}

// rankCommand returns the command line of a rank.
func rankCommand(t *testing.T, options ...string) []string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return append([]string{self, rankArgument}, options...)
}

// process is a command that has been started.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs a command with the variables in env, which spaces separate. It inherits none but PATH.
func start(t *testing.T, env string, command ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &process{cmd: exec.CommandContext(ctx, command[0], command[1:]...)}
	p.cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, strings.Fields(env))
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// startEach starts n copies of a command under one job id. In env, # stands for the copy's number.
func startEach(t *testing.T, n int, env string, command ...string) []*process {
	t.Helper()
	env = "GOCCL_JOB_ID=" + rand.Text() + " " + env
	var all []*process
	for i := range n {
		all = append(all, start(t, strings.ReplaceAll(env, "#", strconv.Itoa(i)), command...))
	}
	return all
}

// succeeds waits for p, and checks that its standard output has the text.
func (p *process) succeeds(t *testing.T, text string) {
	t.Helper()
	err := p.cmd.Wait()
	if err != nil || !strings.Contains(p.stdout.String(), text) {
		t.Errorf("got %v, want success and %q:\n%s%s", err, text, &p.stdout, &p.stderr)
	}
}

// fails waits for p, and checks that its standard error has the text.
func (p *process) fails(t *testing.T, text string) {
	t.Helper()
	err := p.cmd.Wait()
	if err == nil || !strings.Contains(p.stderr.String(), text) {
		t.Errorf("got %v, want a failure that says %q:\n%s%s", err, text, &p.stdout, &p.stderr)
	}
}

// warned checks that p, which has ended, has a warning with the text on its standard error.
func (p *process) warned(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(p.stderr.String()) {
		if strings.Contains(line, "WARN") && strings.Contains(line, text) {
			return
		}
	}
	t.Errorf("want a warning with %q in:\n%s", text, &p.stderr)
}

// wantOneJob checks that the processes were the ranks of one job, in order.
func wantOneJob(t *testing.T, all []*process) {
	t.Helper()
	for rank, p := range all {
		p.succeeds(t, fmt.Sprintf("rank %d of %d\n", rank, len(all)))
	}
}

// writeFile returns the path of a new file that holds the text.
func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
