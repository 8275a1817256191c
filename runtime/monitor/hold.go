package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/runtime/status"
)

// hold is a call in which ranks wait for others. Its lists are ascending.
type hold struct {
	comm    *status.Comm
	call    status.Call // the one that has waited longest
	waiters []int
	late    []int // they answer, and have not come to the call
	silent  []int
}

func (h hold) String() string {
	return fmt.Sprintf("%s waited %v in %s on %s", say(h.waiters, "has", "have"), rounded(h.call.Waited), h.call, commName(h.comm))
}

// seat is a rank's view of a communicator.
type seat struct {
	*Rank
	comm *status.Comm
}

// stalled returns the rank's collective, if that has waited for long.
func (s seat) stalled() *status.Call {
	for i := range s.comm.Calls {
		if call := &s.comm.Calls[i]; call.State == status.Running && call.Number > 0 && call.Waited >= stallTime {
			return call
		}
	}
	return nil
}

// missed reports whether the rank answered after another had long been waiting in a call. Answers come at different times.
func (r *Rank) missed(waiter *Rank, call *status.Call) bool {
	return call.Waited-max(waiter.answered.Sub(r.answered), 0) >= stallTime
}

// holds returns those that wait for late or silent ranks, the longest first. It sets the ranks' Behind.
func (j *Job) holds() (holds []hold) {
	seats := map[string][]seat{}
	for i := range j.Ranks {
		if r := &j.Ranks[i]; r.Report != nil {
			for k := range r.Report.Comms {
				if comm := &r.Report.Comms[k]; comm.Failure == "" && comm.Phase == "" {
					seats[comm.ID] = append(seats[comm.ID], seat{r, comm})
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(seats)) {
		holds = append(append(holds, j.collectiveHold(seats[id])), j.transferHolds(seats[id])...)
	}
	holds = slices.DeleteFunc(holds, func(h hold) bool { return len(h.late)+len(h.silent) == 0 })
	slices.SortStableFunc(holds, func(a, b hold) int { return cmp.Compare(b.call.Waited, a.call.Waited) })
	return holds
}

// collectiveHold is about the furthest collective in which any rank is stalled. Ranks that are stalled in earlier ones wait too.
func (j *Job) collectiveHold(seats []seat) (h hold) {
	var front *Rank
	for _, s := range seats {
		call := s.stalled()
		if call == nil {
			continue
		}
		ahead := int32(call.Number - h.call.Number)
		if h.waiters = append(h.waiters, s.Rank.Rank); front == nil || ahead > 0 || ahead == 0 && call.Waited > h.call.Waited {
			front, h.comm, h.call = s.Rank, s.comm, *call
		}
	}
	if front == nil {
		return h
	}
	for _, s := range seats {
		if behind := int(int32(h.call.Number - s.comm.Entered)); behind > 0 && s.missed(front, &h.call) {
			if s.Behind = max(s.Behind, behind); s.stalled() == nil {
				h.late = append(h.late, s.Rank.Rank)
			}
		}
	}
	for _, rank := range j.members(h.comm) {
		// With recovery on, a communicator goes on without those that are lost.
		if _, lost := front.Report.Lost[rank]; j.Ranks[rank].State == Silent && !lost {
			h.silent = append(h.silent, rank)
		}
	}
	return h
}

// transferHolds has one for each rank with a stalled send or receive, about that which has waited longest.
func (j *Job) transferHolds(seats []seat) (holds []hold) {
	for _, s := range seats {
		h := hold{comm: s.comm, waiters: []int{s.Rank.Rank}}
		for _, call := range s.comm.Calls {
			peer := j.rank(call.Peer)
			if call.State != status.Running || call.Number > 0 || peer == nil || call.Waited < max(stallTime, h.call.Waited) || s.overtaken(s.comm, &call) {
				continue
			}
			if peer.State == Silent {
				h.call, h.late, h.silent = call, nil, []int{peer.Rank}
			} else if peer.Report != nil && peer.missed(s.Rank, &call) && !peer.hasMatch(s.comm.ID, s.Rank.Rank, call) {
				h.call, h.late, h.silent = call, []int{peer.Rank}, nil
			}
		}
		holds = append(holds, h)
	}
	return holds
}

// hasMatch reports whether r is in the other half of another rank's send or receive, which then waits for the link.
func (r *Rank) hasMatch(comm string, other int, half status.Call) bool {
	own := commOf(r.Report, comm)
	return own != nil && slices.ContainsFunc(own.Calls, func(c status.Call) bool {
		return c.State == status.Running && c.Number == 0 && c.Collective != half.Collective && (c.Peer == other || c.Peer < 0)
	})
}

// members reads a communicator's ranks, and leaves out what is not the job's.
func (j *Job) members(c *status.Comm) (ranks []int) {
	for run := range strings.SplitSeq(c.Ranks, ",") {
		from, to, isRun := strings.Cut(strings.TrimSpace(run), "-")
		first, err := strconv.Atoi(from)
		last := first
		if isRun {
			last, _ = strconv.Atoi(to)
		}
		for rank := first; err == nil && rank <= min(last, len(j.Ranks)-1); rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
