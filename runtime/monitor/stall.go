package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/status"
)

// stall is a call in which some ranks have waited for others for at least stallTime.
// Its lists of ranks are ascending.
type stall struct {
	comm    *status.Comm
	call    status.Call // that of the rank that has waited longest
	waiters []int
	late    []int // awaited ranks that answer the monitor, but have not entered the call
	silent  []int // awaited ranks that do not answer the monitor
}

func (s stall) String() string {
	return fmt.Sprintf("%s waited %v in %s on %s", withVerb(s.waiters, "has", "have"), rounded(s.call.Waited), s.call, commName(s.comm))
}

// fromAny reports whether the call is a receive from any rank. One of the late ranks would then be enough to end it.
func (s stall) fromAny() bool { return !isCollective(&s.call) && s.call.Peer < 0 }

// member is a rank together with its own report of one communicator.
type member struct {
	rank *Rank
	comm *status.Comm
}

// stalledCollective returns the collective in which the member has waited for stallTime, or nil.
func (m member) stalledCollective() *status.Call {
	for i := range m.comm.Calls {
		call := &m.comm.Calls[i]
		if isRunning(call) && isCollective(call) && call.Waited >= stallTime {
			return call
		}
	}
	return nil
}

// answeredDuringStall reports whether waiter had already waited stallTime in call when r answered the monitor.
// Ranks answer at different times, so an earlier answer from r may simply be out of date.
func (r *Rank) answeredDuringStall(waiter *Rank, call *status.Call) bool {
	earlierBy := max(waiter.answered.Sub(r.answered), 0)
	return call.Waited-earlierBy >= stallTime
}

// stalls returns the calls that wait for late or silent ranks, the longest wait first. It also sets each rank's Behind.
func (j *Job) stalls() (stalls []stall) {
	byComm := map[string][]member{}
	for i := range j.Ranks {
		r := &j.Ranks[i]
		if r.Report == nil {
			continue
		}
		for k := range r.Report.Comms {
			comm := &r.Report.Comms[k]
			if comm.Failure == "" && comm.Phase == "" {
				byComm[comm.ID] = append(byComm[comm.ID], member{r, comm})
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byComm)) {
		stalls = append(stalls, j.collectiveStall(byComm[id]))
		for _, m := range byComm[id] {
			stalls = append(stalls, j.pointToPointStalls(m)...)
		}
	}
	stalls = slices.DeleteFunc(stalls, func(s stall) bool { return len(s.late)+len(s.silent) == 0 })
	slices.SortStableFunc(stalls, func(a, b stall) int { return cmp.Compare(b.call.Waited, a.call.Waited) })
	return stalls
}

// collectiveStall describes the latest collective of a communicator in which any member is stalled.
// Members that are stalled in earlier collectives count as waiters too, not as late.
func (j *Job) collectiveStall(members []member) (s stall) {
	var furthest *Rank
	for _, m := range members {
		call := m.stalledCollective()
		if call == nil {
			continue
		}
		s.waiters = append(s.waiters, m.rank.Rank)
		ahead := int32(call.Number - s.call.Number) // the numbers wrap
		if furthest == nil || ahead > 0 || ahead == 0 && call.Waited > s.call.Waited {
			furthest, s.comm, s.call = m.rank, m.comm, *call
		}
	}
	if furthest == nil {
		return s
	}
	for _, m := range members {
		behind := int(int32(s.call.Number - m.comm.Entered))
		if behind <= 0 || !m.rank.answeredDuringStall(furthest, &s.call) {
			continue
		}
		m.rank.Behind = max(m.rank.Behind, behind)
		if m.stalledCollective() == nil {
			s.late = append(s.late, m.rank.Rank)
		}
	}
	for _, rank := range j.ranksOf(s.comm) {
		// With recovery on, a communicator does not wait for the ranks that it has lost.
		_, lost := furthest.Report.Lost[rank]
		if j.Ranks[rank].State == Silent && !lost {
			s.silent = append(s.silent, rank)
		}
	}
	return s
}

// pointToPointStalls describes the member's stalled sends and receives. It gives the first for each peer.
func (j *Job) pointToPointStalls(m member) (stalls []stall) {
	for i := range m.comm.Calls {
		call := &m.comm.Calls[i]
		if !isRunning(call) || isCollective(call) || call.Waited < stallTime || m.rank.inBackground(call) {
			continue
		}
		if !slices.ContainsFunc(stalls, func(s stall) bool { return s.call.Peer == call.Peer }) {
			stalls = append(stalls, j.pointToPointStall(m, call))
		}
	}
	return stalls
}

// pointToPointStall finds the late and silent ones among the ranks that could end a send or receive.
// It finds none if one of those may be about to.
func (j *Job) pointToPointStall(m member, call *status.Call) stall {
	s := stall{comm: m.comm, call: *call, waiters: []int{m.rank.Rank}}
	peers := []int{call.Peer}
	if s.fromAny() {
		peers = slices.DeleteFunc(j.ranksOf(m.comm), func(rank int) bool { return rank == m.rank.Rank })
	}
	for _, rank := range peers {
		switch peer := j.rank(rank); {
		case peer == nil, peer.State == Gone:
		case peer.State == Silent:
			s.silent = append(s.silent, rank)
		case peer.Report != nil && peer.answeredDuringStall(m.rank, call) && !peer.inMatchingCall(m, call):
			s.late = append(s.late, rank)
		default:
			s.late, s.silent = nil, nil
			return s
		}
	}
	return s
}

// inMatchingCall reports whether r is in the receive that matches another member's send, or the reverse.
// Both then wait for the link, and neither is late, unless a full buffer keeps the message out.
func (r *Rank) inMatchingCall(other member, theirs *status.Call) bool {
	comm := commOf(r.Report, other.comm.ID)
	if comm == nil || comm.BufferFull || other.comm.BufferFull {
		return false
	}
	return slices.ContainsFunc(comm.Calls, func(own status.Call) bool {
		return isRunning(&own) && diagnose.AreMatching(r.Rank, &own, other.rank.Rank, theirs)
	})
}

// ranksOf parses a communicator's list of ranks, such as "0-3,6". It leaves out numbers that the job does not have.
func (j *Job) ranksOf(c *status.Comm) (ranks []int) {
	for run := range strings.SplitSeq(c.Ranks, ",") {
		var first, last int
		numbers, _ := fmt.Sscanf(run, "%d-%d", &first, &last)
		if numbers == 0 || first < 0 {
			continue
		}
		for rank := first; rank <= min(max(first, last), len(j.Ranks)-1); rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
