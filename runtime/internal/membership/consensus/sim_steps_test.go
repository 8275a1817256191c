package consensus

import (
	"fmt"
	"io"
	"testing"
)

// blow is a fault that befalls one rank.
type blow struct {
	name   string
	strike func(*world, *process)
}

var blows = []blow{
	{"exit", func(_ *world, p *process) { p.exit() }},
	{"exit while sending", func(w *world, p *process) {
		p.dying = true
		w.after(w.Patience, p.exit)
	}},
	{"stall", func(w *world, p *process) {
		p.stop()
		w.after(2*w.Patience, p.resume)
	}},
	{"delay", func(w *world, p *process) {
		p.lag = w.Patience / 4
		w.fault("%d lags by %v", p.rank, p.lag)
	}},
	{"partition", func(w *world, p *process) { w.partition([]int{p.rank}, w.others(p.rank)) }},
	{"deafness", func(w *world, p *process) { w.cut(w.others(p.rank), []int{p.rank}) }},
}

// Rank 0 exits in the middle of a call. One more rank is struck after each
// message of the recovery in turn, and the other three must go on.
func TestFaultAtEachStep(t *testing.T) {
	for _, b := range blows {
		t.Run(b.name, func(t *testing.T) {
			for seed := 1; seed <= 8; seed++ {
				for step, over := 0, false; !over; step++ {
					play := func(trace io.Writer) error {
						return newWorld(seed, trace).try(fmt.Sprint("step ", step), 5, func(w *world, size int) {
							over = w.strikeAt(step, b, 1+seed%(size-1))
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

// strikeAt reports whether the recovery was over before the step.
func (w *world) strikeAt(step int, b blow, victim int) (over bool) {
	w.boot([]int{0, 0, 1, 2, 3})
	w.ranks[0].exit()
	before := w.steps
	w.runSteps(step, w.round())
	over = w.steps < before+step
	b.strike(w, w.ranks[victim])
	w.run(w.round())
	w.settle(w.round())
	w.expectFate(Member, w.others(0, victim))
	return over
}
