package observe

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/status"
)

// These limits bound a recorder's memory and the size of its report.
const (
	maxRecoverySteps = 64
	// maxWarnings is how many warnings are remembered so as not to be repeated. A report has only the last few.
	maxWarnings         = 256
	maxReportedWarnings = 8
	maxReportedComms    = 1024
	// maxDetailedComms is how many communicators a report shows with their whole flight recorders.
	maxDetailedComms = 64
	maxTextBytes     = 1000
)

// Recorder is the record of one rank in one init. Its methods are safe from any goroutine, unless they say otherwise.
type Recorder struct {
	Log     *logs.Log
	began   time.Time
	profile *profile // nil if there is none; set before the first Open
	awaited waitTotals

	mu         sync.Mutex
	identity   status.Report
	comms      []*Comm
	closed     counters // the totals of the communicators that have been closed
	recoveries []status.Recovery
	warnings   []status.Warning
}

// NewRecorder returns the recorder of a rank that is about to join its job.
// identity has the fields of a report that never change.
func NewRecorder(log *logs.Log, identity status.Report) *Recorder {
	identity.Joining = true
	return &Recorder{Log: log, began: time.Now(), identity: identity, awaited: make(waitTotals, identity.Size+1)}
}

// Joined records that init has ended, and the name of the job.
func (r *Recorder) Joined(job string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.identity.Job = job
	r.identity.Joining = false
}

// appendBounded appends an item, and drops the oldest if the list would be longer than limit.
func appendBounded[T any](list []T, item T, limit int) []T {
	excess := max(len(list)+1-limit, 0)
	return append(slices.Delete(list, 0, excess), item)
}

// sanitize shortens text that a user or a peer has chosen, and makes it valid UTF-8.
func sanitize(text string) string {
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Warn logs a warning and keeps it for reports, unless the same one has been given recently.
func (r *Recorder) Warn(text string) {
	warning := status.Warning{Time: time.Now(), Text: sanitize(text)}
	r.mu.Lock()
	if slices.ContainsFunc(r.warnings, func(w status.Warning) bool { return w.Text == warning.Text }) {
		r.mu.Unlock()
		return
	}
	r.warnings = appendBounded(r.warnings, warning, maxWarnings)
	p := r.profile // A warning may come while StartProfile is setting this.
	r.mu.Unlock()

	r.Log.Warn(text)
	p.add(instant("warning", warning.Text, nil))
}

// Mark puts a label in the profile, if there is one.
func (r *Recorder) Mark(label string) {
	if r.profile != nil {
		r.profile.add(instant("mark", sanitize(label), nil))
	}
}

// Report returns the rank's status. Active communicators come first, so that they are the last to be cut short.
func (r *Recorder) Report() status.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.identity
	report.Uptime = time.Since(r.began)
	report.Awaited = r.awaited.export()
	report.Recoveries = slices.Clone(r.recoveries)
	report.Warnings = slices.Clone(r.warnings[max(len(r.warnings)-maxReportedWarnings, 0):])

	totals := r.closed
	var idle []status.Comm
	for _, c := range r.comms {
		comm, active := c.report()
		if active {
			report.Comms = append(report.Comms, comm)
		} else if len(idle) < maxReportedComms {
			idle = append(idle, comm)
		}
		c.addTo(&totals)
	}
	report.Counters = totals.export()
	report.Comms = append(report.Comms, idle...)
	report.Comms = report.Comms[:min(len(report.Comms), maxReportedComms)]
	for i := maxDetailedComms; i < len(report.Comms); i++ {
		dropHistory(&report.Comms[i])
	}
	return report
}

// Waiting describes a few communicators that have calls which the program is waiting for, or a full buffer. They list only such calls.
func (r *Recorder) Waiting() (comms []status.Comm) {
	const mostComms, mostCalls = 8, 16
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.comms {
		if len(comms) == mostComms || !c.mayBeWaiting() {
			continue
		}
		comm := status.Comm{ID: c.id}
		c.addUnreceived(&comm)
		calls := append(c.calls(&c.Collectives), c.calls(&c.P2P)...)
		calls = slices.DeleteFunc(calls, func(call status.Call) bool { return call.State != status.Running || call.Background })
		comm.Calls = calls[:min(len(calls), mostCalls)]
		if len(calls) > 0 || comm.BufferFull {
			comms = append(comms, comm)
		}
	}
	return comms
}

// dropHistory keeps only a communicator's running calls and its latest collective.
func dropHistory(comm *status.Comm) {
	comm.Calls = slices.DeleteFunc(comm.Calls, func(c status.Call) bool {
		latest := c.Number != 0 && c.Number == comm.Entered
		return c.State != status.Running && !latest
	})
}

// Close ends the profile, if there is one.
func (r *Recorder) Close() { r.profile.close() }
