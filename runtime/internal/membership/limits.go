package membership

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Settings are a session's. They never change.
type Settings struct {
	Recovery bool
	Adaptive bool     // stretch the node limit by each peer's round trips
	Hosts    []string // each peer's, by name
	// OnTimeout may be nil. It is called on any goroutine, with no lock held.
	OnTimeout func(Timeout) Action
	// So is Warn. End is called once the last group has closed.
	Warn func(string)
	End  func()
}

// Limits are a communicator's. The session takes the shortest node limit and heartbeat of all.
type Limits struct {
	param.Timeouts
	Heartbeat time.Duration
}

// Limit names one of the three timeouts.
type Limit int

// The limits.
const (
	OpLimit Limit = iota
	NodeLimit
	JobLimit
)

// Timeout is a limit that has run out. Ranks are peers.
type Timeout struct {
	Limit  Limit
	Ranks  []int
	Call   string
	Waited time.Duration
}

// Action is what to do about a Timeout.
type Action int

// The actions.
const (
	Default Action = iota
	KeepWaiting
	Isolate
)

// Configure comes once, after init and before any call on the group of all ranks. It starts the heartbeat.
func (g *Group) Configure(settings Settings, limits Limits) {
	s := g.session
	s.settings.Store(&settings)
	g.SetLimits(limits)
	s.mesh.EndInit()
	if len(g.peers) > 1 {
		s.mesh.Go(s.watch.run)
	}
}

// Limits is safe from any goroutine.
func (g *Group) Limits() Limits { return *g.limits.Load() }

// SetLimits also holds for a call in progress. It is safe from any goroutine.
func (g *Group) SetLimits(l Limits) {
	g.limits.Store(&l)
	g.session.watch.nudge()
	g.Wake()
}

func newLimits(l Limits) *atomic.Pointer[Limits] {
	p := new(atomic.Pointer[Limits])
	p.Store(&l)
	return p
}

func (s *Session) consult(t Timeout) Action {
	if f := s.settings.Load().OnTimeout; f != nil {
		return f(t)
	}
	return Default
}

func (s *Session) warn(message string) {
	if f := s.settings.Load().Warn; f != nil {
		f(message)
	}
}

// Patience is how much of one call's waiting has been accounted for. Its zero value starts a call.
type Patience struct {
	warned, excused, compared time.Duration
	surveyed                  bool
	warnings, asking          int
}

// Wait is a call that is waiting.
type Wait struct {
	*Patience
	Call any
	// Stood is the time since it last made progress, and Waited all its time that counts for the job limit.
	Stood, Waited time.Duration
	// Late finds who is to blame. thorough says that the call is about to fail, or a rank to be evicted.
	Late func(thorough bool) Blame
	// Where, if not nil, returns words on the late ranks for the end of a message.
	Where func(late []int) string
}

// Left returns the time until Weigh is next due.
func (g *Group) Left(p *Patience, stood, waited time.Duration) time.Duration {
	l, left := g.limits.Load(), time.Hour
	if stood < p.warned {
		p.warned = 0
	}
	if l.Op > 0 {
		left = p.warned + l.Op - stood
	}
	if l.Job > 0 {
		left = min(left, p.excused+l.Job-waited)
	}
	return left
}

// Weigh acts on the op and job limits, and returns an error if the call is to fail. It is safe from any goroutine.
func (g *Group) Weigh(w Wait) *fault.Error {
	s, l := g.session, g.limits.Load()
	overdue := l.Job > 0 && w.Waited >= w.excused+l.Job
	b := w.Late(overdue)
	if overdue {
		b = g.Trace(b)
	}
	late, what := b.Ranks, b.What
	if err := g.AsyncError(); err != nil && overdue {
		return err // it may have cut the search for the late ranks short
	}
	t := Timeout{OpLimit, g.WorldRanksOf(late), fmt.Sprint(w.Call), w.Stood}
	if overdue {
		t.Limit, t.Waited, w.excused = JobLimit, w.Waited, w.Waited
	}
	w.warned = w.Stood
	action := s.consult(t)
	if action == Isolate && !overdue {
		b = g.Trace(w.Late(true))
	}
	if action == Isolate && !g.isolate(late, b) {
		action = Default
	}
	for i := 0; !overdue && i < len(late); i++ {
		s.watch.probe(g.peers[late[i]])
	}
	where := ""
	if w.Where != nil {
		where = w.Where(late)
	}
	switch {
	case action != Default:
	case overdue:
		err := g.overdue(late, what).InCall(w.Call)
		err.Message += where + b.Note
		return err
	default:
		// The first, second, fourth... time.
		if w.warnings++; w.warnings&(w.warnings-1) == 0 {
			s.warn(fmt.Sprintf("%v: rank %d is still waiting: %s %s within %v%s", w.Call, g.rank, fault.FormatRanks(late), what, w.Stood.Round(time.Millisecond), where))
		}
	}
	return nil
}

// isolate accuses those of the named ranks that a thorough search blames, and reports whether it does any.
func (g *Group) isolate(named []int, b Blame) (some bool) {
	for _, rank := range b.Ranks {
		if !b.Guessed && rank != g.rank && slices.Contains(named, rank) {
			some = true
			g.Evict(rank, "was isolated by a timeout callback")
		}
	}
	return some
}

func (g *Group) overdue(late []int, what string) *fault.Error {
	return fault.New(errcode.Timeout, "%s %s within %v, the job limit of %s", fault.FormatRanks(late), what, g.Limits().Job, param.Timeout).Blaming(late...)
}

// retryDelays returns the delay before each of a fixed number of retries. The first is in nanoseconds.
func retryDelays(retries int64, first int64) []time.Duration {
	return backoff.Policy{First: time.Duration(first), Max: 64 * time.Duration(first)}.Jittered(int(retries))
}

// Evict gives up on a rank that may still be running. It is safe from any goroutine.
func (g *Group) Evict(rank int, why string) { g.session.accuse(g.peers[rank], silence(why)) }

func (s *Session) isGone(peer int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gone[peer] != nil
}

// Lost returns the members that this rank has given up on. It is safe from any goroutine.
func (g *Group) Lost() []int {
	s := g.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return s.gone[g.peers[rank]] == nil })
}
