//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/param"
)

const (
	batchTime     = 10 * time.Millisecond
	warmupBatches = 2
	timedBatches  = 9
	runLimit      = 10 * time.Minute // for one library in one round
)

// library is goccl or an MPI, with what has been measured of it.
type library struct {
	name string
	// commands returns the processes that run the loop on all ranks.
	commands func(ctx context.Context, plan []string) []*exec.Cmd

	version string
	clock   []float64 // nanoseconds that an empty timed region takes, per rank and round
	batches [][]batch // per size, the timed ones
}

// batch is in nanoseconds.
type batch struct {
	time          float64 // per call
	before, after float64 // the distance between the ranks' cores
}

// bench is what the runs of all libraries have in common.
type bench struct {
	options
	dir     string  // a temporary folder
	self    string  // this executable
	allowed int     // how many CPUs the tool may use
	cpus    [][]int // each rank's CPUs
}

func newBench(opts options, dir string) (*bench, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	allowed, err := allowedCPUs()
	if err != nil {
		return nil, err
	}
	return &bench{options: opts, dir: dir, self: self, allowed: len(allowed), cpus: place(allowed, coreOf, opts.ranks)}, nil
}

// bound returns a command line that runs args on rank's CPUs.
func (b *bench) bound(rank int, args ...string) []string {
	list, _ := json.Marshal(b.cpus[rank])
	return append([]string{b.self, bindMode, string(list)}, args...)
}

func (b *bench) goccl() *library {
	commands := func(ctx context.Context, plan []string) []*exec.Cmd {
		env := append(os.Environ(),
			string(param.Size)+"="+strconv.Itoa(b.ranks),
			string(param.JobID)+"="+rand.Text(),
			string(param.Token)+"="+rand.Text())
		var cmds []*exec.Cmd
		for rank := range b.ranks {
			args := append(b.bound(rank, b.self, loopMode, b.memory), plan...)
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			cmd.Env = append(slices.Clone(env), string(param.Rank)+"="+strconv.Itoa(rank))
			cmds = append(cmds, cmd)
		}
		return cmds
	}
	return &library{name: "goccl", commands: commands}
}

// measure runs the loop once and adds its batches to lib.
func (b *bench) measure(ctx context.Context, lib *library) error {
	dir, err := os.MkdirTemp(b.dir, "run-")
	if err != nil {
		return err
	}
	p := plan{
		dir:     dir,
		crowded: b.ranks > b.allowed,
		batches: warmupBatches + timedBatches,
		batch:   batchTime,
		sizes:   b.sizes,
	}
	if err := os.WriteFile(p.boardPath(), make([]byte, boardSize), 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit, fmt.Errorf("no result after %v; try other --peers or smaller --sizes", runLimit))
	defer cancel()
	if err := runAll(ctx, func(ctx context.Context) []*exec.Cmd { return lib.commands(ctx, p.args()) }); err != nil {
		return err
	}

	records := make([]record, b.ranks)
	for rank := range records {
		if records[rank], err = p.readRecord(rank); err != nil {
			return err
		}
		if got := records[rank].CPUs; !slices.Equal(got, b.cpus[rank]) {
			return fmt.Errorf("rank %d moved from CPUs %v to %v", rank, b.cpus[rank], got)
		}
	}
	lib.add(records)
	return nil
}

// add takes in the records of all ranks of one run.
func (lib *library) add(records []record) {
	lib.version = records[0].Version
	for _, r := range records {
		lib.clock = append(lib.clock, r.Clock)
	}
	if lib.batches == nil {
		lib.batches = make([][]batch, len(records[0].Batches))
	}
	for size, batches := range records[0].Batches {
		distances := records[0].Distances[size]
		for i := warmupBatches; i < len(batches); i++ {
			slowest := 0.0
			for _, r := range records {
				slowest = max(slowest, r.Batches[size][i])
			}
			lib.batches[size] = append(lib.batches[size], batch{slowest, distances[i-1], distances[i]})
		}
	}
}

// runAll runs commands together. The first to fail ends the others, and gives
// the error.
func runAll(ctx context.Context, commands func(context.Context) []*exec.Cmd) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	for _, cmd := range commands(ctx) {
		// SIGTERM lets mpiexec end its ranks and remove its files.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = 5 * time.Second
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
		running.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				fail(withOutput(err, out))
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// withOutput adds what a failed command printed to its error.
func withOutput(err error, out []byte) error {
	if out = bytes.TrimSpace(out); len(out) > 0 {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return err
}
