package simulation

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// This file has the checks on recovery rounds and on the calls that they decide.

// checkView is for a view that a rank begins to use. All users of a generation must have the same view, each view must
// be part of every earlier one, and no member may still be running calls in an earlier one. So two groups never both go on.
func (w *world) checkView(p *process, view *reconfig.View) {
	w.logf("%d uses generation %d of %v, with call %d complete", p.rank, view.Generation, view.Members, view.Complete)
	for _, other := range w.views {
		if other.Generation == view.Generation {
			if other.ID != view.ID || other.Complete != view.Complete || !slices.Equal(other.Members, view.Members) {
				w.failf("two views of one generation: %+v, and %+v at rank %d", other, view, p.rank)
			}
			return
		}
	}
	for _, other := range w.views {
		earlier, later := other, view
		if view.Generation < other.Generation {
			earlier, later = view, other
		}
		if slices.ContainsFunc(later.Members, func(rank int) bool { return !slices.Contains(earlier.Members, rank) }) {
			w.failf("two groups go on: %+v and %+v", earlier, later)
		}
	}
	for _, rank := range w.memberships[len(w.memberships)-1] {
		q, member := w.ranks[rank], slices.Contains(view.Members, rank)
		if !member && !q.closed {
			w.failf("%v go on without rank %d, which has not been evicted", view.Members, rank)
		}
		if member && q.view != nil && q.view.Generation < view.Generation {
			w.failf("rank %d uses generation %d while rank %d is still in %d", p.rank, view.Generation, rank, q.view.Generation)
		}
	}
	w.views = append(w.views, view)
}

// checkReturn allows one result for each call.
func (w *world) checkReturn(p *process) {
	s := p.call
	w.logf("%d returns call %d of generation %d", p.rank, s.Returned+1, s.Generation)
	switch {
	case !s.Holds:
		w.failf("rank %d is to return call %d without its result", p.rank, s.Returned+1)
	case s.Returned == uint64(len(w.results)):
		w.results = append(w.results, s.Generation)
	case s.Generation != w.results[s.Returned]:
		w.failf("two results of call %d: of generation %d, and of %d at rank %d", s.Returned+1, w.results[s.Returned], s.Generation, p.rank)
	}
}

// checkResumption needs a rank to go on just after the last complete call, and forbids running a returned call again.
func (w *world) checkResumption(p *process, view *reconfig.View) {
	if p.call.Returned != view.Complete {
		w.failf("rank %d has returned %d calls, and %d are to be complete", p.rank, p.call.Returned, view.Complete)
	}
	if view.Complete < uint64(len(w.results)) && w.results[view.Complete] < view.Generation {
		w.failf("rank %d is to run call %d again, which a rank has returned", p.rank, view.Complete+1)
	}
}

// checkRoundMessage forbids a Decision to run a call again whose result all participants have reported to hold.
func (w *world) checkRoundMessage(p *process, m reconfig.Message) {
	if m.Kind == reconfig.Report {
		w.reports[m.Attempt] = append(w.reports[m.Attempt], m.State)
	}
	differs := func(s reconfig.CallState) bool { return s != p.call }
	if m.Kind == reconfig.Decision && p.call.Holds && !slices.ContainsFunc(w.reports[m.Attempt], differs) && m.Complete != p.call.Returned+1 {
		w.failf("all have reported %+v, and %d calls are to be complete", p.call, m.Complete)
	}
}
