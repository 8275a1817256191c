package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// history is what any rank has acted on. The checks hold each rank to it, and
// use none of the state machines' own reasoning.
type history struct {
	memberships [][]int                         // by epoch
	instances   []*instance                     // by the epoch that votes
	views       []*reconfig.View                // that any rank has used
	reports     map[uint64][]reconfig.CallState // by attempt
	results     []uint64                        // for each returned call, the generation that computed it
}

// isQuorum reports whether ranks has more than half of counted, or half with the lowest.
func isQuorum(ranks, counted []int) bool {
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
// when one of observers saw them exit, before a given time.
func (w *world) counted(epoch uint64, observers []int, before time.Duration) []int {
	return filter(w.memberships[epoch], func(rank int) bool {
		return w.ranks[rank].lastVote > epoch || !slices.ContainsFunc(observers, func(observer int) bool {
			at := w.ranks[observer].proven[rank]
			return at != 0 && at <= before
		})
	})
}

// checkSent checks the membership that a message announces, and any vote that it casts.
func (w *world) checkSent(p *process, e consensus.Envelope) {
	m := e.Message
	if e.To == p.rank || !m.WellFormed(len(w.ranks)) {
		w.failf("rank %d sends %+v", p.rank, e)
	}
	w.checkMembership(p, m.Epoch, w.others(m.Out...))
	if slices.Contains([]consensus.Kind{consensus.KindPrepare, consensus.KindPromise, consensus.KindAccept, consensus.KindAccepted}, m.Kind) {
		w.checkVote(p, m)
	}
}

// checkNode forbids a rank to go back to an earlier epoch or status, or to have a status that contradicts the membership.
func (w *world) checkNode(p *process) {
	epoch, members, status := p.vote.Epoch(), p.vote.Members(), p.vote.Status()
	switch {
	case epoch < p.epoch || p.voteStatus != consensus.Member && status != p.voteStatus:
		w.failf("rank %d went from epoch %d, %s, to epoch %d, %s", p.rank, p.epoch, statusNames[p.voteStatus], epoch, statusNames[status])
	case status != consensus.NoQuorum && slices.Contains(members, p.rank) != (status == consensus.Member):
		w.failf("rank %d is %s with members %v", p.rank, statusNames[status], members)
	}
	w.checkMembership(p, epoch, members)
}

// checkMembership allows one membership for each epoch.
func (w *world) checkMembership(p *process, epoch uint64, members []int) {
	if epoch == uint64(len(w.memberships))+1 {
		w.checkUnannounced(p)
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

// checkSuccessor needs a quorum of the last epoch, each with its vote on record.
func (w *world) checkSuccessor(last uint64, members []int) {
	if counted := w.counted(last, w.all(), w.now); !isQuorum(members, counted) {
		w.failf("%v go on after epoch %d, which counts %v", members, last, counted)
	}
	for _, rank := range members {
		if !slices.Contains(w.memberships[last], rank) || w.ranks[rank].lastVote <= last {
			w.failf("%v go on after epoch %d of %v, and rank %d has recorded vote %d", members, last, w.memberships[last], rank, w.ranks[rank].lastVote)
		}
	}
	if len(members) == len(w.memberships[last]) {
		w.failf("epoch %d leaves nobody out", last+1)
	}
}

// checkGivingUp forbids a rank to give up if it has for some time been part of a quorum
// whose ranks answer each other in time and do not suspect each other.
func (w *world) checkGivingUp(p *process) {
	epoch, calm := p.vote.Epoch(), w.now-8*w.Resend-8*w.Latency
	members := w.memberships[epoch]
	if w.changed > calm || len(members) > 9 {
		return
	}
	agree := func(a, b int) bool {
		return (a == p.rank || w.ranks[a].status == consensus.Member) && w.canTalk(w.ranks[a], w.ranks[b]) && !w.ranks[a].suspected[b] &&
			(a == b || w.answersInTime(w.ranks[a], w.ranks[b], calm))
	}
	for mask := range 1 << len(members) {
		ranks := filter(members, func(rank int) bool { return rank == p.rank || mask>>slices.Index(members, rank)&1 == 1 })
		split := slices.ContainsFunc(ranks, func(a int) bool {
			return slices.ContainsFunc(ranks, func(b int) bool { return !agree(a, b) })
		})
		if !split && isQuorum(ranks, w.counted(epoch, ranks, calm)) {
			w.failf("rank %d gives up, though %v could go on after epoch %d", p.rank, ranks, epoch)
		}
	}
}

// answersInTime reports whether q's slowest answer to p fits between the last fault and
// calm, and into the silence that q is granted.
func (w *world) answersInTime(p, q *process, calm time.Duration) bool {
	trip, granted := 2*(p.lag+q.lag), w.Timeout
	if slices.ContainsFunc(w.ranks, func(by *process) bool { return by.suspected[q.rank] }) {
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
	users := filter(group, func(rank int) bool { return !w.ranks[rank].closed })
	for _, rank := range group {
		p := w.ranks[rank]
		// A dead rank that no view needs is not voted on.
		members := filter(p.vote.Members(), func(rank int) bool {
			return w.ranks[rank].state != dead || !w.ranks[rank].closed && len(users) > 0
		})
		switch {
		case !slices.Equal(members, group) || p.epoch != w.ranks[group[0]].epoch:
			return fmt.Sprintf("%v go on, and rank %d has members %v", group, rank, p.vote.Members())
		case p.voteTimer != 0 || slices.ContainsFunc(group, func(rank int) bool { return p.lost[rank] }):
			return fmt.Sprintf("rank %d is still voting", rank)
		case p.closed:
		case p.view == nil:
			return fmt.Sprintf("the round of rank %d is waiting for %v", rank, p.node.Awaited())
		case !slices.Equal(p.view.Members, users):
			return fmt.Sprintf("%v use the communicator, and rank %d has a view of %v", users, rank, p.view.Members)
		case p.call.Returned != w.calls:
			return fmt.Sprintf("rank %d has returned %d calls of %d", rank, p.call.Returned, w.calls)
		}
	}
	return ""
}

// recoveryTime is the time that one recovery may take: to notice a silence, to wait
// for ranks that nobody suspects, and to try again.
func (w *world) recoveryTime() time.Duration {
	return 3*w.Timeout + 3*w.period() + retries[0] + retries[1] + 40*w.Resend
}

// settle has every running rank, within limit, either learn that it is out or make one more call in the one group.
func (w *world) settle(limit time.Duration) {
	w.moreCalls(1)
	for end := w.now + limit; w.unsettled() != ""; w.run(min(w.Timeout/8, end-w.now)) {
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

func (w *world) expectStatus(status consensus.Status, ranks []int) {
	for _, rank := range ranks {
		if got := w.ranks[rank].status; got != status {
			w.failf("rank %d ends as %q, want %q", rank, statusNames[got], statusNames[status])
		}
	}
}
