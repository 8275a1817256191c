package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/status"
)

// Finding is one thing that is wrong with a job.
type Finding struct {
	Kind  Kind   `json:"kind"`
	Ranks []int  `json:"ranks"` // the ranks at fault, ascending; for a link, its sender and then its receiver
	Text  string `json:"text"`  // a sentence for people, whose wording may change
}

// Kind classifies a finding, so that a program need not parse its text.
type Kind string

// These are the kinds of findings. Later releases may add more.
const (
	KindSilent   Kind = "silent"   // ranks do not answer
	KindFailure  Kind = "failure"  // a communicator has failed
	KindBehind   Kind = "behind"   // others wait for these ranks, which wait for nobody
	KindDeadlock Kind = "deadlock" // ranks wait for each other in different calls
	KindLink     Kind = "link"     // a link performs much worse than it used to
	KindGone     Kind = "gone"     // ranks have exited or closed
	// KindSlow is a rank that keeps others waiting again and again, although the job goes on.
	KindSlow Kind = "slow"
	// KindUnreceived is a rank that waits for one tag and holds a message with another, together with the sender.
	KindUnreceived Kind = "unreceived"
	// KindBufferFull is a rank that has stopped taking in messages, because of GOCCL_UNEXPECTED_MAX.
	KindBufferFull Kind = "buffer-full"
)

