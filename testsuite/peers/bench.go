//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/testsuite/internal/netns"
)

const (
	warmupBatches = 2
	timedBatches  = 9
	runLimit      = 10 * time.Minute // for one library in one round
)

// library is goccl or an MPI, with what has been measured of it.
type library struct {
	name   string
	longer int     // bytes added to each size
	cpus   [][]int // each rank's CPUs
	// commands returns the processes that run the loop on all ranks.
	commands func(ctx context.Context, dir runDir) []*exec.Cmd

	version string
	clock   []float64 // nanoseconds that an empty timed region takes, per rank and round
	batches [][]batch // per step, the timed ones
	trips   []batch   // a cache line's round trips
}

// batch is in nanoseconds.
type batch struct {
	time          float64 // per call
	before, after float64 // the distance between the ranks' cores, or 0 if ranks shared one
}

// bench is what the runs of all libraries have in common.
type bench struct {
	options
	dir   string  // a temporary folder, which keeps the builds of earlier benches
	self  string  // this executable
	cores [][]int // the CPUs that the ranks may use, by core
	cpus  [][]int // those of each bound rank
	hosts []*netns.Host
}

func newBench(opts options, dir string) (*bench, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	host, err := topo.Load("")
	if err != nil {
		return nil, err
	}
	b := &bench{options: opts, dir: dir, self: self, cores: host.CoresOf(topo.Affinity())}
	if opts.onlyCores > 0 {
		b.cores = b.cores[:min(opts.onlyCores, len(b.cores))]
		for i, cpus := range b.cores {
			b.cores[i] = cpus[:1]
		}
	}
	if opts.coresEach > 0 {
		b.cpus, err = placeOnCores(b.cores, opts.ranks, opts.coresEach)
		return b, err
	}
	b.cpus = place(b.cores, opts.ranks)
	return b, nil
}

// allowed returns how many CPUs the ranks may use.
func (b *bench) allowed() int { return len(allCPUs(b.cores)) }

// gocclCPUs returns the CPUs of each of goccl's ranks.
func (b *bench) gocclCPUs() [][]int {
	if b.unbound {
		return unbound(b.cores, b.ranks)
	}
	return b.cpus
}

// bound returns a command line that runs args on cpus.
func (b *bench) bound(cpus []int, args ...string) []string {
	list, _ := json.Marshal(cpus)
	return append([]string{b.self, bindMode, string(list)}, args...)
}

// variants returns goccl's rivals that are not MPIs: each forced algorithm, each form, or a group and its calls one by one.
func (b *bench) variants() []*library {
	if b.group == 0 {
		var libraries []*library
		if b.forced {
			for _, a := range algorithmsOf(b.collectives[0].name) {
				libraries = append(libraries, b.goccl(a.String(), style{Memory: b.memory}, string(param.Algo)+"="+a.String()))
			}
		}
		for i := 0; b.forms && i < len(forms); i++ {
			libraries = append(libraries, b.goccl(forms[i], style{Memory: b.memory, Form: forms[i]}))
		}
		return libraries
	}
	return []*library{
		b.goccl("grouped", style{Memory: b.memory, Pieces: b.group, Grouped: true}),
		b.goccl("ungrouped", style{Memory: b.memory, Pieces: b.group}),
	}
}

// limit returns what the hardware allows, or nil if goccl is compared only with itself.
func (b *bench) limit() *library {
	switch {
	case b.group > 0 || b.forced || b.forms || b.Hosts > 0:
		return nil
	case b.TCP:
		return b.gocclRanks(streamLimit, b.cpus, goLoop(b.self, style{Limit: streamLimit}))
	}
	cpus := b.cpus
	if b.ranks > b.allowed() { // One process on each CPU does the work of all ranks.
		cpus = place(b.cores, b.allowed())
	}
	return b.gocclRanks(copyLimit, cpus, goLoop(b.self, style{Limit: copyLimit}))
}

func (b *bench) goccl(name string, s style, settings ...string) *library {
	lib := b.gocclRanks(name, b.gocclCPUs(), goLoop(b.self, s), settings...)
	if s.Form == oddForm {
		lib.longer = elementSize
	}
	return lib
}

// goLoop returns the command line on which a build of this command runs the Go loop.
func goLoop(program string, s style) []string {
	styleJSON, _ := json.Marshal(s)
	return []string{program, loopMode, string(styleJSON)}
}

// gocclRanks returns a library whose ranks form a goccl job. Each runs loop, with the run's folder as the last argument.
func (b *bench) gocclRanks(name string, cpus [][]int, loop []string, settings ...string) *library {
	commands := func(ctx context.Context, dir runDir) []*exec.Cmd {
		env := append(slices.Concat(os.Environ(), b.networkSettings(), settings),
			string(param.Size)+"="+strconv.Itoa(len(cpus)),
			string(param.JobID)+"="+rand.Text(),
			string(param.Token)+"="+rand.Text())
		var cmds []*exec.Cmd
		for rank := range cpus {
			args := append(b.bound(cpus[rank], loop...), string(dir))
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			if len(b.hosts) > 0 {
				cmd = b.hosts[b.hostOf(rank, b.ranks)].Command(ctx, args[0], args[1:]...)
			}
			cmd.Env = append(slices.Clone(env), string(param.Rank)+"="+strconv.Itoa(rank))
			cmds = append(cmds, cmd)
		}
		return cmds
	}
	return &library{name: name, cpus: cpus, commands: commands}
}

