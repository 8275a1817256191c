package ccltest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/runtime/internal/comm"
)

// A Fault is a failure to inject into a [Job]. It strikes when its rank begins a given step:
// step 1 is the rank's first collective, step 2 its second, and so on.
//
// The count includes collectives on communicators from Split and Shrink, but not those two
// calls themselves. All-reduces that a group fuses count as one. With recovery on, a call that
// is refused before it starts, as one that needs a lost rank is, does not count.
//
// The other ranks notice a Stall or a Partition only at the node timeout, so shorten that with
// an option such as ccl.WithParam("GOCCL_TIMEOUT", "node=1s").
type Fault struct {
	kind  faultKind
	ranks []int
	step  int
	lasts time.Duration
}

type faultKind string

const (
	kill      faultKind = "Kill"
	stall     faultKind = "Stall"
	delay     faultKind = "Delay"
	partition faultKind = "Partition"
)

// Kill ends a rank's connections, as the death of its process would. Its calls
// fail from then on, and the error that its function returns is ignored. Without
// recovery the other ranks get errcode.RankFailed, and the test fails if one of
// their functions returns that error.
func Kill(rank, step int) Fault { return Fault{kill, []int{rank}, step, 0} }

// Stall stops a rank and its heartbeat, as SIGSTOP would. It wakes after d or,
// if d is 0, once the functions of all ranks that are not stalled have ended.
func Stall(rank, step int, d time.Duration) Fault { return Fault{stall, []int{rank}, step, d} }

// Delay makes a rank late by d. It still answers heartbeats, so it does not count as dead.
func Delay(rank, step int, d time.Duration) Fault { return Fault{delay, []int{rank}, step, d} }

// Partition cuts the given ranks off from the others for the rest of the job. No heartbeat
// crosses the cut, and no collective that spans it completes, but messages from Send still
// arrive. A job may have one partition.
func Partition(step int, ranks ...int) Fault { return Fault{partition, slices.Clone(ranks), step, 0} }

// injector injects a job's faults.
type injector struct {
	faults []Fault
	ranks  []*faultyRank

	// running counts the ranks that have neither ended nor stalled for good. allDone is closed when it is 0.
	running atomic.Int64
	allDone chan struct{}
}

func newInjector(faults []Fault, size int) (*injector, error) {
	partitions := 0
	for _, f := range faults {
		if f.kind == partition {
			partitions++
		}
		switch {
		case f.step < 1:
			return nil, fmt.Errorf("a fault is at step %d, and steps count from 1", f.step)
		case f.lasts < 0:
			return nil, fmt.Errorf("%s lasts %v", f.kind, f.lasts)
		case len(f.ranks) == 0 || slices.Min(f.ranks) < 0 || slices.Max(f.ranks) >= size:
			return nil, fmt.Errorf("%s is for %v, and the job has ranks 0 to %d", f.kind, f.ranks, size-1)
		case partitions > 1:
			return nil, fmt.Errorf("the job has more than one %s", f.kind)
		}
	}
	in := &injector{faults: faults, allDone: make(chan struct{})}
	in.running.Store(int64(size))
	for rank := range size {
		in.ranks = append(in.ranks, &faultyRank{injector: in, rank: rank, lastSeq: map[uint64]uint32{}})
	}
	return in, nil
}

func (in *injector) wrappers(rank int) comm.Wrappers { return in.ranks[rank].wrappers() }

// markDone counts a rank that will keep no stalled one waiting.
func (in *injector) markDone() {
	if in.running.Add(-1) == 0 {
		close(in.allDone)
	}
}

// missed returns an error for a fault that never struck. All ranks must have ended.
func (in *injector) missed() error {
	for _, f := range in.faults {
		if !slices.ContainsFunc(f.ranks, func(rank int) bool { return in.ranks[rank].stepsBegun() >= f.step }) {
			return fmt.Errorf("%s of %v never struck: it is at step %d, and rank %d began %d", f.kind, f.ranks, f.step, f.ranks[0], in.ranks[f.ranks[0]].stepsBegun())
		}
	}
	return nil
}
