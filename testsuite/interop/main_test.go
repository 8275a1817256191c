//go:build interop && linux

// Package interop runs jobs under the real launchers and PyTorch, and loads NCCL, on
// hosts made of network namespaces. `make interop` runs it, and the first run installs
// those into the user's cache folder.
package interop

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// The programs that tests start.
var goccl, rank string

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "rank" {
		rankMain()
		return
	}
	defer procs.RemoveGoccl()
	var err error
	if goccl, err = procs.BuildGoccl(); err != nil {
		log.Panic(err)
	}
	rank = filepath.Join(filepath.Dir(goccl), "rank")
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, rank)
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// rankMain checks an all-reduce, and prints its rank and host.
func rankMain() {
	ctx := context.Background()
	comm, err := ccl.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer comm.Close()
	n := int32(comm.Size())
	sums := slices.Repeat([]int32{int32(comm.Rank()) + 1}, 100_000)
	if err := ccl.AllReduce(ctx, comm, sums, sums, ccl.Sum); err != nil {
		log.Fatal(err)
	}
	if slices.Min(sums) != n*(n+1)/2 || slices.Max(sums) != sums[0] {
		log.Fatal("the sum is wrong")
	}
	host, _ := os.Hostname()
	fmt.Printf("rank %d of %d on %s\n", comm.Rank(), n, host)
}

// Variables that tests give to commands.
const token = "GOCCL_TOKEN=a-secret-for-tests"

// process is a running command.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	out bytes.Buffer
}

// start runs a command on h. Leading words of the form NAME=VALUE are its
// variables, and it inherits none.
func start(t *testing.T, h *hosts.Host, words ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	p := &process{t: t, cmd: h.Command(ctx, words[program], words[program+1:]...)}
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = append([]string{"PATH=" + filepath.Dir(goccl) + ":/usr/bin:/usr/sbin:/bin", "HOME=" + p.cmd.Dir, "GOCCL_CONNECT_TIMEOUT=90s"}, words[:program]...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = &p.out, &p.out, time.Second
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait()
	})
	return p
}

// output waits for the processes to succeed, and returns all that they printed.
func output(processes ...*process) string {
	t := processes[0].t
	t.Helper()
	var all strings.Builder
	for _, p := range processes {
		if err := p.cmd.Wait(); err != nil {
			t.Errorf("%q: %v\n%s", p.cmd.Args[5:], err, &p.out)
		}
		all.Write(p.out.Bytes())
	}
	if t.Failed() {
		t.FailNow()
	}
	return all.String()
}

// wantFailure waits for p to fail with text in its output.
func wantFailure(p *process, text string) {
	p.t.Helper()
	if err := p.cmd.Wait(); err == nil || !strings.Contains(p.out.String(), text) {
		p.t.Errorf("got %v, want a failure that says %q:\n%s", err, text, &p.out)
	}
}

var rankLine = regexp.MustCompile(`rank \d+ of \d+ on host\d+`)

// wantRanks checks that out comes from one job, whose rank i ran on host placement[i].
func wantRanks(t *testing.T, out string, placement ...int) {
	t.Helper()
	var want []string
	for r, host := range placement {
		want = append(want, fmt.Sprintf("rank %d of %d on host%d", r, len(placement), host))
	}
	if got := rankLine.FindAllString(out, -1); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("want %q in:\n%s", want, out)
	}
}

// bench returns the words followed by a short benchmark.
func bench(words ...string) []string {
	return slices.Concat(words, []string{goccl, "bench", "allreduce", "-b", "8", "-e", "64K", "-f", "64", "--iters", "2", "-w", "0"})
}

// wantBench checks that out holds one table, of a job with n ranks.
func wantBench(t *testing.T, out string, n int) {
	t.Helper()
	if strings.Count(out, "# goccl bench") != 1 || !strings.Contains(out, fmt.Sprintf("allreduce: ranks %d,", n)) {
		t.Errorf("want one table for %d ranks in:\n%s", n, out)
	}
}
