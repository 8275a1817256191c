package device

import (
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// callTimer applies the op and job limits to one call at a time.
type callTimer struct {
	name atomic.Pointer[string] // of the call in progress, or nil

	// Only the goroutine that calls advance uses the rest.
	timed    *string // the call that they describe
	watch    stopwatch.Watch
	patience membership.Patience
}

func (t *callTimer) begin(name string) { t.name.Store(&name) }
func (t *callTimer) end()              { t.name.Store(nil) }

// isWaiting reports whether the call in progress was already so at the last advance.
func (t *callTimer) isWaiting() bool { return t.timed != nil && t.timed == t.name.Load() }

// advance times the call in progress from the first advance that sees it, and fails the communicator
// at its job limit. It must be called every stopwatch.Tick. awaited is as for Vigil.Weigh.
func (t *callTimer) advance(vigil membership.Vigil, awaited []int) {
	name := t.name.Load()
	if name != t.timed {
		t.timed, t.watch, t.patience = name, stopwatch.Watch{}, membership.Patience{}
	}
	if name != nil {
		_ = vigil.Weigh(&t.patience, *name, t.watch.Elapsed(), awaited) // Check finds the failure
	}
}
