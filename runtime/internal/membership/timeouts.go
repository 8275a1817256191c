package membership

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Timing is a communicator's timeouts and heartbeat period. The session uses the shortest node timeout and period of all.
type Timing struct {
	param.Timeouts
	Heartbeat time.Duration
	// NodeSetter and JobSetter name what set those timeouts, or are empty for GOCCL_TIMEOUT. An error
	// names the setter, since changing any other setting would not help.
	NodeSetter, JobSetter string
}

// TimeoutKind names one of the three timeouts.
type TimeoutKind int

// The timeouts.
const (
	OpTimeout TimeoutKind = iota
	NodeTimeout
	JobTimeout
)

// Timeout describes a timeout that has run out.
type Timeout struct {
	Kind   TimeoutKind
	Ranks  []int // world ranks
	Call   string
	Waited time.Duration
}

// Action is what the program wants done about a Timeout.
type Action int

// The actions.
const (
	Default Action = iota
	KeepWaiting
	Isolate
)

func (s *Settings) consult(t Timeout) Action {
	if s.OnTimeout == nil {
		return Default
	}
	return s.OnTimeout(t)
}

// Timer is the timeout state of one call. Its zero value starts a call.
type Timer struct {
	// The call's owner keeps these two up to date. Stalled is the time since the call last made progress, which the op
	// timeout bounds. Waited is what the job timeout bounds. Neither counts time for which the process was stopped.
	Stalled, Waited time.Duration

	opFrom, jobFrom time.Duration // the values of those two when each timeout last ran out
	warnings        int
}

// Call is a call that is waiting, as Timeouts sees it.
type Call struct {
	// Name is printed with fmt.Sprint.
	Name any
	// Blame names the ranks that hold the call up. thorough says that the call is about to
	// fail or a rank to be evicted, so that it is worth asking every member.
	Blame func(thorough bool) diagnose.Blame
	// Positions, if it is not nil, says at which calls the blamed ranks are, for the end of a message.
	Positions func(ranks []int) string
}

// Timeouts ends the wait of a collective, a send or receive, or a device call, when its context ends or a timeout runs out.
// Its methods are safe from any goroutine.
type Timeouts struct {
	group  *Group
	timing *atomic.Pointer[Timing]
	// awaited has this rank's edges in the wait-for graph. Only the user of a channel writes its entry.
	awaited [transport.Channels]atomic.Pointer[[]int]
}

func (t *Timeouts) init(g *Group, c groupConfig) {
	t.group, t.timing = g, c.viewTiming
	if t.timing == nil {
		t.timing = new(atomic.Pointer[Timing])
		t.timing.Store(&c.timing)
	}
}

// Timing returns the current settings.
func (t *Timeouts) Timing() Timing { return *t.timing.Load() }

// SetTiming changes the settings, also for the calls in progress.
func (t *Timeouts) SetTiming(timing Timing) {
	t.timing.Store(&timing)
	t.group.session.heartbeat.wake()
	t.group.Wake()
}

// SetAwaited publishes the ranks that a channel's calls have long been waiting for, or nil.
// Other ranks' timeouts then follow the wait to them. It takes over the slice.
func (t *Timeouts) SetAwaited(c transport.Channel, ranks []int) {
	if len(ranks) > 0 {
		published := ranks // Only this branch allocates.
		t.awaited[c].Store(&published)
	} else if t.awaited[c].Load() != nil {
		t.awaited[c].Store(nil)
	}
}

func (t *Timeouts) awaitedWorldRanks() (worldRanks []int) {
	for c := range t.awaited {
		if ranks := t.awaited[c].Load(); ranks != nil {
			worldRanks = append(worldRanks, t.group.WorldRanksOf(*ranks)...)
		}
	}
	return worldRanks
}

// Remaining returns the time until Check is due, which it is once that is not positive. It never blocks.
func (t *Timeouts) Remaining(ctx context.Context, timer *Timer) time.Duration {
	if ctx.Err() != nil {
		return 0
	}
	left := timer.remaining(t.timing.Load())
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, time.Until(deadline))
	}
	return left
}

func (timer *Timer) remaining(timing *Timing) time.Duration {
	if timer.Stalled < timer.opFrom {
		timer.opFrom = 0 // The call has made progress since.
	}
	left := time.Hour
	if timing.Op > 0 {
		left = timer.opFrom + timing.Op - timer.Stalled
	}
	if timing.Job > 0 {
		left = min(left, timer.jobFrom+timing.Job-timer.Waited)
	}
	return left
}

