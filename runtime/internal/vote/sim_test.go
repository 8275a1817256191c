package vote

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

// violation is a broken promise. The simulation panics with it.
type violation string

// simulate plays the run that a seed stands for. trace may be nil.
func simulate(seed int, trace io.Writer) (err error) {
	w := newWorld(seed, trace)
	s := scenarios[w.rand.IntN(len(scenarios))]
	size := w.between(s.fewest, 9)
	if s.scales && seed%500 == 0 {
		size = 128
	} else if s.scales && seed%100 == 0 {
		size = 32
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("%s, %d ranks, at %v: %s", s.name, size, w.now, r)
		default:
			err = fmt.Errorf("%s, %d ranks, at %v: %v\n%s", s.name, size, w.now, r, debug.Stack())
		}
	}()
	w.logf("%s, %d ranks, %+v", s.name, size, w.habits)
	s.play(w, size)
	return nil
}

func TestSimulation(t *testing.T) {
	if *seedFlag != 0 {
		if err := simulate(*seedFlag, t.Output()); err != nil {
			t.Fatal(err)
		}
		return
	}
	seeds, failures := 5000, 0
	if *seedsFlag != 0 {
		seeds = *seedsFlag
	} else if testing.Short() {
		seeds = 499
	}
	for seed := 1; seed <= seeds && failures < 10; seed++ {
		if err := simulate(seed, nil); err != nil {
			failures++
			t.Errorf("replay with -seed %d: %v", seed, err)
		}
	}
}

func TestSeedsReplay(t *testing.T) {
	for seed := 1; seed <= 30; seed++ {
		var first, second strings.Builder
		_, _ = simulate(seed, &first), simulate(seed, &second)
		if first.Len() == 0 || first.String() != second.String() {
			t.Errorf("seed %d gave traces that differ, of %d and %d bytes", seed, first.Len(), second.Len())
		}
	}
}
