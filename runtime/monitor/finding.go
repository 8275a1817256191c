package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/status"
)

// Finding is one thing that is wrong with a job.
type Finding struct {
	Kind  Kind   `json:"kind"`
	Ranks []int  `json:"ranks"` // at fault, ascending; of a link, its sender and then its receiver
	Text  string `json:"text"`
}

// Kind is a kind of finding.
type Kind string

// The kinds, in the order in which findings come. More may be added.
const (
	KindSilent   Kind = "silent"   // ranks do not answer
	KindFailure  Kind = "failure"  // a communicator has failed
	KindBehind   Kind = "behind"   // ranks are awaited, and wait for nobody
	KindDeadlock Kind = "deadlock" // ranks wait for each other in different calls
	KindLink     Kind = "link"     // a link is well below its history
	KindGone     Kind = "gone"     // ranks have exited or closed
)

func (j *Job) find(kind Kind, ranks []int, format string, args ...any) {
	j.Findings = append(j.Findings, Finding{kind, append([]int{}, ranks...), fmt.Sprintf(format, args...)})
}

func (j *Job) inState(state State) (ranks []int) {
	for _, r := range j.Ranks {
		if r.State == state {
			ranks = append(ranks, r.Rank)
		}
	}
	return ranks
}

// say writes "rank 1 has" or "ranks 1-2 have".
func say(ranks []int, one, several string) string {
	if len(ranks) > 1 {
		one = several
	}
	return fault.FormatRanks(ranks) + " " + one
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }

func (j *Job) diagnose() {
	j.Findings = []Finding{}
	holds := j.holds()
	j.findSilent(holds)
	j.findFailures()
	j.findLate(holds)
	if joining, unseen := j.inState(Joining), j.inState(Unseen); len(unseen) > 0 {
		if waited := j.Ranks[joining[0]].Report.Uptime; waited >= stallTime {
			j.find(KindBehind, unseen, "%s not begun init on this host, while %s waited in it for %v", say(unseen, "has", "have"), say(joining, "has", "have"), rounded(waited))
		}
	}
	for report := range j.reports {
		for _, link := range report.Links {
			if link.Trouble != "" {
				j.find(KindLink, []int{report.Rank, link.Peer}, "%s", link.Trouble)
			}
		}
	}
	if gone := j.inState(Gone); len(gone) > 0 {
		j.find(KindGone, gone, "%s exited or closed", say(gone, "has", "have"))
	}
}

func (j *Job) findSilent(holds []hold) {
	silent := j.inState(Silent)
	if len(silent) == 0 {
		return
	}
	text := say(silent, "does", "do") + " not answer: stopped, starved or cut off"
	if age := j.Ranks[silent[0]].HeartbeatAge; len(silent) == 1 && age >= 0 {
		text += fmt.Sprintf("; its last heartbeat was %v ago", rounded(age))
	}
	if i := slices.IndexFunc(holds, func(h hold) bool { return len(h.silent) > 0 }); i >= 0 {
		text += "; " + holds[i].String()
	} else if !slices.ContainsFunc(silent, func(rank int) bool { return !j.givenUp(rank) }) {
		text += "; the others have given up on " + fault.FormatRanks(silent)
	}
	j.find(KindSilent, silent, "%s", text)
}

// findFailures tells each communicator's failure once, though its ranks may word it differently.
func (j *Job) findFailures() {
	told := map[string]bool{}
	for report := range j.reports {
		for _, comm := range standingFailures(report) {
			if !told[comm.ID] && comm.Phase == "" {
				told[comm.ID] = true
				j.find(KindFailure, slices.Sorted(slices.Values(comm.Blamed)), "%s", j.failure(&comm))
			}
		}
	}
}

// failure also says where the communicator has not failed, and who keeps a Shrink waiting.
func (j *Job) failure(comm *status.Comm) string {
	var failed, shrinking, awaited []int
	working := false
	for _, rank := range j.members(comm) {
		switch own := commOf(j.Ranks[rank].Report, comm.ID); {
		case own == nil:
		case own.Failure == "":
			working = true
		case own.Phase != "":
			failed, shrinking = append(failed, rank), append(shrinking, rank)
		default:
			if failed = append(failed, rank); !j.givenUp(rank) && j.Ranks[rank].State == Failed {
				awaited = append(awaited, rank)
			}
		}
	}
	text := commName(comm) + " has failed"
	if working && len(failed) > 0 {
		text += " on " + fault.FormatRanks(failed) + " only"
	}
	if text += ": " + comm.Failure; len(shrinking) > 0 && len(awaited) > 0 {
		text += fmt.Sprintf("; %s in Shrink, which %s not called", say(shrinking, "waits", "wait"), say(awaited, "has", "have"))
	}
	return text
}

// givenUp reports whether any rank that answers counts this one as lost.
func (j *Job) givenUp(rank int) bool {
	for report := range j.reports {
		if _, lost := report.Lost[rank]; lost {
			return true
		}
	}
	return false
}

// findLate names the ranks at the ends of the chains of waiting, and those in chains that have no end.
func (j *Job) findLate(holds []hold) {
	held := map[int]bool{}
	for _, h := range holds {
		for _, rank := range h.waiters {
			held[rank] = true
		}
	}
	for _, h := range holds {
		if free := slices.DeleteFunc(slices.Clone(h.late), func(rank int) bool { return held[rank] }); len(free) > 0 {
			for _, rank := range free {
				j.Ranks[rank].awaitedOn(h.comm.ID)
			}
			j.find(KindBehind, free, "%s behind: %s; %s", say(free, "is", "are"), h, j.whereabouts(free[0], h.comm.ID))
		}
	}
	for freed := true; freed; {
		freed = false
		holds = slices.DeleteFunc(holds, func(h hold) bool {
			ends := len(h.silent) > 0 || slices.ContainsFunc(h.late, func(rank int) bool { return !held[rank] })
			for _, rank := range h.waiters {
				held[rank] = held[rank] && !ends
			}
			freed = freed || ends
			return ends
		})
	}
	if len(holds) == 0 {
		return
	}
	// The fewest ranks are likeliest to be in the wrong call.
	slices.SortStableFunc(holds, func(a, b hold) int { return cmp.Compare(len(a.late), len(b.late)) })
	const most = 4
	var parts []string
	for _, h := range holds[:min(len(holds), most)] {
		parts = append(parts, fmt.Sprintf("%s, for %s", h, fault.FormatRanks(h.late)))
	}
	j.find(KindDeadlock, holds[0].late, "ranks wait for each other: %s", strings.Join(parts, "; "))
}

// whereabouts is for a rank that is awaited on a communicator.
func (j *Job) whereabouts(rank int, comm string) string {
	r := &j.Ranks[rank]
	where := fmt.Sprintf("rank %d (pid %d on %s)", rank, r.PID, r.Host)
	switch {
	case r.Call == nil:
		return where + " has made no call"
	case r.Call.State == status.Running:
		return where + " is in " + r.Call.String()
	case r.Comm != comm:
		return where + " is in no call, and has made none on that communicator"
	}
	return where + " is in no call, and its last there was " + r.Call.String()
}

func commName(c *status.Comm) string {
	if c.Name != "" {
		return fmt.Sprintf("communicator %q", c.Name)
	}
	return "communicator " + c.ID
}
