//go:build linux

package conformance

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

var (
	seed     = flag.Uint64("seed", 0, "run only the random program with this seed")
	programs = flag.Uint64("programs", 24, "how many random programs to run")

	// These make the test binary one rank of a suite.
	suiteFlag = flag.String("rank.suite", "", "internal")
	rankFlag  = flag.Int("rank.number", 0, "internal")
	sizeFlag  = flag.Int("rank.size", 0, "internal")
)

// suites has the suites by name. Each returns its jobs for n ranks.
var suites = map[string]func(n int) []job{
	"table": tableJobs, "programs": programJobs, "tcp": tcpJobs, "soak": soakJobs,
	"contiguous": realJobs(contiguous, 2), "interleaved": realJobs(interleaved, 4),
}

// sampleIfShort keeps every job of up to 3 ranks under -short, and a few of the larger.
func sampleIfShort(jobs []job, n int) (kept []job) {
	for i, j := range jobs {
		if !testing.Short() || n <= 3 || (i+n)%(3*n) == 0 {
			kept = append(kept, j)
		}
	}
	return kept
}

var rows = sync.OnceValue(table)

func tableJobs(n int) (jobs []job) {
	for _, r := range rows()[n] {
		jobs = append(jobs, r.job())
	}
	return sampleIfShort(jobs, n)
}

// tcpJobs returns the table's jobs with shared memory turned off. Every fourth uses TLS.
func tcpJobs(n int) (jobs []job) {
	for _, r := range rows()[n] {
		j := r.job().with("GOCCL_SHM_DISABLE=true")
		if len(jobs)%4 == 0 {
			j = j.with("GOCCL_TLS=true")
		}
		jobs = append(jobs, j)
	}
	return sampleIfShort(jobs, n+3) // each takes longer than on shared memory
}

func (j job) with(setting string) job {
	j.name += "," + setting
	j.settings = append(slices.Clone(j.settings), setting)
	return j
}

func programJobs(n int) (jobs []job) {
	first, last := uint64(1), *programs
	if testing.Short() {
		last /= 3
	}
	if *seed != 0 {
		first, last = *seed, *seed
	}
	for s := first; s <= last; s++ {
		if j := randomJob(s); len(j.hosts) == n {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func TestTableInOneProcess(t *testing.T)            { inOneProcess(t, "table") }
func TestTableAcrossProcesses(t *testing.T)         { acrossProcesses(t, "table") }
func TestTableOnTCPAlone(t *testing.T)              { inOneProcess(t, "tcp") }
func TestRandomProgramInOneProcess(t *testing.T)    { inOneProcess(t, "programs") }
func TestRandomProgramAcrossProcesses(t *testing.T) { acrossProcesses(t, "programs") }

// options includes a timeout, which ends a hung job long before the test binary's own.
func (j job) options(more ...string) []ccl.Option {
	return ranks.Params(slices.Concat(j.settings, more, []string{"GOCCL_TIMEOUT=job=60s"})...)
}

func inOneProcess(t *testing.T, suite string) {
	for n := 1; n <= maxRanks; n++ {
		for _, j := range suites[suite](n) {
			t.Run(j.name, func(t *testing.T) {
				ccltest.Job{Hosts: strings.Split(j.hosts, ""), Options: j.options()}.Run(t, j.run)
			})
		}
	}
}

// acrossProcesses starts n processes once for all the jobs of n ranks.
func acrossProcesses(t *testing.T, suite string) {
	for n := 1; n <= maxRanks; n++ {
		if len(suites[suite](n)) > 0 {
			t.Run(fmt.Sprint(n, " ranks"), func(t *testing.T) {
				runProcesses(t, suite, slices.Repeat([]starter{exec.CommandContext}, n), "GOCCL_JOB_ID="+rand.Text())
			})
		}
	}
}

type starter = func(ctx context.Context, program string, args ...string) *exec.Cmd

// runProcesses runs a suite in a process for each rank.
func runProcesses(t *testing.T, suite string, starters []starter, env ...string) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	env = append(env, "HOME="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	var running sync.WaitGroup
	for rank, command := range starters {
		cmd := command(ctx, self, "-rank.suite="+suite, fmt.Sprint("-rank.number=", rank), fmt.Sprint("-rank.size=", len(starters)),
			fmt.Sprint("-test.short=", testing.Short()), fmt.Sprint("-seed=", *seed), fmt.Sprint("-programs=", *programs), fmt.Sprint("-soak=", *soakTime))
		cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		running.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("rank %d: %v\n%s", rank, err, out)
				time.AfterFunc(time.Second, cancel) // the others may be waiting for the next job
			} else if len(out) > 0 {
				t.Logf("rank %d: %s", rank, out)
			}
		})
	}
	running.Wait()
}

func TestMain(m *testing.M) {
	flag.Parse()
	if *suiteFlag == "" {
		os.Exit(m.Run())
	}
	for _, j := range suites[*suiteFlag](*sizeFlag) {
		if err := j.runAs(context.Background(), *rankFlag); err != nil {
			fmt.Printf("%s: %v\n", j.name, err)
			os.Exit(1)
		}
	}
}

func (j job) runAs(ctx context.Context, rank int) error {
	place := []string{fmt.Sprint("GOCCL_RANK=", rank), fmt.Sprint("GOCCL_SIZE=", len(j.hosts))}
	if !j.real {
		place = append(place, "GOCCL_HOST_ID="+j.hosts[rank:rank+1])
	}
	c, err := ccl.Init(ctx, j.options(place...)...)
	if err != nil {
		return err
	}
	for rank, host := range c.Hosts() {
		if slices.Index(c.Hosts(), host) != strings.IndexByte(j.hosts, j.hosts[rank]) {
			return fmt.Errorf("the ranks are on hosts %v", c.Hosts())
		}
	}
	if err := j.run(ctx, c); err != nil {
		return err
	}
	return c.Close()
}
