//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
)

// A program is random calls on overlapping communicators. All ranks follow one
// list of steps, and leave out those on communicators that they are not in.
type program struct {
	seed   uint64
	splits []split
	steps  []step
}

// A split makes communicator i+1 from an earlier one; communicator 0 is the job's.
type split struct {
	parent       int
	colors, keys []int // by rank in the job
}

type issueMode int

const (
	blocking issueMode = iota
	grouped
	started
)

type step struct {
	comm  int
	mode  issueMode
	calls []oracle.Call
}

// randomJob derives everything from the seed, the rank count too.
func randomJob(seed uint64) job {
	random := rand.New(rand.NewPCG(seed, 0))
	n := 2 + int(seed%(maxRanks-1))
	hosts := make([]byte, n)
	for rank, numHosts := 0, 1+random.IntN(3); rank < n; rank++ {
		hosts[rank] = 'a' + byte(random.IntN(numHosts))
	}
	var settings []string
	if random.IntN(2) == 0 {
		settings = append(settings, fmt.Sprint("GOCCL_BUFFSIZE=", bufferPerPeer*(n-1)))
	}
	if all := tuning.Algorithms(); random.IntN(2) == 0 {
		settings = append(settings, "GOCCL_ALGO="+all[random.IntN(len(all))].String())
	}

	p := randomProgram(seed, n)
	return job{name: fmt.Sprint("seed=", seed), hosts: string(hosts), settings: settings, run: func(ctx context.Context, c *ccl.Comm) error {
		if err := p.run(ctx, c); err != nil {
			return fmt.Errorf("%w\nreplay with: go test ./testsuite/conformance -run RandomProgram -seed %d", err, seed)
		}
		return nil
	}}
}

func randomProgram(seed uint64, n int) program {
	p, random := program{seed: seed}, rand.New(rand.NewPCG(seed, 1<<32))
	for i := range 4 {
		s := split{parent: random.IntN(i + 1)}
		for range n {
			s.colors = append(s.colors, []int{ccl.NoColor, 0, 0, 0, 0, 0, 7, 7}[random.IntN(8)])
			s.keys = append(s.keys, random.IntN(5)-2)
		}
		p.splits = append(p.splits, s)
	}
	for range 80 {
		p.steps = append(p.steps, randomStep(random, len(p.splits)+1))
	}
	return p
}

func randomStep(random *rand.Rand, comms int) step {
	s, forms := step{comm: random.IntN(comms), mode: issueMode(random.IntN(3))}, oracle.Forms()
	for range 1 + random.IntN(3) {
		form, repeats := forms[random.IntN(len(forms))], 1
		switch random.IntN(6) {
		case 0: // fused, if small and in a group
			form, repeats = oracle.Form{Collective: tuning.AllReduce}, 2+random.IntN(4)
		case 1:
			form, repeats = oracle.Form{Collective: tuning.Send, Tagged: true, BySendRecv: random.IntN(2) == 0}, 1+random.IntN(3)
		}
		calls := form.Calls()
		call := calls[random.IntN(len(calls))]
		for range repeats {
			call.Count = random.IntN(1 + 1<<random.IntN(16)/call.Type.Size())
			call.Root, call.InPlace, call.Alloc = random.IntN(1<<10), random.IntN(2) == 0, random.IntN(16) == 0
			call.Seed = 1 + len(s.calls) + 16*random.IntN(1<<10) // a tag that is unique in the step
			s.calls = append(s.calls, call)
		}
	}
	return s
}

func (p program) run(ctx context.Context, c *ccl.Comm) (err error) {
	comms := []*ccl.Comm{c}
	defer func() {
		for _, sub := range comms[1:] {
			if err != nil {
				sub.Abort()
			}
			err = errors.Join(err, sub.Close())
		}
	}()
	for _, s := range p.splits {
		var sub *ccl.Comm
		if parent := comms[s.parent]; parent != nil {
			if sub, err = parent.Split(ctx, s.colors[c.Rank()], s.keys[c.Rank()]); err != nil {
				return err
			}
		}
		comms = append(comms, sub)
	}

	// Each rank decides for itself when to wait, and in what order to post its tags.
	private := rand.New(rand.NewPCG(p.seed, uint64(1+c.Rank())))
	var waits []func() error
	waitUntil := func(left int) error {
		for len(waits) > left {
			i := private.IntN(len(waits))
			if err := waits[i](); err != nil {
				return err
			}
			waits = slices.Delete(waits, i, i+1)
		}
		return nil
	}
	for i, s := range p.steps {
		if comms[s.comm] == nil {
			continue
		}
		wait, err := s.run(ctx, comms[s.comm], private)
		if err != nil {
			return fmt.Errorf("step %d, on communicator %d: %w", i, s.comm, err)
		}
		if wait != nil {
			waits = append(waits, wait)
		}
		if err := waitUntil(private.IntN(8)); err != nil {
			return err
		}
	}
	return waitUntil(0)
}

// run checks the step, or starts it and returns a function that waits for it and checks it.
func (s step) run(ctx context.Context, c *ccl.Comm, private *rand.Rand) (wait func() error, err error) {
	trials := make([]*oracle.Trial, len(s.calls))
	var tagged []int
	for i, call := range s.calls {
		call.Root %= c.Size()
		if trials[i], err = call.Prepare(c); err != nil {
			return nil, err
		}
		if call.Tagged && s.mode != blocking {
			tagged = append(tagged, i)
		}
	}
	private.Shuffle(len(tagged), func(i, j int) { trials[tagged[i]], trials[tagged[j]] = trials[tagged[j]], trials[tagged[i]] })

	issue := func(g *ccl.Comm) error {
		for _, trial := range trials {
			if err := trial.Issue(ctx, g); err != nil {
				return err
			}
		}
		return nil
	}
	finish := func(err error) error {
		var errs []error
		for _, trial := range trials {
			errs = append(errs, trial.Finish(err))
		}
		return errors.Join(errs...)
	}
	switch s.mode {
	case blocking:
		return nil, finish(issue(c))
	case grouped:
		return nil, finish(c.Group(ctx, issue))
	}
	work := c.Start(ctx, issue)
	return func() error { return finish(work.Wait()) }, nil
}
