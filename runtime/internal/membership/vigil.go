package membership

import (
	"context"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Vigil watches a group's ranks while another library carries their calls. Nothing tells
// it which of those have ended, so a rank that goes without closing fails the group.
// Its methods are safe from any goroutine until the group closes, unless they say otherwise.
type Vigil struct{ g *Group }

// Vigil returns once this rank's outposts would tell it that they close. A barrier
// must follow before any rank may.
func (g *Group) Vigil() Vigil {
	g.survey(g.outpostRanks()...)
	return Vigil{g}
}

// Count records a collective that the other library has been given. It is for the
// communicator's caller, which can make no collective of its own afterwards.
func (v Vigil) Count() { v.g.own.Complete(v.g.own.Done() + 1) }

// Fail fails the group on all ranks, and returns the first error.
func (v Vigil) Fail(err *fault.Error) *fault.Error { return v.g.Fail(err) }

// AsyncError returns the error that has failed the group on any rank. It may follow Close.
func (v Vigil) AsyncError() *fault.Error { return v.g.AsyncError() }

// Troubled is closed once AsyncError is not nil.
func (v Vigil) Troubled() <-chan struct{} { return v.g.troubled }

// Stirred is closed when Check may next find something.
func (v Vigil) Stirred() <-chan struct{} {
	s := v.g.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stirred
}

// Check fails the group if a rank has died, or has closed without making a collective
// that this rank has counted. It returns the group's failure, and is cheap while all is well.
func (v Vigil) Check() *fault.Error {
	if !v.g.alarm.Load() {
		return nil
	}
	err := v.AsyncError()
	if err == nil {
		err = v.casualty()
	}
	if err == nil {
		return nil
	}
	return v.Fail(err)
}

func (v Vigil) casualty() *fault.Error {
	g := v.g
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range g.departures {
		switch {
		case !g.attached, d.told:
		case d.closed:
			if d.final && !g.standing(d.rank).Completed(g.own.Done()) {
				return d.err
			}
		case slices.ContainsFunc(g.departures, func(e departure) bool { return e.rank == d.rank && e.closed }):
		case d.silent, v.hears(d.rank): // any other may have closed unheard
			return d.err
		}
	}
	return nil
}

// hears reports whether a rank is always connected to this one.
func (v Vigil) hears(rank int) bool {
	return v.g.IsLocal(rank) || slices.Contains(v.g.outpostRanks(), rank)
}

// behind returns the ranks that have counted fewer collectives than this one, and no more than any other, since the
// rest may be waiting for them. Unless it is thorough, it asks only those that it hears.
func (v Vigil) behind(thorough bool) (last []int) {
	g := v.g
	if _ = g.census(thorough); !thorough {
		g.survey(g.outpostRanks()...)
	}
	own, most := g.own.Done(), uint32(1)
	for _, rank := range g.late(own) {
		switch lag := own - g.standing(rank).Done(); {
		case !thorough && !v.hears(rank), int32(lag) < 0:
		case lag > most:
			last, most = []int{rank}, lag
		case lag == most:
			last = append(last, rank)
		}
	}
	return last
}

// SetAwaited publishes the ranks whose sends or receives this rank has long been waiting for, or nil. It takes over the slice.
func (v Vigil) SetAwaited(ranks []int) { v.g.SetAwaited(transport.PointToPoint, ranks) }

// Weigh acts on the op and job limits for a call that has waited so long, and returns the failure if it makes one.
// awaited are the other ends of the sends and receives that may not have ended.
func (v Vigil) Weigh(p *Patience, call string, waited time.Duration, awaited []int) *fault.Error {
	if v.g.Left(p, waited, waited) > 0 {
		return nil
	}
	err := v.g.Weigh(Wait{p, call, waited, waited, func(thorough bool) Blame {
		if late := v.behind(thorough); len(late) > 0 {
			return Blame{Ranks: late, What: "did not arrive"}
		}
		if len(awaited) > 0 {
			return Blame{Ranks: awaited, What: "did not answer a send or receive", Guessed: true}
		}
		return Blame{Ranks: []int{v.g.rank}, What: "had no answer from its device", Guessed: true}
	}, nil})
	if err == nil {
		return nil
	}
	return v.Fail(err)
}

// GiveUp fails the group for a call whose context has ended. awaited is as for Weigh.
func (v Vigil) GiveUp(ctx context.Context, call string, awaited []int) *fault.Error {
	var b Blame
	if timedOut(ctx) {
		b = Blame{Ranks: v.behind(true), What: "had not arrived"}
		if len(b.Ranks) == 0 {
			b = Blame{Ranks: awaited, What: "had not answered a send or receive"}
		}
		b = v.g.Trace(b)
	}
	if err := v.AsyncError(); err != nil {
		return v.Fail(wrapping(ctx, err))
	}
	return v.Fail(v.g.Interrupted(ctx, b).InCall(call))
}