// Check acts on whatever has run out, and may block to find out which ranks are at fault.
// It returns an error if the call is to fail. The caller must then fail the group.
func (t *Timeouts) Check(ctx context.Context, timer *Timer, call Call) *fault.Error {
	switch timing := t.timing.Load(); {
	case ctx.Err() != nil:
		return t.contextError(ctx, call)
	case timer.remaining(timing) > 0:
		return nil
	case timing.Job > 0 && timer.Waited >= timer.jobFrom+timing.Job:
		return t.onJobTimeout(timer, call, timing)
	}
	t.onOpTimeout(timer, call)
	return nil
}

// contextError returns the error of a call whose context has ended.
func (t *Timeouts) contextError(ctx context.Context, call Call) *fault.Error {
	var blame diagnose.Blame
	if diagnose.TimedOut(ctx) {
		blame = t.findCause(call)
	}
	if err := t.group.AsyncError(); err != nil {
		return diagnose.WithContextCause(ctx, err) // It may have cut the search short.
	}
	return call.withPositions(blame).ContextError(ctx, t.group.rank).InCall(call.Name)
}

func (t *Timeouts) onJobTimeout(timer *Timer, call Call, timing *Timing) *fault.Error {
	blame := t.findCause(call)
	if err := t.group.AsyncError(); err != nil {
		return err // It may have cut the search short.
	}
	timer.opFrom, timer.jobFrom = timer.Stalled, timer.Waited
	action := t.consult(JobTimeout, call, blame, timer.Waited)
	if action == KeepWaiting || action == Isolate && t.isolate(blame.Ranks, blame) {
		return nil
	}
	return call.withPositions(blame).JobTimeout(timing.Job, timing.JobSetter).InCall(call.Name)
}

func (t *Timeouts) onOpTimeout(timer *Timer, call Call) {
	g, blame := t.group, call.Blame(false)
	timer.opFrom = timer.Stalled
	action := t.consult(OpTimeout, call, blame, timer.Stalled)
	handled := action == KeepWaiting || action == Isolate && t.isolate(blame.Ranks, t.findCause(call))
	for _, rank := range blame.Ranks {
		g.session.heartbeat.Watch(g.worldRanks[rank])
	}
	if handled {
		return
	}
	timer.warnings++
	isPowerOfTwo := timer.warnings&(timer.warnings-1) == 0
	if warn := g.session.settings.Load().Warn; warn != nil && isPowerOfTwo {
		// Every rank of a large job may warn at once, so each asks only a few others.
		if blame.Omission == diagnose.Unmatched {
			blame.Note += g.Status.followWaits(blame, diagnose.MaxCycleShown).Note(blame.Note)
		}
		warn(call.withPositions(blame).Warning(call.Name, g.rank, timer.Stalled))
	}
}

func (t *Timeouts) findCause(call Call) diagnose.Blame { return t.group.Status.trace(call.Blame(true)) }

func (t *Timeouts) consult(kind TimeoutKind, call Call, blame diagnose.Blame, waited time.Duration) Action {
	g := t.group
	return g.session.settings.Load().consult(Timeout{kind, g.WorldRanksOf(blame.Ranks), fmt.Sprint(call.Name), waited})
}

// isolate evicts those of the ranks named to the program that are also the cause, and reports whether there are any.
func (t *Timeouts) isolate(named []int, cause diagnose.Blame) (some bool) {
	for _, rank := range cause.Ranks {
		if !cause.Guessed && rank != t.group.rank && slices.Contains(named, rank) {
			some = true
			t.group.Evict(rank, "was isolated by a timeout callback")
		}
	}
	return some
}

func (c Call) withPositions(blame diagnose.Blame) diagnose.Blame {
	if c.Positions != nil {
		blame.Note = c.Positions(blame.Ranks) + blame.Note
	}
	return blame
}

// FailQueued fails the communicator for a call whose context has ended while it waited behind started calls.
func (t *Timeouts) FailQueued(ctx context.Context, name string) *fault.Error {
	g := t.group.collectivesGroup()
	var ahead uint32
	g.Endpoints.whileAttached(func() { ahead = g.Endpoints.own.Done() + 1 })
	where := name + ", behind started calls"
	err := t.contextError(ctx, Call{Name: where, Blame: func(bool) diagnose.Blame { return g.Status.blameCollective(ahead, nil) }})
	if err.IsAbout(where) {
		err = err.About(name)
	}
	return t.group.Fail(err)
}
