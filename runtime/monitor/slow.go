package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/status"
)

const (
	// waitingShare is the share of its time from which a rank counts as Waiting even between two calls.
	waitingShare = 0.5
	// A rank is slow if another waits for it for slowShare of its time, and slowFactor times as much as it waits itself.
	slowShare  = 0.2
	slowFactor = 3
)

// waitWindow is a rank's waits between two of its reports. It shows waits that are each too short to be stalls.
type waitWindow struct {
	end    *status.Report
	length time.Duration // 0 while there has been only one report
	// awaited has the share of that time that the rank waited for each rank, and for any rank under -1.
	awaited map[int]float64
}

// next returns the window that follows w and ends with a report. It returns w if that would be too short to judge by.
// w may be nil.
func (w *waitWindow) next(report *status.Report) *waitWindow {
	if w == nil || report.Uptime < w.end.Uptime {
		return &waitWindow{end: report}
	}
	length := report.Uptime - w.end.Uptime
	if length < stallTime/2 {
		return w
	}
	awaited := map[int]float64{}
	for rank, total := range report.Awaited {
		if wait := total - w.end.Awaited[rank]; wait > 0 {
			awaited[rank] = float64(wait) / float64(length)
		}
	}
	return &waitWindow{report, length, awaited}
}

// shareOf returns the share of the window in which the rank waited for another. w may be nil.
func (w *waitWindow) shareOf(rank int) float64 {
	if w == nil {
		return 0
	}
	return w.awaited[rank]
}

// readWaits sets r.WaitShare and r.WaitsFor from the window that follows last.
func (r *Rank) readWaits(last *waitWindow) {
	r.window = last.next(r.Report)
	if r.window.length == 0 {
		return
	}
	var total, most float64
	for _, rank := range slices.Sorted(maps.Keys(r.window.awaited)) {
		share := r.window.awaited[rank]
		total += share
		if share > most {
			most, r.WaitsFor = share, rank
		}
	}
	// Several goroutines may wait at once.
	r.WaitShare = min(total, 1)
}

// slowCause follows the longest waits from a rank, and returns the slow rank at which they end, or nil.
func (j *Job) slowCause(r *Rank) *Rank {
	// The waits may form a cycle.
	for range j.Ranks {
		next := j.rank(r.WaitsFor)
		if next == nil || next.WaitShare < 0 || r.WaitShare < slowShare {
			return nil
		}
		if share := min(r.window.shareOf(next.Rank), 1); share >= max(slowShare, slowFactor*next.WaitShare) {
			return next
		}
		r = next
	}
	return nil
}

// findSlow reports the ranks that keep others waiting again and again. A rank that is late because it waits is not slow.
func (j *Job) findSlow() {
	victims := map[int][]int{}
	for i := range j.Ranks {
		if cause := j.slowCause(&j.Ranks[i]); cause != nil {
			victims[cause.Rank] = append(victims[cause.Rank], i)
		}
	}
	mostVictimsFirst := func(a, b int) int { return cmp.Or(len(victims[b])-len(victims[a]), a-b) }
	for _, slow := range slices.SortedFunc(maps.Keys(victims), mostVictimsFirst) {
		var sum float64
		var indirect []int
		for _, rank := range victims[slow] {
			sum += j.Ranks[rank].WaitShare
			if j.Ranks[rank].WaitsFor != slow {
				indirect = append(indirect, rank)
			}
		}
		text := fmt.Sprintf("%s is slow: %s waited for it %.0f%% of the time", j.Ranks[slow].process(),
			withVerb(victims[slow], "has", "have"), 100*sum/float64(len(victims[slow])))
		if len(indirect) > 0 {
			text += ", " + fault.FormatRanks(indirect) + " through other ranks"
		}
		j.addFinding(KindSlow, []int{slow}, "%s", text)
	}
}
