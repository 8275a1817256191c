package recovery

import (
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/status"
)

// Phase is a state of a communicator's recovery.
type Phase int

// The phases, in order. A further failure leads from Reconstruction back to Isolation, and any phase may lead to Abandoned.
const (
	Normal         Phase = iota
	Detection            // A call has been interrupted, or another rank has begun to recover.
	Isolation            // The survivors vote the dead out, and compare their last calls.
	Reconstruction       // They make buffers, links and plans.
	Resuming             // The interrupted call completes or runs again.
	Abandoned
)

func (p Phase) String() string {
	if p < Normal || p > Abandoned {
		return "unknown"
	}
	return [...]string{"normal", "detection", "isolation", "reconstruction", "resuming", "abandoned"}[p]
}

// Event is the entry into a Phase.
type Event struct {
	Phase   Phase
	Lost    []int         // World ranks, as far as they are known.
	Elapsed time.Duration // Since Detection.
	Err     error         // The cause or, for Abandoned, the outcome.
}

// Reporter says who is told of each phase.
type Reporter struct {
	Record *observe.Comm
	Notify func(Event) // It may be nil.
}

// Tracker reports one recovery's way through the phases. A nil Tracker reports nothing.
type Tracker struct {
	Reporter
	group   *membership.Group
	phase   Phase
	began   time.Time
	cause   *fault.Error
	members []int // When the recovery began.
	lost    []int
}

// Track reports Detection, for a recovery that begins with the given members of a group.
func (r Reporter) Track(group *membership.Group, cause *fault.Error, members []int) *Tracker {
	t := &Tracker{Reporter: r, group: group, began: time.Now(), cause: cause, members: members}
	t.lost = Without(members, Without(members, group.Lost()))
	t.Advance(Detection)
	return t
}

// Advance passes through every phase up to the given one.
func (t *Tracker) Advance(to Phase) {
	for t != nil && t.phase < to {
		t.enter(t.phase + 1)
	}
}

// Reconstruct begins Reconstruction with the surviving ranks, again if need be.
func (t *Tracker) Reconstruct(survivors []int) {
	if t == nil {
		return
	}
	if t.phase == Reconstruction {
		t.enter(Isolation)
	}
	t.lost = Without(t.members, survivors)
	t.Advance(Reconstruction)
}

// End reports the outcome.
func (t *Tracker) End(err *fault.Error) {
	if err != nil {
		t.cause = err
		t.enter(Abandoned)
		return
	}
	t.Advance(Resuming)
	t.enter(Normal)
}

func (t *Tracker) enter(phase Phase) {
	t.phase = phase
	event := Event{phase, t.group.WorldRanksOf(t.lost), time.Since(t.began), t.cause}
	step := status.Recovery{Phase: phase.String(), Lost: slices.Clone(event.Lost), Elapsed: event.Elapsed, Cause: t.cause.Message}
	t.Record.RecordPhase(step, phase == Normal || phase == Abandoned)
	if t.Notify != nil {
		t.Notify(event)
	}
}