// plan returns rank's plan, which has the chosen ones of the steps. There is one for each size of each collective.
func (b *bench) plan(lib *library, rank int, chosen []int) plan {
	var all []step
	for _, c := range b.collectives {
		for _, size := range c.sizes(b.sizes) {
			s := c.step(size*max(b.group, 1)+lib.longer, rank, b.ranks)
			if lib.name == copyLimit || lib.name == streamLimit {
				s = limitStep(lib.name, c, size, b.ranks, len(lib.cpus))
			}
			s.repeat(cmp.Or(b.backToBack, suitedCalls(size)), b.ranks)
			s.dstOffset, s.srcOffset = b.seed.offsets(size, rank)
			all = append(all, s)
		}
	}
	p := plan{oversubscribed: len(lib.cpus) > b.allowed(), batches: warmupBatches + timedBatches, batch: b.batch}
	for _, i := range chosen {
		p.steps = append(p.steps, all[i])
	}
	return p
}

// allSteps returns the index of every step.
func (b *bench) allSteps() (steps []int) {
	for _, c := range b.collectives {
		for range c.sizes(b.sizes) {
			steps = append(steps, len(steps))
		}
	}
	return steps
}

// measureRounds measures the libraries in turn, and limit unless it is nil. In the extra rounds, it repeats only
// the steps that cannot yet be compared within one placement.
func (b *bench) measureRounds(ctx context.Context, libraries []*library, limit *library, progress io.Writer) error {
	all := libraries
	if limit != nil {
		all = append(slices.Clone(all), limit)
	}
	for round := range b.rounds + b.extraRounds {
		steps := b.allSteps()
		if round < b.rounds {
			fmt.Fprintf(progress, "round %d of %d\n", round+1, b.rounds)
		} else {
			found := placements(libraries, b.ranks)
			steps = slices.DeleteFunc(steps, func(step int) bool { return !fullest(found, libraries, step).mixed })
			if len(steps) == 0 {
				break
			}
			fmt.Fprintf(progress, "another round of %d cases, since the cores moved\n", len(steps))
		}
		first := round % len(all)
		for _, lib := range slices.Concat(all[first:], all[:first]) {
			if err := b.measure(ctx, lib, steps); err != nil {
				return fmt.Errorf("%s: %w", lib.name, err)
			}
		}
	}
	return nil
}

// suitedCalls returns how many calls of size bytes go back to back: 100 small ones, or those that add up to 16 MiB.
func suitedCalls(size int) int { return min(max(16<<20/max(size, 1), 1), 100) }

// measure runs the loop once over the chosen steps, and adds its batches to lib.
func (b *bench) measure(ctx context.Context, lib *library, chosen []int) error {
	path, err := os.MkdirTemp(b.dir, "run-")
	if err != nil {
		return err
	}
	dir := runDir(path)
	if err := os.WriteFile(dir.sharedPagePath(), make([]byte, sharedPageSize), 0o600); err != nil {
		return err
	}
	plans := make([]plan, len(lib.cpus))
	for rank := range plans {
		plans[rank] = b.plan(lib, rank, chosen)
		if err := dir.writePlan(rank, plans[rank]); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit, fmt.Errorf("no result after %v; try other --peers, fewer --collectives or smaller --sizes", runLimit))
	defer cancel()
	if err := runAll(ctx, func(ctx context.Context) []*exec.Cmd { return lib.commands(ctx, dir) }); err != nil {
		return err
	}

	records := make([]record, len(plans))
	for rank := range records {
		if records[rank], err = dir.readRecord(rank, plans[rank]); err != nil {
			return err
		}
		foreign := func(cpu int) bool { return !slices.Contains(lib.cpus[rank], cpu) }
		if got := records[rank].CPUs; slices.ContainsFunc(got, foreign) {
			return fmt.Errorf("rank %d moved from CPUs %v to %v", rank, lib.cpus[rank], got)
		}
	}
	lib.add(records, chosen)
	return nil
}

// add takes in the records of all ranks of one run of the chosen steps. The first run has them all.
func (lib *library) add(records []record, chosen []int) {
	lib.version = records[0].Version
	for _, r := range records {
		lib.clock = append(lib.clock, r.Clock)
	}
	if lib.batches == nil {
		lib.batches = make([][]batch, len(records[0].Batches))
	}
	for step, batches := range records[0].Batches {
		distances := records[0].Distances[step]
		for i := warmupBatches; i < len(batches); i++ {
			slowest := 0.0
			for _, r := range records {
				slowest = max(slowest, r.Batches[step][i])
			}
			lib.batches[chosen[step]] = append(lib.batches[chosen[step]], batch{slowest, distances[i-1], distances[i]})
			if trips := records[0].Trips; trips != nil {
				lib.trips = append(lib.trips, batch{trips[step*len(batches)+i], distances[i], distances[i]})
			}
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
	out = bytes.TrimSpace(out)
	if len(out) > 0 {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return err
}