func (j *Job) addFinding(kind Kind, ranks []int, format string, args ...any) {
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

// withVerb writes ranks as the subject of a verb, as in "rank 1 has" or "ranks 1-2 have".
func withVerb(ranks []int, singular, plural string) string {
	if len(ranks) > 1 {
		return fault.FormatRanks(ranks) + " " + plural
	}
	return fault.FormatRanks(ranks) + " " + singular
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }

// diagnose sets j.Findings from the ranks' states and reports.
func (j *Job) diagnose() {
	j.Findings = []Finding{}
	stalls := j.stalls()
	j.findSilent(stalls)
	j.findFailures()
	j.findLate(stalls)
	j.findDeadlock(stalls)
	j.findUnreceived(stalls)
	// A rank that has stopped altogether is not also called slow.
	if len(j.Findings) == 0 {
		j.findSlow()
	}
	j.findUnseen()
	j.findSlowLinks()
	if gone := j.inState(Gone); len(gone) > 0 {
		j.addFinding(KindGone, gone, "%s exited or closed", withVerb(gone, "has", "have"))
	}
}

func (j *Job) findSilent(stalls []stall) {
	silent := j.inState(Silent)
	if len(silent) == 0 {
		return
	}
	text := withVerb(silent, "does", "do") + " not answer: stopped, starved or cut off"
	if age := j.Ranks[silent[0]].HeartbeatAge; len(silent) == 1 && age >= 0 {
		text += fmt.Sprintf("; its last heartbeat was %v ago", rounded(age))
	}
	allLost := !slices.ContainsFunc(silent, func(rank int) bool { return !j.isLost(rank) })
	if i := slices.IndexFunc(stalls, func(s stall) bool { return len(s.silent) > 0 }); i >= 0 {
		text += "; " + stalls[i].String()
	} else if allLost {
		text += "; the others have given up on " + fault.FormatRanks(silent)
	}
	j.addFinding(KindSilent, silent, "%s", text)
}

// findFailures reports each communicator's failure once, although its ranks may word it differently.
func (j *Job) findFailures() {
	reported := map[string]bool{}
	for report := range j.reports {
		for _, comm := range currentFailures(report) {
			if !reported[comm.ID] && comm.Phase == "" {
				reported[comm.ID] = true
				j.addFinding(KindFailure, slices.Sorted(slices.Values(comm.Blamed)), "%s", j.failureText(&comm))
			}
		}
	}
}

// failureText describes a communicator's failure. It says so if only some ranks have seen
// the failure, or if some wait in a Shrink that others have not called.
func (j *Job) failureText(comm *status.Comm) string {
	var failed, shrinking, notShrinking []int
	worksSomewhere := false
	for _, rank := range j.ranksOf(comm) {
		own := commOf(j.Ranks[rank].Report, comm.ID)
		if own == nil {
			continue
		}
		if own.Failure == "" {
			worksSomewhere = true
			continue
		}
		failed = append(failed, rank)
		if own.Phase != "" {
			shrinking = append(shrinking, rank)
		} else if !j.isLost(rank) && j.Ranks[rank].State == Failed {
			notShrinking = append(notShrinking, rank)
		}
	}
	text := commName(comm) + " has failed"
	if worksSomewhere && len(failed) > 0 {
		text += " on " + fault.FormatRanks(failed) + " only"
	}
	text += ": " + comm.Failure
	if len(shrinking) > 0 && len(notShrinking) > 0 {
		text += fmt.Sprintf("; %s in Shrink, which %s not called", withVerb(shrinking, "waits", "wait"), withVerb(notShrinking, "has", "have"))
	}
	return text
}

// isLost reports whether any rank that answered counts the given rank as lost.
func (j *Job) isLost(rank int) bool {
	for report := range j.reports {
		if _, lost := report.Lost[rank]; lost {
			return true
		}
	}
	return false
}

// waitersIn returns the set of ranks that wait in any of the stalls.
func waitersIn(stalls []stall) map[int]bool {
	waiting := map[int]bool{}
	for _, s := range stalls {
		for _, rank := range s.waiters {
			waiting[rank] = true
		}
	}
	return waiting
}

// awaitedIn returns the set of late ranks that a stall waits for in particular.
func awaitedIn(stalls []stall) map[int]bool {
	awaited := map[int]bool{}
	for _, s := range stalls {
		for _, rank := range s.late {
			awaited[rank] = awaited[rank] || !s.fromAny()
		}
	}
	return awaited
}

// findLate reports the late ranks that wait for nobody themselves. A late rank that does wait is a victim, not the cause.
// It is normal to wait long for a message from any rank, so that makes others late only if it holds up a third.
func (j *Job) findLate(stalls []stall) {
	waiting, awaited, reported := waitersIn(stalls), awaitedIn(stalls), map[int]bool{}
	for _, s := range stalls {
		culprits := slices.DeleteFunc(slices.Clone(s.late), func(rank int) bool { return waiting[rank] || reported[rank] })
		if len(culprits) == 0 || s.fromAny() && !awaited[s.waiters[0]] {
			continue
		}
		for _, rank := range culprits {
			reported[rank] = true
			j.Ranks[rank].showLastCallOn(s.comm.ID)
		}
		others := slices.DeleteFunc(heldUpBy(culprits, stalls), func(rank int) bool { return slices.Contains(s.waiters, rank) })
		j.addFinding(KindBehind, culprits, "%s behind: %s; %s%s", withVerb(culprits, "is", "are"), s, j.position(culprits[0], s.comm.ID), alsoHoldsUp(others))
	}
}

// heldUpBy returns the ranks that wait for any of the culprits, directly or through others.
func heldUpBy(culprits []int, stalls []stall) (victims []int) {
	waitingFor := map[int][]*stall{}
	for i, s := range stalls {
		for _, rank := range s.late {
			waitingFor[rank] = append(waitingFor[rank], &stalls[i])
		}
	}
	followed := map[*stall]bool{}
	for queue := slices.Clone(culprits); len(queue) > 0; queue = queue[1:] {
		for _, s := range waitingFor[queue[0]] {
			if !followed[s] {
				followed[s] = true
				queue, victims = append(queue, s.waiters...), append(victims, s.waiters...)
			}
		}
	}
	slices.Sort(victims)
	return slices.Compact(victims)
}

func alsoHoldsUp(victims []int) string {
	if len(victims) == 0 {
		return ""
	}
	return "; that also holds up " + fault.FormatRanks(victims)
}

// findUnseen reports the ranks for which others on this host have waited in init.
func (j *Job) findUnseen() {
	joining, unseen := j.inState(Joining), j.inState(Unseen)
	if len(joining) == 0 || len(unseen) == 0 {
		return
	}
	if waited := j.Ranks[joining[0]].Report.Uptime; waited >= stallTime {
		j.addFinding(KindBehind, unseen, "%s not begun init on this host, while %s waited in it for %v",
			withVerb(unseen, "has", "have"), withVerb(joining, "has", "have"), rounded(waited))
	}
}

func (j *Job) findSlowLinks() {
	for report := range j.reports {
		for _, link := range report.Links {
			if link.Trouble != "" {
				j.addFinding(KindLink, []int{report.Rank, link.Peer}, "%s", link.Trouble)
			}
		}
	}
}

// position says where a late rank is. comm is the ID of the communicator that waits for it.
func (j *Job) position(rank int, comm string) string {
	r := &j.Ranks[rank]
	where := r.process()
	switch {
	case r.Call == nil:
		return where + " has made no call"
	case diagnose.IsWait(r.Call):
		return where + " is in " + r.Call.String()
	case r.Comm != comm:
		return where + " is in no call, and has made none on that communicator"
	}
	return where + " is in no call, and its last there was " + r.Call.String()
}

func (r *Rank) process() string { return fmt.Sprintf("rank %d (pid %d on %s)", r.Rank, r.PID, r.Host) }

func commName(c *status.Comm) string {
	if c.Name != "" {
		return fmt.Sprintf("communicator %q", c.Name)
	}
	return "communicator " + c.ID
}
