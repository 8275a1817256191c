package ccl

import (
	"log/slog"

	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/status"
)

// SetLogger sends this process's goccl records to l, instead of GOCCL_DEBUG_FILE or slog's
// default logger. A nil l undoes that. GOCCL_DEBUG still says which records are made.
func SetLogger(l *slog.Logger) { logs.Logger.Store(l) }

// Counters returns this rank's counts, bytes, times and latency histogram for each collective that it
// has called on c. It is safe from any goroutine, as are Report, SetName and Mark. All four may follow Close.
func (c *Comm) Counters() []status.Counter { return c.unwrap().Counters() }

// Report returns what this rank would tell a monitor: its last calls on all communicators
// that come from the same init as c, its links, its recoveries and its warnings.
func (c *Comm) Report() status.Report { return c.unwrap().Report() }

// SetName labels c on this rank, for the monitor and the timeline.
func (c *Comm) SetName(name string) { c.unwrap().SetName(name) }

// Mark labels this moment in the rank's profile, such as the start of a step. Without GOCCL_PROFILE_DIR it does nothing.
func (c *Comm) Mark(label string) { c.unwrap().Mark(label) }
