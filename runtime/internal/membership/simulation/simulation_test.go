package simulation

import (
	"flag"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"testing"
)

var (
	seedFlag  = flag.Int("seed", 0, "simulate only this seed, and print its trace")
	seedsFlag = flag.Int("seeds", 0, "simulate this many seeds")
)

// fullSeeds is how many seeds a full run simulates.
const fullSeeds = 5000

// violation is a failed check. The simulation panics with it.
type violation string

// simulate plays the run that a seed stands for. trace may be nil.
func simulate(seed int, planted plantedFault, trace io.Writer) error {
	w := newWorld(seed, trace)
	w.planted = planted
	s := pick(w, scenarios...)
	size := w.between(s.fewest, min(s.most, usual))
	if seed%500 == 0 {
		size = s.most
	} else if seed%100 == 0 {
		size = min(s.most, 32)
	}
	return w.try(s.name, size, s.play)
}

// try returns the first check that fails during play.
func (w *world) try(name string, size int, play func(*world, int)) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("%s, %d ranks, at %v: %s", name, size, w.now, r)
		default:
			err = fmt.Errorf("%s, %d ranks, at %v: %v\n%s", name, size, w.now, r, debug.Stack())
		}
	}()
	w.logf("%s, %d ranks, %+v", name, size, w.options)
	play(w, size)
	return nil
}

func TestSimulation(t *testing.T) {
	if *seedFlag != 0 {
		if err := simulate(*seedFlag, plantedFault{}, t.Output()); err != nil {
			t.Fatal(err)
		}
		return
	}
	seeds, failures := fullSeeds, 0
	if *seedsFlag != 0 {
		seeds = *seedsFlag
	} else if testing.Short() {
		seeds = 499
	}
	for seed := 1; seed <= seeds && failures < 10; seed++ {
		if err := simulate(seed, plantedFault{}, nil); err != nil {
			failures++
			t.Errorf("replay with -seed %d: %v", seed, err)
		}
	}
}

func TestSeedsReplay(t *testing.T) {
	for seed := 1; seed <= 30; seed++ {
		var first, second strings.Builder
		_, _ = simulate(seed, plantedFault{}, &first), simulate(seed, plantedFault{}, &second)
		if first.Len() == 0 || first.String() != second.String() {
			t.Errorf("seed %d gave traces that differ, of %d and %d bytes", seed, first.Len(), second.Len())
		}
	}
}
