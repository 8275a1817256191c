package membership

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// This file finds whom a timeout names.

// Blame is whom a wait holds responsible.
type Blame struct {
	Ranks []int
	What  string // they have not done, as in "did not arrive"
	// Guessed says that Ranks may only be waiting themselves, so they must not be evicted.
	Guessed bool
	// Note follows a message. It says how Ranks hold the call up, if that is through other ranks.
	Note string
}

// blame names who is holding up the call in progress, for Weigh. Unless it is thorough, it asks nobody,
// and leaves out ranks that it has not been asking.
func (g *Group) blame(awaited int, thorough bool) Blame {
	var ranks []int
	var arrived bool
	if thorough {
		ranks, arrived, _ = g.culprits(g.sig.Seq()) // Weigh looks for a failure
	} else {
		asked := append(g.outpostRanks(), awaited)
		ranks = slices.DeleteFunc(g.late(g.sig.Seq()), func(rank int) bool { return !g.IsLocal(rank) && !slices.Contains(asked, rank) })
	}
	return newBlame(ranks, arrived, []int{awaited}, "did not arrive", "arrived but did not answer")
}

// blameDeadline is blame for a context that has ended, and names nobody if it was cancelled.
// It is safe from any goroutine, and reports whether a failure cut it short.
func (g *Group) blameDeadline(ctx context.Context, seq uint32, awaited []int) (b Blame, cut bool) {
	if !timedOut(ctx) {
		return Blame{}, false
	}
	ranks, arrived, cut := g.culprits(seq)
	if cut {
		return Blame{}, true
	}
	return g.Trace(newBlame(ranks, arrived, awaited, "had not arrived", "had arrived but not answered")), g.AsyncError() != nil
}

// newBlame names the ranks that were found or else the awaited, each with the words for its case.
func newBlame(found []int, arrived bool, awaited []int, absent, unanswering string) Blame {
	switch {
	case len(found) == 0:
		return Blame{Ranks: awaited, What: unanswering, Guessed: true}
	case arrived:
		return Blame{Ranks: found, What: unanswering}
	}
	return Blame{Ranks: found, What: absent}
}

// culprits returns the ranks that hold up a call, and whether they have entered it. A rank that is inside
// a call and answers is probably waiting too, so it is named only if it is late and no other is to blame.
// It names nobody if a failure cuts it short. It is safe from any goroutine.
func (g *Group) culprits(seq uint32) (ranks []int, arrived, cut bool) {
	answered := g.reports.fromNow()
	if g.census(true) != nil {
		return nil, false, true
	}
	late, behind := g.absentees(seq)
	if len(behind) == 0 && len(late) > 0 {
		return late, false, false
	}
	silent := g.silent(answered)
	if len(silent) > 0 && g.AsyncError() != nil {
		return nil, false, true
	}
	ranks = slices.DeleteFunc(slices.Clone(late), func(rank int) bool { return slices.Contains(behind, rank) && !slices.Contains(silent, rank) })
	switch {
	case len(ranks) > 0:
		return ranks, false, false
	case len(silent) > 0:
		return silent, true, false
	}
	return late, false, false
}

// census brings all standings up to date, if due, so that a timeout can name who is
// late. It returns the failure that cut it short.
func (g *Group) census(due bool) *fault.Error {
	if !due || !g.spread {
		return nil
	}
	// A census takes a connection to every rank, and ranks tend to fail together.
	// So they go in waves of doubling size, and the first to finish tells the rest.
	wave := min(time.Duration(len(g.peers))*censusPerRank, longestWave)
	await(time.Duration(bits.Len(uint(g.rank)))*wave, func() bool { return g.AsyncError() != nil })
	g.survey(g.members...)
	return g.AsyncError()
}

// absentees returns the other ranks that have not entered a call, and those of them that are inside an earlier one.
func (g *Group) absentees(seq uint32) (late, behind []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.attached {
		return nil, nil
	}
	late = slices.DeleteFunc(g.late(seq), func(rank int) bool { return rank == g.rank })
	for _, rank := range late {
		if s := g.standing(rank); s.Entered(s.Done() + 1) {
			behind = append(behind, rank)
		}
	}
	return late, behind
}

// silent returns the ranks that have not gone, yet did not answer the census or, if neighbours, a ping.
// A status page does not show that its owner is stopped.
func (g *Group) silent(answered func(rank int) bool) []int {
	var neighbours []int
	for _, rank := range g.members {
		if rank != g.rank && g.IsLocal(rank) {
			neighbours = append(neighbours, g.peers[rank])
		}
	}
	pongs := g.pingAll(neighbours)
	return slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool {
		_, ponged := pongs[g.peers[rank]]
		return rank == g.rank || ponged || answered(rank) || g.PeerExit(rank) != nil
	})
}

// late lists the ranks that have not entered a call.
func (g *Group) late(seq uint32) []int {
	var ranks []int
	for _, rank := range g.members {
		if !g.standing(rank).Entered(seq) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// whereabouts says at which call the first few late ranks are, for the end of a message.
func (g *Group) whereabouts(late []int, seq uint32) string {
	const most = 3
	var places []string
	for _, rank := range late[:min(len(late), most)] {
		if s := g.standing(rank); s.Entered(seq) {
			continue
		} else if sig, found := s.Call(s.Done() + 1); found {
			places = append(places, fmt.Sprintf("; rank %d is still in %s", rank, sig.Name()))
		} else if sig, found := s.Call(s.Done()); found {
			places = append(places, fmt.Sprintf("; the last call of rank %d was %s", rank, sig.Name()))
		}
	}
	return strings.Join(places, "")
}
