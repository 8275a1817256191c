package membership

import (
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// This file decides whether the exit of a rank on another host fails a call that awaits others.
// Its methods are for the goroutine that runs a collective.

// exitDoubt is how long a call waits for what a rank may have sent before it exited.
const exitDoubt = 20 * time.Millisecond

// unexplained returns the exit of a rank that may have completed this call, if only with all others in it.
func (g *Group) unexplained() *fault.Error {
	if !g.alarm.Load() || g.patience.surveyed || g.sig.Collective().HasRoot() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.departures, func(d departure) bool { return !d.final && !d.told }); i >= 0 {
		return g.departures[i].err
	}
	return nil
}

// someoneIsLate takes one step in the search for a rank that has not entered the call. An older report proves nothing.
//
// Every rank may know of the exit, and if each dialled all the others, the news of a failure would wait behind
// those dials. So a step asks the outposts, which are mostly connected, and twice as many others as the last.
// A team takes only the first step: its news waits for a vote, and it recovers when the late rank comes, if not before.
func (g *Group) someoneIsLate() bool {
	answered, outposts := g.reports.fromNow(), g.outpostRanks()
	var asked []int
	more := g.patience.asking
	for _, rank := range g.unseen() {
		if g.IsLocal(rank) {
			return g.AsyncError() == nil
		} else if slices.Contains(outposts, rank) {
			asked = append(asked, rank)
		} else if more > 0 {
			asked, more = append(asked, rank), more-1
		}
	}
	g.survey(asked...)
	// Who has answered is read before where they stand, or an answer between the two would make a rank look late.
	asked = slices.DeleteFunc(asked, func(rank int) bool { return !answered(rank) })
	unseen := g.unseen()
	g.patience.asking = min(2*g.patience.asking+1, len(g.members))
	g.patience.surveyed = len(unseen) == 0 || g.isTeam
	return slices.ContainsFunc(asked, func(rank int) bool { return slices.Contains(unseen, rank) }) && g.AsyncError() == nil
}

// unseen returns the members that are not known to have entered the call or gone, starting after this rank.
func (g *Group) unseen() []int {
	seat, _ := slices.BinarySearch(g.members, g.rank)
	return slices.DeleteFunc(slices.Concat(g.members[seat+1:], g.members[:seat]), func(rank int) bool {
		return g.standing(rank).Entered(g.sig.Seq()) || g.PeerExit(rank) != nil
	})
}
