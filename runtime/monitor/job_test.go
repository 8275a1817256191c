package monitor

import (
	"fmt"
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

// inCalls returns the responses of ranks that are each in the given send or receive. A call without a name is none.
func inCalls(calls ...status.Call) *responses {
	all := &responses{byRank: map[int]response{}}
	for rank, call := range calls {
		comm := status.Comm{ID: "c", Ranks: fmt.Sprint("0-", len(calls)-1)}
		if call.Collective != "" {
			comm.Calls = []status.Call{call}
		}
		var resp response
		resp.Rank = rank
		resp.Report = &status.Report{Rank: rank, Size: len(calls), Comms: []status.Comm{comm}}
		all.byRank[rank] = resp
	}
	return all
}

func TestWaitsForMessagesAreFollowed(t *testing.T) {
	var none status.Call
	fromAny := receiveFrom(-1)
	sendTo := func(peer, tag int) status.Call {
		return status.Call{Collective: "send", State: status.Running, Peer: peer, Tag: tag, Waited: stallTime}
	}
	for name, c := range map[string]struct {
		all  *responses
		want string
	}{
		"a master waits for its workers":     {inCalls(fromAny, none, none), ""},
		"a worker waits for that master":     {inCalls(fromAny, receiveFrom(0), none), "behind[2]"},
		"all workers wait for it":            {inCalls(fromAny, receiveFrom(0), receiveFrom(0)), "deadlock[0 1]"},
		"both neighbours wait for one rank":  {inCalls(receiveFrom(1), none, receiveFrom(1), receiveFrom(2)), "behind[1]"},
		"a send and its receive":             {inCalls(sendTo(1, 0), receiveFrom(0)), ""},
		"a send and a receive of other tags": {inCalls(sendTo(1, 4), receiveFrom(0)), "deadlock[0 1]"},
		"a rank waits for a cycle":           {inCalls(receiveFrom(1), receiveFrom(2), receiveFrom(1)), "deadlock[1 2]"},
	} {
		job, _ := buildJob("j", c.all, Job{})
		got := ""
		for _, f := range job.Findings {
			got += fmt.Sprintf("%s%v", f.Kind, f.Ranks)
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %s", name, job.Findings, c.want)
		}
	}
}

func TestOnlyARankThatWaitsLittleIsSlow(t *testing.T) {
	const window = time.Second
	type waits = map[int]time.Duration
	for name, c := range map[string]struct {
		awaited []waits
		slow    []int
	}{
		"a chain":               {[]waits{{1: window / 2}, {2: window / 2}, {1: window / 100}}, []int{2}},
		"all wait alike":        {[]waits{{1: window / 2}, {2: window / 2}, {0: window / 2}}, nil},
		"short waits":           {[]waits{{2: window / 10}, {2: window / 10}, nil}, nil},
		"a master and its farm": {[]waits{{-1: window}, nil, nil}, nil},
	} {
		before, _ := buildJob("j", inCalls(make([]status.Call, 3)...), Job{})
		all := inCalls(make([]status.Call, 3)...)
		for rank, resp := range all.byRank {
			resp.Report.Uptime, resp.Report.Awaited = window, c.awaited[rank]
		}
		job, _ := buildJob("j", all, before)
		var slow []int
		for _, f := range job.Findings {
			slow = append(slow, f.Ranks...)
		}
		if !slices.Equal(slow, c.slow) {
			t.Errorf("%s: got %+v", name, job.Findings)
		}
	}
}
