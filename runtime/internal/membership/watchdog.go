package membership

import (
	"context"
	"slices"

	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Watchdog watches a group's ranks while a vendor's library carries their calls. Nothing tells it which of
// those calls have ended, so any rank that goes without closing fails the group.
// Its methods are safe from any goroutine until the group closes, unless they say otherwise.
type Watchdog struct{ group *Group }

// NewWatchdog returns once the overlay peers are connected, so that they would tell
// this rank when they close. A barrier must follow before any rank may close.
func NewWatchdog(g *Group) Watchdog {
	g.isWatched.Store(true)
	g.Status.refresh(g.overlay()...)
	return Watchdog{g}
}

// CountCollective records a collective that the vendor's library has been given. It is for the
// communicator's caller, which can make no host collective on the group afterwards.
func (w Watchdog) CountCollective() {
	own := w.group.Endpoints.own
	own.Complete(own.Done() + 1)
}

// Fail fails the group on all ranks, and returns the first error.
func (w Watchdog) Fail(err *fault.Error) *fault.Error { return w.group.Fail(err) }

// AsyncError returns the error that has failed the group on any rank. It may be called after Close.
func (w Watchdog) AsyncError() *fault.Error { return w.group.AsyncError() }

// Failed is closed once AsyncError is not nil.
func (w Watchdog) Failed() <-chan struct{} { return w.group.asyncSet }

// Changed is closed when Check may next find something.
func (w Watchdog) Changed() <-chan struct{} { return w.group.session.nextChange() }

// PeerClosed returns an error that names a rank, if that has closed the group. Otherwise it returns nil.
func (w Watchdog) PeerClosed(rank int) *fault.Error {
	return w.group.firstExit(func(e peerExit) bool { return e.rank == rank && e.kind == closed })
}

// SetAwaited publishes the ranks whose sends or receives this rank has long been waiting for, or nil. It takes over the slice.
func (w Watchdog) SetAwaited(ranks []int) { w.group.Timeouts.SetAwaited(transport.PointToPoint, ranks) }

// Check fails the group if a rank has died, or has closed without making a collective
// that this rank has counted. It returns the group's failure, and is cheap while all is well.
func (w Watchdog) Check() *fault.Error {
	g := w.group
	if !g.ErrorFlag() {
		return nil
	}
	if err := g.AsyncError(); err != nil {
		return g.Fail(err)
	}
	_, exits := g.current()
	fatal := -1
	g.Endpoints.whileAttached(func() {
		fatal = slices.IndexFunc(exits, func(exit peerExit) bool { return w.isFatal(exit, exits) })
	})
	if fatal < 0 {
		return nil
	}
	return g.Fail(exits[fatal].err)
}

// isFatal reports whether one of all the exits fails the group.
func (w Watchdog) isFatal(exit peerExit, all []peerExit) bool {
	g := w.group
	switch {
	case exit.kind == failed:
		return false // The next Check finds it in AsyncError.
	case exit.kind == closed:
		return exit.final && !diagnose.Completed(g.Status.of(exit.rank), g.Endpoints.own.Done())
	case slices.ContainsFunc(all, func(e peerExit) bool { return e.rank == exit.rank && e.kind == closed }):
		return false
	}
	// A rank that had no connection to this one may have closed without being heard.
	return exit.kind == fenced || g.isAlwaysConnected(exit.rank)
}

// CheckTimeouts is Timeouts.Check for a call into the vendor's library. It fails the group if the call is to fail, and then
// returns the failure. awaited names the ranks whose messages the device may be waiting for.
func (w Watchdog) CheckTimeouts(ctx context.Context, timer *Timer, name string, awaited diagnose.Blame) *fault.Error {
	g := w.group
	err := g.Timeouts.Check(ctx, timer, Call{Name: name, Blame: func(thorough bool) diagnose.Blame {
		if behind := w.furthestBehind(thorough); len(behind) > 0 {
			return diagnose.Blame{Ranks: behind, Omission: diagnose.NotArrived}
		}
		if late := w.blameHostCollective(); len(late.Ranks) > 0 {
			return late
		}
		if len(awaited.Ranks) > 0 {
			awaited.Guessed = true
			return awaited
		}
		return diagnose.Blame{Ranks: []int{g.rank}, Omission: diagnose.DeviceSilent, Guessed: true}
	}})
	if err == nil {
		return nil
	}
	return g.Fail(err)
}

// blameHostCollective names the ranks that hold up the group's own collective, if this rank is in one.
func (w Watchdog) blameHostCollective() diagnose.Blame {
	g := w.group.collectivesGroup()
	var seq uint32
	entered := false
	g.Endpoints.whileAttached(func() {
		seq = g.Endpoints.own.Done() + 1
		_, entered = g.Endpoints.own.Call(seq)
	})
	if !entered {
		return diagnose.Blame{}
	}
	return g.Status.blameCollective(seq, nil)
}

// furthestBehind returns the ranks that have counted the fewest collectives, if that is fewer than this rank has.
// Unless it is thorough, it considers only those that are always connected.
func (w Watchdog) furthestBehind(thorough bool) []int {
	g := w.group
	if thorough {
		_ = g.Status.refreshAll() // Timeouts.Check looks for a failure.
	} else {
		g.Status.refresh(g.overlay()...)
	}
	return g.Status.ranks().FurthestBehind(func(rank int) bool { return thorough || g.isAlwaysConnected(rank) })
}
