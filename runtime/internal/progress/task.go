package progress

import (
	"time"

	"github.com/goccl/goccl/runtime/internal/transport"
)

// Status is the result of advancing a task.
type Status uint8

const (
	// Idle means that the task has nothing pending any more.
	Idle Status = iota
	// Moved means that the task has made progress, and may be able to make more.
	Moved
	// Blocked means that the task can do nothing until a peer acts.
	Blocked
	// NeedsCheck means that the task has met an error, or that a timeout may be due. Only Check, which may block, can deal with that.
	NeedsCheck
)

// Task is a loop's pending work. Only the driver calls its methods.
type Task interface {
	// Advance does a bounded amount of work and never blocks. It may
	// poll a link that is not ready so many more times before it gives up, and calls Loop.Relax before each.
	Advance(spins int) Status
	// AddWait tells a task that is Blocked how much more time it has spent so. It gives 0 when a wait begins.
	AddWait(d time.Duration)
	// Check follows an Advance that was Blocked or NeedsCheck: before each sleep, and now and then while the program
	// only tests for the task's end. It ends the operations that have failed or timed out, and may block to find out why.
	// It returns how long the driver may sleep before the next Check, at most stopwatch.Tick.
	// It returns 0 if the task has changed and must be advanced first.
	Check() time.Duration
	// Links returns the links that a Blocked task is waiting on. If there are none, Loop.Wake must end its wait.
	Links() transport.Set
}
