package device

import (
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/runtime/internal/member"
)

// callTimer applies the op and job limits to one call at a time.
type callTimer struct {
	name atomic.Pointer[string] // of the call in progress, or nil

	// Only the goroutine that calls advance uses the rest.
	timed    *string // the call that they describe
	waited   time.Duration
	patience member.Patience
}

func (t *callTimer) begin(name string) { t.name.Store(&name) }
func (t *callTimer) end()              { t.name.Store(nil) }

// isWaiting reports whether the call in progress was already so at the last advance.
func (t *callTimer) isWaiting() bool { return t.timed != nil && t.timed == t.name.Load() }

// advance adds elapsed to a call that was already in progress the last time, and fails the communicator at its job limit.
func (t *callTimer) advance(vigil member.Vigil, elapsed time.Duration, awaited []int) {
	name := t.name.Load()
	if name == nil || name != t.timed {
		t.timed, t.waited, t.patience = name, 0, member.Patience{}
		return
	}
	t.waited += elapsed
	_ = vigil.Weigh(&t.patience, *name, t.waited, awaited) // Check finds the failure
}
