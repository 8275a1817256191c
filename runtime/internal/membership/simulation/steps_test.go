package simulation

import (
	"fmt"
	"io"
	"testing"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
)

// stepFault is a fault of one rank.
type stepFault struct {
	name   string
	inject func(*world, *process)
}

var stepFaults = []stepFault{
	{"exit", func(_ *world, p *process) { p.exit() }},
	{"exit while sending", func(w *world, p *process) {
		p.dying = true
		w.after(w.Timeout, p.exit)
	}},
	{"stall", func(w *world, p *process) {
		p.stop()
		w.after(2*w.Timeout, p.resume)
	}},
	{"delay", func(w *world, p *process) {
		p.lag = w.Timeout / 4
		w.fault("%d lags by %v", p.rank, p.lag)
	}},
	{"partition", func(w *world, p *process) { w.partition([]int{p.rank}, w.others(p.rank)) }},
	{"one-way partition", func(w *world, p *process) { w.cut(w.others(p.rank), []int{p.rank}) }},
}

// Rank 0 exits in the middle of a call. One more rank gets a fault after each
// message of the recovery in turn, and the other three must go on.
func TestFaultAtEachStep(t *testing.T) {
	for _, f := range stepFaults {
		t.Run(f.name, func(t *testing.T) {
			for seed := 1; seed <= 8; seed++ {
				for step, over := 0, false; !over; step++ {
					play := func(trace io.Writer) error {
						return newWorld(seed, trace).try(fmt.Sprint("step ", step), 5, func(w *world, size int) {
							over = w.injectAt(step, f, 1+seed%(size-1))
						})
					}
					if play(nil) != nil {
						t.Fatal(play(t.Output()))
					}
				}
			}
		})
	}
}

// injectAt reports whether the recovery was over before the step.
func (w *world) injectAt(step int, f stepFault, victim int) (over bool) {
	w.startAndRun([]int{0, 0, 1, 2, 3})
	w.ranks[0].exit()
	before := w.steps
	w.runSteps(step, w.recoveryTime())
	over = w.steps < before+step
	f.inject(w, w.ranks[victim])
	w.run(w.recoveryTime())
	w.settle(w.recoveryTime())
	w.expectStatus(consensus.Member, w.others(0, victim))
	return over
}
