package foreign

import (
	"context"
	"time"
)

// Work is what a binding needs of a *ccl.Work besides its public methods, since other
// languages have neither channels nor contexts. Its methods are safe from any goroutine.
type Work interface {
	// AfterEnd calls f once all the calls have ended, on any goroutine, so f must not block.
	// Unlike Done, it does not count as waiting for the sends and receives.
	AfterEnd(f func())
	// WaitWhile waits until all the calls have ended, and reports whether they have. It calls next, on the
	// caller's goroutine, to learn how long it may wait before it asks again. It gives up if that is not positive.
	// It counts as waiting only until it returns.
	WaitWhile(next func() time.Duration) bool
	// CancelReceives fails the receives whose messages have not arrived, with the error of ended, a context that has ended.
	// The other calls go on. It need not have taken effect when it returns.
	CancelReceives(ended context.Context)
}

// WorkOf takes a *ccl.Work. Package ccl sets it.
var WorkOf func(work any) Work
