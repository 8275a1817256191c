package monitorcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/monitor"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

const findingPrefix = "! "

// row writes one line of cells. All output goes through it, because some of the text comes from the ranks and
// must be escaped.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = words.Printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

func line(w io.Writer, format string, args ...any) { row(w, fmt.Sprintf(format, args...)) }

// text formats a snapshot for a screen of the given height. A height of 0 means no limit.
func (o *options) text(l snapshot, height int) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	now := l.Time.Format(time.TimeOnly)
	switch {
	case l.Error != "":
		line(w, "%s  %s", now, l.Error)
	case len(l.Jobs) == 0 && o.job != "":
		line(w, "%s  no job's id starts with %q", now, o.job)
	case len(l.Jobs) == 0:
		line(w, "%s  you have no job on this host", now)
	}
	for i, job := range l.Jobs {
		if i > 0 {
			row(w)
		}
		line(w, "%s  job %s: %s on %s", now, job.ID, cmp.Or(job.Name, "a program"), words.Counted(len(job.Ranks), "rank"))
		for _, f := range job.Findings {
			row(w, findingPrefix+f.Text)
		}
		ranks := job.Ranks
		if height > 0 && len(ranks) > height/2 {
			ranks = culpritsFirst(job)
		}
		table(w, ranks)
		recoveries(w, job.Recoveries)
		for _, r := range ranks {
			if o.detail && r.Report != nil {
				detail(w, r.Report)
			}
		}
	}
	if o.follow && len(l.Jobs) > 0 {
		row(w)
	}
	w.Flush()
	return b.String()
}

// culpritsFirst returns the ranks with those that findings name first, in the order of the findings.
func culpritsFirst(job monitor.Job) []monitor.Rank {
	order := map[int]int{}
	for i, f := range slices.Backward(job.Findings) {
		for _, rank := range f.Ranks {
			order[rank] = i - len(job.Findings)
		}
	}
	return slices.SortedStableFunc(slices.Values(job.Ranks), func(a, b monitor.Rank) int { return order[a.Rank] - order[b.Rank] })
}

func table(w io.Writer, ranks []monitor.Rank) {
	row(w, "RANK", "HOST", "PID", "STATE", "BEHIND", "HEARTBEAT", "THROUGHPUT", "CALL")
	known := func(is bool, value any) any {
		if is {
			return value
		}
		return "-"
	}
	for _, r := range ranks {
		state, call := string(r.State), r.Problem
		if r.Phase != "" {
			state += ":" + r.Phase
		}
		if r.Call != nil {
			call = callText(*r.Call) + waitsText(r)
		}
		row(w, r.Rank, cmp.Or(r.Host, "-"), known(r.PID > 0, r.PID), state, known(r.Report != nil, r.Behind),
			known(r.HeartbeatAge >= 0, twoDigits(r.HeartbeatAge)), known(r.Throughput >= 0, units.Bytes(int64(r.Throughput))+"/s"), cmp.Or(call, "-"))
	}
}

// waitsText tells of a rank's waits, if those are many and short. One long wait shows in its call.
func waitsText(r monitor.Rank) string {
	const leastShown = 0.2
	if r.WaitShare < leastShown || r.Call.Waited >= tuning.StallTime.Duration() {
		return ""
	}
	text := fmt.Sprintf("; waits %.0f%% of the time", 100*r.WaitShare)
	if r.WaitsFor >= 0 {
		text += fmt.Sprint(", most for rank ", r.WaitsFor)
	}
	return text
}

func callText(c status.Call) string {
	text := c.String()
	if c.Type != "" {
		text += " of " + units.Bytes(c.Bytes)
	}
	switch {
	case c.State != status.Running:
		text += ", " + string(c.State)
	case c.Background:
		text += ", started, and nobody waits for it"
	case c.Waited >= time.Millisecond && c.Number > 0 && c.Peer >= 0:
		text += fmt.Sprintf(", has waited %v, last for rank %d", twoDigits(c.Waited), c.Peer)
	case c.Waited >= time.Millisecond:
		text += fmt.Sprint(", has waited ", twoDigits(c.Waited))
	}
	return text
}

func recoveries(w io.Writer, steps []status.Recovery) {
	const maxShown = 12
	for _, s := range steps[max(len(steps)-maxShown, 0):] {
		text := fmt.Sprintf("recovery at %s on communicator %s: %s after %v", s.Time.Local().Format("15:04:05.000"), s.Comm, s.Phase, twoDigits(s.Elapsed))
		if len(s.Lost) > 0 {
			text += "; lost " + words.Ranges(s.Lost)
		}
		if s.Cause != "" {
			text += "; " + s.Cause
		}
		row(w, text)
	}
}

func detail(w io.Writer, r *status.Report) {
	const maxCalls = 5
	row(w)
	line(w, "rank %d, up for %v", r.Rank, twoDigits(r.Uptime))
	for _, c := range r.Comms {
		line(w, "  communicator %s of ranks %s", strings.TrimSpace(c.ID+" "+c.Name), c.Ranks)
		if c.Failure != "" {
			line(w, "    failed: %s", c.Failure)
		}
		for _, m := range c.Unreceived {
			line(w, "    unreceived: %s of %s from rank %d with tag %d", units.Bytes(m.Bytes), m.Type, m.From, m.Tag)
		}
		// The collectives come first, and then the sends and receives, which have no number.
		collectives := 0
		for collectives < len(c.Calls) && c.Calls[collectives].Number > 0 {
			collectives++
		}
		for _, calls := range [][]status.Call{c.Calls[:collectives], c.Calls[collectives:]} {
			for _, call := range calls[max(len(calls)-maxCalls, 0):] {
				method := strings.Fields(call.Type + " " + call.Op + " " + call.Algorithm + " " + call.Protocol)
				line(w, "    %s", strings.Join(append([]string{callText(call)}, method...), ", "))
			}
		}
	}
	for _, c := range r.Counters {
		line(w, "  %s: %d done, %d failed, %s in %v, of which %v waiting; half within %v, 99%% within %v",
			c.Collective, c.Calls-c.Failed, c.Failed, units.Bytes(int64(c.Bytes)), twoDigits(c.Time), twoDigits(c.Waited), twoDigits(quantile(c, 0.5)), twoDigits(quantile(c, 0.99)))
	}
	for _, l := range r.Links {
		text := fmt.Sprintf("  link to rank %d: sent %s, received %s, round trip %v, %d packets sent again", l.Peer, units.Bytes(int64(l.Sent)), units.Bytes(int64(l.Received)), twoDigits(l.RoundTrip), l.Retransmits)
		if l.Usual > 0 {
			text += fmt.Sprintf(", %s/s, usually %s/s", units.Bytes(int64(l.Rate)), units.Bytes(int64(l.Usual)))
		}
		row(w, text)
	}
	for _, warning := range r.Warnings {
		line(w, "  warning at %s: %s", warning.Time.Local().Format(time.TimeOnly), warning.Text)
	}
}

// quantile returns the upper bound of the latency bucket that contains the given fraction of the calls.
func quantile(c status.Counter, share float64) (bound time.Duration) {
	left := share * float64(c.Calls)
	for i := 0; i < len(c.Latency) && left > 0; i++ {
		bound = c.Latency[i].Below
		left -= float64(c.Latency[i].Calls)
	}
	return bound
}

// twoDigits rounds a duration to two significant digits, or to whole seconds.
func twoDigits(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for unit < time.Second && d >= 100*unit {
		unit *= 10
	}
	return d.Round(unit)
}
