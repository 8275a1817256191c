package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/status"
)

// stalledJob returns the responses of eight ranks, all of which have waited in the same all-reduce.
func stalledJob(waited time.Duration) *responses {
	all := &responses{byRank: map[int]response{}}
	for rank := range 8 {
		call := status.Call{Collective: "all-reduce", Number: 4, State: status.Running, Waited: waited}
		comm := status.Comm{ID: "c", Ranks: "0-7", Entered: 4, Calls: []status.Call{call}}
		var resp response
		resp.Rank = rank
		resp.Report = &status.Report{Rank: rank, Size: 8, Comms: []status.Comm{comm}}
		all.byRank[rank] = resp
	}
	return all
}

// leaveCall puts a rank of a stalledJob before the all-reduce.
func leaveCall(all *responses, rank int) *status.Comm {
	comm := &all.byRank[rank].Report.Comms[0]
	comm.Entered = 3
	comm.Calls = []status.Call{{Collective: "all-reduce", Number: 3, State: status.Done}}
	return comm
}

func receiveFrom(peer int) status.Call {
	return status.Call{Collective: "recv", State: status.Running, Peer: peer, Waited: stallTime}
}

func TestTheCauseOfAStallIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		waited time.Duration
		change func(*responses)
		kind   Kind // "" for no finding
		ranks  []int
	}{
		"late rank":             {stallTime, func(all *responses) { leaveCall(all, 5) }, KindBehind, []int{5}},
		"before the stall time": {stallTime - 1, func(all *responses) { leaveCall(all, 5) }, "", nil},
		"all ranks in the call": {stallTime, func(*responses) {}, "", nil},
		"silent rank":           {0, func(all *responses) { all.byRank[5] = response{} }, KindSilent, []int{5}},
		"an answer that is stale": {stallTime, func(all *responses) {
			leaveCall(all, 5)
			stale := all.byRank[5]
			stale.received = stale.received.Add(-time.Millisecond)
			all.byRank[5] = stale
		}, "", nil},
		"a late rank that waits for another": {stallTime, func(all *responses) {
			leaveCall(all, 5)
			victim := leaveCall(all, 2)
			victim.Calls = append(victim.Calls, receiveFrom(5))
		}, KindBehind, []int{5}},
		"a late rank that waits for a waiter": {stallTime, func(all *responses) {
			comm := leaveCall(all, 5)
			comm.Calls = append(comm.Calls, receiveFrom(0))
		}, KindDeadlock, []int{5}},
	} {
		all := stalledJob(c.waited)
		c.change(all)
		job, _ := buildJob("j", all, Job{})
		wrong := func(f Finding) bool { return f.Kind != c.kind || !slices.Equal(f.Ranks, c.ranks) }
		if slices.ContainsFunc(job.Findings, wrong) || len(job.Findings) == 0 && c.kind != "" {
			t.Errorf("%s: got %+v, want %q for ranks %v", name, job.Findings, c.kind, c.ranks)
		}
	}
}
