package observe

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/status"
)

// Recorder is the record of one rank in one init. Its methods are safe from any goroutine, unless they say otherwise.
type Recorder struct {
	Log     *logs.Log
	began   time.Time
	profile *profile // nil if there is none; set before the first Open

	mu         sync.Mutex
	identity   status.Report
	comms      []*Comm
	closed     counters
	recoveries []status.Recovery
	warnings   []status.Warning
	warned     []string
}

// NewRecorder is for a rank that is about to join. identity has the fields of a report that never change.
func NewRecorder(log *logs.Log, identity status.Report) *Recorder {
	identity.Joining = true
	return &Recorder{Log: log, began: time.Now(), identity: identity}
}

// Joined ends init.
func (r *Recorder) Joined(job string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.identity.Job, r.identity.Joining = job, false
}

// keep appends to a list of at most so many, and drops the oldest.
func keep[T any](list []T, item T, most int) []T {
	return append(slices.Delete(list, 0, max(len(list)+1-most, 0)), item)
}

// clip bounds text that a user or a peer has chosen.
func clip(text string) string {
	const most = 1000
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Warn logs and keeps a warning, unless it has lately been given.
func (r *Recorder) Warn(text string) {
	r.mu.Lock()
	repeated := slices.Contains(r.warned, text)
	if !repeated {
		r.warned, r.warnings = keep(r.warned, text, 256), keep(r.warnings, status.Warning{Time: time.Now(), Text: clip(text)}, 8)
	}
	p := r.profile
	r.mu.Unlock()
	if !repeated {
		r.Log.Warn(text)
		p.note("warning", clip(text), nil)
	}
}

// Mark puts a label in the profile, if there is one.
func (r *Recorder) Mark(label string) {
	if r.profile != nil {
		r.profile.note("mark", clip(label), nil)
	}
}

// Report returns all that the recorder knows.
func (r *Recorder) Report() status.Report {
	const mostComms, mostInFull = 1024, 64
	r.mu.Lock()
	defer r.mu.Unlock()
	report, totals := r.identity, r.closed
	report.Uptime, report.Recoveries, report.Warnings = time.Since(r.began), slices.Clone(r.recoveries), slices.Clone(r.warnings)
	var quiet []status.Comm
	for _, c := range r.comms {
		if comm, busy := c.report(); busy {
			report.Comms = append(report.Comms, comm)
		} else if len(quiet) < mostComms {
			quiet = append(quiet, comm)
		}
		c.addTo(&totals)
	}
	report.Comms = append(report.Comms, quiet...)
	report.Comms, report.Counters = report.Comms[:min(len(report.Comms), mostComms)], totals.public()
	for i := mostInFull; i < len(report.Comms); i++ {
		comm := &report.Comms[i]
		comm.Calls = slices.DeleteFunc(comm.Calls, func(c status.Call) bool {
			return c.State != status.Running && (c.Number == 0 || c.Number != comm.Entered)
		})
	}
	return report
}

// Close ends the profile.
func (r *Recorder) Close() { r.profile.close() }
