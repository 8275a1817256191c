package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// deadlocked returns the stalls that no silent or late rank explains, so that their ranks wait for each other.
// It repeatedly removes a stall that waits for a rank that is silent or not blocked, and unblocks that stall's waiters.
func deadlocked(stalls []stall) []stall {
	blocked := waitersIn(stalls)
	explained := func(s stall) bool {
		return len(s.silent) > 0 || slices.ContainsFunc(s.late, func(rank int) bool { return !blocked[rank] })
	}
	for {
		var rest []stall
		for _, s := range stalls {
			if !explained(s) {
				rest = append(rest, s)
				continue
			}
			for _, rank := range s.waiters {
				blocked[rank] = false
			}
		}
		if len(rest) == len(stalls) {
			return rest
		}
		stalls = rest
	}
}

// cycleIn returns some of the deadlocked stalls, each of which waits for a rank in the next. It starts with the
// smallest group of late ranks, which is the likeliest to be in the wrong call.
func cycleIn(stalls []stall) []*stall {
	stallOf := map[int]*stall{}
	for i := range slices.Backward(stalls) {
		for _, rank := range stalls[i].waiters {
			stallOf[rank] = &stalls[i]
		}
	}
	cycle := diagnose.Cycle(&stalls[0], func(s *stall) *stall { return stallOf[s.late[0]] })
	first := slices.Index(cycle, slices.MinFunc(cycle, func(a, b *stall) int {
		return cmp.Or(len(a.late)-len(b.late), len(b.waiters)-len(a.waiters), a.waiters[0]-b.waiters[0])
	}))
	return slices.Concat(cycle[first:], cycle[:first])
}

func (j *Job) findDeadlock(stalls []stall) {
	stalls = deadlocked(stalls)
	if len(stalls) == 0 {
		return
	}
	cycle, victims := cycleIn(stalls), waitersIn(stalls)
	var parts []string
	var blamed []int
	for _, s := range cycle {
		parts = append(parts, fmt.Sprintf("%s, for %s", s, fault.FormatRanks(s.late)))
		blamed = append(blamed, s.waiters...)
		for _, rank := range s.waiters {
			delete(victims, rank)
		}
	}
	// Among sends and receives no rank stands out, but one that misses a collective does.
	if slices.ContainsFunc(cycle, func(s *stall) bool { return isCollective(&s.call) }) {
		blamed = cycle[0].late
	}
	if len(parts) > diagnose.MaxCycleShown {
		parts = append(parts[:diagnose.MaxCycleShown], fmt.Sprintf("and so on round %d calls", len(cycle)))
	}
	text := "deadlock: ranks wait for each other: " + strings.Join(parts, "; ") + alsoHoldsUp(slices.Collect(maps.Keys(victims)))
	j.addFinding(KindDeadlock, slices.Sorted(slices.Values(blamed)), "%s", text)
}

// findUnreceived reports the messages with a wrong tag and the full buffers of the ranks that wait or are waited for.
func (j *Job) findUnreceived(stalls []stall) {
	const maxShown = 4
	waiting, awaited := waitersIn(stalls), awaitedIn(stalls)
	var wrongTags, fullBuffers int
	for report := range j.reports {
		rank := report.Rank
		for i := range report.Comms {
			comm := &report.Comms[i]
			if comm.Failure != "" {
				continue
			}
			if text, sender := diagnose.WrongTag(diagnose.ByNumber, rank, comm); text != "" && waiting[rank] && wrongTags < maxShown {
				wrongTags++
				j.addFinding(KindUnreceived, slices.Compact([]int{min(rank, sender), max(rank, sender)}), "%s, on %s", text, commName(comm))
			}
			if comm.BufferFull && (waiting[rank] || awaited[rank]) && fullBuffers < maxShown {
				fullBuffers++
				j.addFinding(KindBufferFull, []int{rank}, "on %s, %s", commName(comm), diagnose.FullBuffer(diagnose.ByNumber, rank, comm.UnreceivedCount))
			}
		}
	}
}
