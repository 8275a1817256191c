package summary

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// These sentences are shared by the terminal and the page, each of which escapes them.

// Extent says which jobs, ranks and times are summed up.
func (s *Summary) Extent() string {
	jobs := "job " + s.Jobs[0].ID
	if more := len(s.Jobs) - 1; more > 0 {
		jobs += " and " + words.Counted(more, "later job") + " of the same processes"
	}
	ranks := map[int]bool{}
	for _, r := range s.Ranks {
		ranks[r.Rank] = true
	}
	return fmt.Sprintf("%s on %s, %s, began %s; %s from %s", words.Counted(len(ranks), "rank"), words.Counted(s.Hosts, "host"),
		jobs, s.Began.Format(time.RFC3339), units.Time(s.To-s.From), units.Moment(s.From))
}

// Omitted describes the jobs that were left out, the latest first.
func (s *Summary) Omitted() (lines []string) {
	for _, j := range slices.Backward(s.LeftOut) {
		lines = append(lines, describe(j))
	}
	return lines
}

// Included describes the run's jobs, if it has several.
func (s *Summary) Included() (lines []string) {
	for _, j := range s.Jobs {
		if len(s.Jobs) > 1 {
			lines = append(lines, describe(j))
		}
	}
	return lines
}

func describe(j *trace.Job) string {
	return fmt.Sprintf("%s: %s, %s, began %s", j.ID, j.Name, words.Counted(j.Size, "rank"), j.Began.Format(time.RFC3339))
}

// Advice says what a high share is most likely due to. It is empty for a share that is not high.
func (s *Summary) Advice() string {
	advice := fmt.Sprintf("That is over %.0f%%. ", 100*HighShare)
	switch c := s.Communication; {
	case !c.High:
		return ""
	case len(s.Stragglers) > 0:
		return advice + "It includes waiting for stragglers, so look at those first."
	case len(s.Incomplete) > 0:
		return advice + "It includes calls that did not complete, so look at those first."
	case s.waitsAreUnexplained():
		return advice + "Much of it is waiting in sends and receives, so a rank may be slow."
	case c.Between > c.Within:
		return advice + "Most is between hosts: check the network with goccl doctor."
	}
	return advice + "Try fewer and larger calls, or overlap them with computing."
}

// NoStraggler says why none is named.
func (s *Summary) NoStraggler() string {
	for _, in := range s.Incomplete {
		if len(in.Absent) > 0 {
			return fmt.Sprintf("No straggler in the calls that completed, but %s #%d was not seen on %s.", in.Collective, *in.Seq, trace.NameRanks(in.Absent))
		}
	}
	if s.waitsAreUnexplained() {
		return "The traces do not show the ranks that sends and receives waited for. Profile all ranks with this release of goccl."
	}
	if slices.ContainsFunc(s.Ranks, (*Rank).isCompared) {
		return "No rank is much later than the others."
	}
	return "No call can be compared between ranks."
}

// waitsAreUnexplained reports whether some rank waited long for ranks that have no trace, or that its trace does not name.
func (s *Summary) waitsAreUnexplained() bool {
	return slices.ContainsFunc(s.Ranks, func(r *Rank) bool { return r.unexplained > max(HighShare*r.Span, lateFloor) })
}

// Blame says what a straggler did.
func (r *Rank) Blame() string {
	text := fmt.Sprintf("%s on %s kept others waiting for %s, %s of its time", r.Label, r.Host, units.Time(r.Late), units.Percent(r.Late/r.Span))
	if r.Last > 0 {
		text += fmt.Sprintf(", and came last to %d of %s", r.Last, words.Counted(int(r.Compared), "collective"))
	}
	if len(r.HeldUp) > 0 {
		text += "; through sends and receives it held up " + trace.NameRanks(r.HeldUp)
	}
	return text
}

// Size is the row's size, or its range.
func (b Bandwidth) Size() string {
	if b.MinBytes == b.MaxBytes {
		return units.Bytes(b.MinBytes)
	}
	return units.Bytes(b.MinBytes) + " to " + units.Bytes(b.MaxBytes)
}

func (in Incomplete) String() string {
	text := in.Collective
	if in.Seq != nil {
		text += fmt.Sprint(" #", *in.Seq)
	} else if in.Peer != nil {
		text += fmt.Sprint(" with rank ", *in.Peer)
	}
	text += fmt.Sprintf(" of communicator %s: %s after %s on %s", in.Comm, in.State, units.Time(in.Dur), trace.NameRanks(in.Ranks))
	if len(in.Absent) > 0 {
		text += "; not seen on " + trace.NameRanks(in.Absent)
	}
	return text
}

func (r *Recovery) String() string {
	lost := "no rank"
	if len(r.Lost) > 0 {
		lost = trace.NameRanks(r.Lost)
	}
	return fmt.Sprintf("communicator %s lost %s: %s after %s on %s", r.Comm, lost, r.Outcome, units.Time(r.Dur), trace.NameRanks(r.Ranks))
}

// Steps lists the phases with their times.
func (r *Recovery) Steps() string {
	var steps []string
	for _, p := range r.Phases {
		steps = append(steps, p.Name+" "+units.Time(p.Dur))
	}
	return strings.Join(steps, ", ")
}

func (w *Warning) String() string { return trace.NameRanks(w.Ranks) + ": " + w.Text }
