package consensus

import (
	"fmt"
	"slices"
	"time"
)

// history is what any rank has acted on. The checks hold each rank to it, and
// use none of the package's own reasoning.
type history struct {
	memberships [][]int  // by epoch
	polls       []*poll  // by the epoch that votes
	teams       []uint64 // by call, from 0
}

// enough is the rule for going on: more than half of counted, or half with the lowest.
func enough(ranks, counted []int) bool {
	have := 0
	for _, rank := range counted {
		if slices.Contains(ranks, rank) {
			have++
		}
	}
	return 2*have > len(counted) || have > 0 && 2*have == len(counted) && slices.Contains(ranks, counted[0])
}

func filter(ranks []int, keep func(rank int) bool) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return !keep(rank) })
}

// counted returns an epoch's members less those that had not voted on the next
// when one of seers saw them exit, before a given time.
func (w *world) counted(epoch uint64, seers []int, before time.Duration) []int {
	return filter(w.memberships[epoch], func(rank int) bool {
		return w.ranks[rank].page > epoch || !slices.ContainsFunc(seers, func(seer int) bool {
			at := w.ranks[seer].proven[rank]
			return at != 0 && at <= before
		})
	})
}

// checkSent takes a message as its sender's word on an epoch's membership, and as any vote that it casts.
func (w *world) checkSent(p *process, e Envelope) {
	m := e.Message
	if e.To == p.rank || !m.wellFormed(len(w.ranks)) {
		w.failf("rank %d sends %+v", p.rank, e)
	}
	w.checkMembership(p, m.Epoch, w.others(m.Out...))
	if slices.Contains([]Kind{kindPrepare, kindPromise, kindAccept, kindAccepted}, m.Kind) {
		w.checkVote(p, m)
	}
}

// checkNode allows no way back, and no fate that belies the membership.
func (w *world) checkNode(p *process) {
	epoch, members, fate := p.node.Epoch(), p.node.Members(), p.node.Fate()
	switch {
	case epoch < p.epoch || p.fate != Member && fate != p.fate:
		w.failf("rank %d went from epoch %d, %s, to epoch %d, %s", p.rank, p.epoch, fateNames[p.fate], epoch, fateNames[fate])
	case fate != NoQuorum && slices.Contains(members, p.rank) != (fate == Member):
		w.failf("rank %d is %s with members %v", p.rank, fateNames[fate], members)
	}
	w.checkMembership(p, epoch, members)
}

// checkMembership allows one membership for each epoch.
func (w *world) checkMembership(p *process, epoch uint64, members []int) {
	if epoch == uint64(len(w.memberships))+1 {
		w.checkUntold(p)
	}
	switch {
	case epoch > uint64(len(w.memberships)):
		w.failf("rank %d skips to epoch %d", p.rank, epoch)
	case epoch == uint64(len(w.memberships)):
		w.checkSuccessor(epoch-1, members)
		w.checkDecided(p, epoch-1, members)
		w.memberships = append(w.memberships, slices.Clone(members))
	case !slices.Equal(members, w.memberships[epoch]):
		w.failf("two groups in epoch %d: %v, and %v at rank %d", epoch, w.memberships[epoch], members, p.rank)
	}
}

// checkSuccessor needs enough ranks of the last epoch, each with its vote on record.
func (w *world) checkSuccessor(last uint64, members []int) {
	if counted := w.counted(last, w.all(), w.now); !enough(members, counted) {
		w.failf("%v go on after epoch %d, which counts %v", members, last, counted)
	}
	for _, rank := range members {
		if !slices.Contains(w.memberships[last], rank) || w.ranks[rank].page <= last {
			w.failf("%v go on after epoch %d of %v, and rank %d has recorded vote %d", members, last, w.memberships[last], rank, w.ranks[rank].page)
		}
	}
	if len(members) == len(w.memberships[last]) {
		w.failf("epoch %d leaves nobody out", last+1)
	}
}

// checkReturn allows one team for each call.
func (w *world) checkReturn(p *process) {
	s := p.standing
	w.logf("%d returns call %d of team %d", p.rank, s.Returned+1, s.Team)
	switch {
	case !s.Holds:
		w.failf("rank %d is to return call %d without its result", p.rank, s.Returned+1)
	case s.Returned == uint64(len(w.teams)):
		w.teams = append(w.teams, s.Team)
	case s.Team != w.teams[s.Returned]:
		w.failf("two outcomes of call %d: team %d, and team %d at rank %d", s.Returned+1, w.teams[s.Returned], s.Team, p.rank)
	}
}

