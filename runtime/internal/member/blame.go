package member

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// This file finds whom a timeout names.

const unanswering = "arrived but did not answer"

// blame names who is holding up the call in progress, for Weigh. Unless it is thorough, it asks nobody,
// and leaves out ranks that it has not been asking.
func (g *Group) blame(awaited int, thorough bool) ([]int, string) {
	var ranks []int
	var arrived bool
	if thorough {
		ranks, arrived, _ = g.culprits(g.sig.Seq()) // Weigh looks for a failure
	} else {
		asked := append(g.outpostRanks(), awaited)
		ranks = slices.DeleteFunc(g.late(g.sig.Seq()), func(rank int) bool { return !g.IsNeighbour(rank) && !slices.Contains(asked, rank) })
	}
	switch {
	case len(ranks) == 0:
		return []int{awaited}, unanswering
	case arrived:
		return ranks, unanswering
	}
	return ranks, "did not arrive"
}

// blameDeadline is blame for a context that has ended, and names nobody if it was cancelled.
// It is safe from any goroutine, and its error is that of culprits.
func (g *Group) blameDeadline(ctx context.Context, seq uint32, awaited []int) ([]int, string, *fault.Error) {
	if !timedOut(ctx) {
		return nil, "", nil
	}
	ranks, arrived, err := g.culprits(seq)
	if len(ranks) == 0 {
		ranks, arrived = awaited, true
	}
	if arrived {
		return ranks, "had arrived but not answered", err
	}
	return ranks, "had not arrived", err
}

// culprits returns the ranks that hold up a call, and whether they have entered it. A rank that is inside
// a call and answers is probably waiting too, so it is named only if it is late and no other is to blame.
// The error is a failure that cut the search short. It is safe from any goroutine.
func (g *Group) culprits(seq uint32) (ranks []int, arrived bool, err *fault.Error) {
	answered := g.reports.fromNow()
	if err := g.census(true); err != nil {
		return nil, false, err
	}
	late, behind := g.absentees(seq)
	if len(behind) == 0 && len(late) > 0 || len(g.members) <= 2 {
		return late, false, nil
	}
	silent := g.silent(answered)
	if err := g.Trouble(); err != nil && len(silent) > 0 {
		return nil, false, err
	}
	ranks = slices.DeleteFunc(slices.Clone(late), func(rank int) bool { return slices.Contains(behind, rank) && !slices.Contains(silent, rank) })
	switch {
	case len(ranks) > 0:
		return ranks, false, nil
	case len(silent) > 0:
		return silent, true, nil
	}
	return late, false, nil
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
	await(time.Duration(bits.Len(uint(g.rank)))*wave, func() bool { return g.Trouble() != nil })
	g.survey(g.members...)
	return g.Trouble()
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
		s := g.standing(rank)
		if sig, found := lastCall(s, seq); found && !s.Completed(sig.Seq()) {
			behind = append(behind, rank)
		}
	}
	return late, behind
}

// silent returns the ranks that have not gone, yet did not answer the census or, if neighbours, a ping.
// A status page does not show that its owner is stopped.
func (g *Group) silent(answered func(rank int) bool) []int {
	s, pongs := g.session, map[int]chan time.Duration{}
	for _, rank := range g.members {
		if rank != g.rank && g.IsNeighbour(rank) {
			pongs[rank] = make(chan time.Duration, 1)
			defer s.pings.end(s.pings.send(s.reach(g.peers[rank]), pongs[rank]), false)
		}
	}
	isSilent := func(rank int) bool { return len(pongs[rank]) == 0 && !answered(rank) && g.Departed(rank) == nil }
	g.awaitAnswers(func() (owing int) {
		for rank := range pongs {
			if isSilent(rank) {
				owing++
			}
		}
		return owing
	})
	return slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return rank == g.rank || !isSilent(rank) })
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
		} else if sig, found := lastCall(s, seq); found && s.Completed(sig.Seq()) {
			places = append(places, fmt.Sprintf("; the last call of rank %d was %s", rank, sig.Name()))
		} else if found {
			places = append(places, fmt.Sprintf("; rank %d is still in %s", rank, sig.Name()))
		}
	}
	return strings.Join(places, "")
}

// lastCall returns the latest call before seq that a standing remembers.
func lastCall(s standing, seq uint32) (plan.Signature, bool) {
	for back := uint32(1); back < shm.Remembered; back++ {
		if sig, found := s.Call(seq - back); found {
			return sig, true
		}
	}
	return plan.Signature{}, false
}
