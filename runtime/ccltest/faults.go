package ccltest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/membership"
)

// A Fault strikes as a rank begins its collective number step. Steps count from 1,
// over all the communicators that the rank makes from the job's by Split or Shrink.
// Those two are no steps, and all-reduces that a group fuses are one.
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
// fail from then on, and the error that its function returns is ignored.
func Kill(rank, step int) Fault { return Fault{kill, []int{rank}, step, 0} }

// Stall stops a rank and its heartbeat, as SIGSTOP would. It wakes after d or,
// if d is 0, once the functions of all ranks that are not stalled have ended.
func Stall(rank, step int, d time.Duration) Fault { return Fault{stall, []int{rank}, step, d} }

// Delay makes a rank late by d. Its heartbeat goes on.
func Delay(rank, step int, d time.Duration) Fault { return Fault{delay, []int{rank}, step, d} }

// Partition cuts the given ranks off from the others for good: no heartbeat
// crosses, and no collective that spans both sides completes. Sends still cross.
// A job may have one partition.
func Partition(step int, ranks ...int) Fault { return Fault{partition, slices.Clone(ranks), step, 0} }

// saboteur deals a job's faults.
type saboteur struct {
	faults []Fault

	mu     sync.Mutex
	steps  []int // by rank
	killed []bool
	// awake counts the ranks that have neither ended nor stalled for good. asleep is closed when it is 0.
	awake  int
	asleep chan struct{}
}

func newSaboteur(faults []Fault, size int) (*saboteur, error) {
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
	return &saboteur{faults: faults, steps: make([]int, size), killed: make([]bool, size), awake: size, asleep: make(chan struct{})}, nil
}

// strike is a comm.Saboteur.
func (s *saboteur) strike(ctx context.Context, rank int, group *membership.Group, live []int) {
	s.mu.Lock()
	s.steps[rank]++
	step := s.steps[rank]
	s.mu.Unlock()
	for _, f := range s.faults {
		switch {
		case f.kind == partition && step >= f.step:
			s.cut(ctx, f.ranks, rank, group, live)
		case step != f.step || f.ranks[0] != rank:
		case f.kind == kill:
			s.mu.Lock()
			s.killed[rank] = true
			s.mu.Unlock()
			group.Crash()
		case f.kind == stall && f.lasts == 0:
			s.retire()
			group.Freeze(func() { <-s.asleep })
		case f.kind == stall:
			group.Freeze(func() { time.Sleep(f.lasts) })
		case f.kind == delay:
			time.Sleep(f.lasts)
		}
	}
}

// cut keeps the ranks of one side out of a call that spans both, until they have missed the other.
func (s *saboteur) cut(ctx context.Context, side []int, rank int, group *membership.Group, live []int) {
	across := func(other int) bool { return slices.Contains(side, other) != slices.Contains(side, rank) }
	var others []int
	for other := range s.steps {
		if across(other) {
			others = append(others, other)
		}
	}
	group.Deafen(others)
	far := slices.DeleteFunc(live, func(member int) bool { return !across(group.WorldRanks()[member]) })
	missed := func(member int) bool { return group.PeerExit(member) != nil }
	for slices.Contains(side, rank) && len(far) > 0 && !slices.ContainsFunc(far, missed) && group.AsyncError() == nil && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// retire counts a rank that will keep no stalled one waiting.
func (s *saboteur) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awake--; s.awake == 0 {
		close(s.asleep)
	}
}

func (s *saboteur) hasKilled(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.killed[rank]
}

// missed returns an error for a fault that never struck. All ranks must have ended.
func (s *saboteur) missed() error {
	for _, f := range s.faults {
		if !slices.ContainsFunc(f.ranks, func(rank int) bool { return s.steps[rank] >= f.step }) {
			return fmt.Errorf("%s of %v never struck: it is at step %d, and rank %d began %d", f.kind, f.ranks, f.step, f.ranks[0], s.steps[f.ranks[0]])
		}
	}
	return nil
}
