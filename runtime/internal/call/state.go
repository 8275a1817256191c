package call

import (
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
)

// The errors of a caller that is not admitted. Neither fails the communicator.
var (
	ErrBusy   = fault.New(errcode.InvalidUsage, "another goroutine or thread is in a collective on this communicator")
	ErrClosed = fault.New(errcode.InvalidUsage, "the communicator is closed")
)

const (
	idle uint32 = iota
	busy
	closed
)

// State admits one caller at a time to a communicator's collectives. The zero value is idle.
// Whatever a caller wrote before Release is visible to the caller that is admitted next.
type State struct {
	word uint32 // idle, busy or closed; accessed atomically
}

// Acquire admits the caller, which must then call Release, or returns ErrBusy or ErrClosed.
func (s *State) Acquire() error {
	if atomic.CompareAndSwapUint32(&s.word, idle, busy) {
		return nil
	}
	if s.IsClosed() {
		return ErrClosed
	}
	return ErrBusy
}

// Release ends the turn of the caller that Acquire admitted.
func (s *State) Release() { memops.StoreRelease(&s.word, idle) }

// IsClosed reports whether Close has succeeded. It is safe from any goroutine.
func (s *State) IsClosed() bool { return atomic.LoadUint32(&s.word) == closed }

// Close refuses all later callers. It returns true to exactly one goroutine, which must then
// free the communicator, and false with no error if the state was closed already.
//
// While another goroutine is in a call, Close returns ErrBusy. A call on a failed communicator
// is about to return, though, so Close waits up to grace for it if hasFailed reports true.
func (s *State) Close(hasFailed func() bool, grace time.Duration) (bool, error) {
	const pollInterval = 100 * time.Microsecond
	start := time.Now()
	for {
		if atomic.CompareAndSwapUint32(&s.word, idle, closed) {
			return true, nil
		}
		if s.IsClosed() {
			return false, nil
		}
		if !hasFailed() || time.Since(start) > grace {
			return false, ErrBusy
		}
		time.Sleep(pollInterval)
	}
}