// checkOutcome forbids redoing a call whose result all hold.
func (w *world) checkOutcome(all []Standing, complete uint64) {
	if !slices.ContainsFunc(all, func(s Standing) bool { return !s.Holds || s != all[0] }) && complete != all[0].Returned+1 {
		w.failf("all stand at %+v, and the outcome is %d", all[0], complete)
	}
}

// checkGivingUp forbids it to a rank that has for some time been one of enough
// that answer each other in time and have nothing against each other.
func (w *world) checkGivingUp(p *process) {
	epoch, calm := p.node.Epoch(), w.now-8*w.Resend-8*w.Latency
	members := w.memberships[epoch]
	if w.changed > calm || len(members) > 9 {
		return
	}
	agree := func(a, b int) bool {
		return (a == p.rank || w.ranks[a].fate == Member) && w.talk(w.ranks[a], w.ranks[b]) && !w.ranks[a].accused[b] &&
			(a == b || w.prompt(w.ranks[a], w.ranks[b], calm))
	}
	for mask := range 1 << len(members) {
		ranks := filter(members, func(rank int) bool { return rank == p.rank || mask>>slices.Index(members, rank)&1 == 1 })
		split := slices.ContainsFunc(ranks, func(a int) bool {
			return slices.ContainsFunc(ranks, func(b int) bool { return !agree(a, b) })
		})
		if !split && enough(ranks, w.counted(epoch, ranks, calm)) {
			w.failf("rank %d gives up, though %v could go on after epoch %d", p.rank, ranks, epoch)
		}
	}
}

// prompt reports whether q's slowest answer to p fits between the last fault and
// calm, and into the silence that q is granted.
func (w *world) prompt(p, q *process, calm time.Duration) bool {
	trip, granted := 2*(p.lag+q.lag), w.Patience
	if slices.ContainsFunc(w.ranks, func(by *process) bool { return by.accused[q.rank] }) {
		granted = min(granted, 16*w.Resend)
	}
	return w.changed+trip <= calm && trip < granted+retries[0]+retries[1]
}

// group returns the running ranks that go on.
func (w *world) group() []int {
	return filter(w.all(), func(rank int) bool { return w.ranks[rank].goesOn() && w.ranks[rank].state == running })
}

// unsettled says what keeps those that go on from being one idle group that has made all its calls.
func (w *world) unsettled() string {
	group := w.group()
	for _, rank := range group {
		switch p := w.ranks[rank]; {
		case !slices.Equal(p.node.Members(), group):
			return fmt.Sprintf("%v go on, and rank %d has members %v", group, rank, p.node.Members())
		case p.doubts() || p.wake != 0:
			return fmt.Sprintf("rank %d is still voting", rank)
		case p.standing.Returned != w.calls || p.mustered:
			return fmt.Sprintf("rank %d has returned %d calls of %d", rank, p.standing.Returned, w.calls)
		}
	}
	return ""
}

// round is the time that one recovery may take: to notice a silence, to wait
// for ranks that nobody has accused, and to try again.
func (w *world) round() time.Duration {
	return 3*w.Patience + redialTime + retries[0] + retries[1] + 40*w.Resend
}

// settle has every running rank, within limit, either learn that it is out or make one more call in the one group.
func (w *world) settle(limit time.Duration) {
	w.moreCalls(1)
	for end := w.now + limit; w.unsettled() != ""; w.run(min(w.Patience/8, end-w.now)) {
		if w.now >= end {
			w.failf("not settled within %v: %s", limit, w.unsettled())
		}
	}
	w.logf("settled as %v", w.group())
}

// expect needs just these ranks to have gone on, after one recovery.
func (w *world) expect(ranks []int) {
	if !slices.Equal(w.group(), ranks) || len(w.memberships) != 2 {
		w.failf("%v go on after %v; want %v after one recovery", w.group(), w.memberships, ranks)
	}
}

func (w *world) expectFate(fate Fate, ranks []int) {
	for _, rank := range ranks {
		if got := w.ranks[rank].fate; got != fate {
			w.failf("rank %d ends as %q, want %q", rank, fateNames[got], fateNames[fate])
		}
	}
}
