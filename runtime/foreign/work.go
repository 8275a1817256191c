package foreign

import (
	"context"
	"time"
)

// Work is what a binding needs of a *ccl.Work besides its public methods, since other
// languages have neither channels nor contexts. Its methods are safe from any goroutine.
type Work interface {
	// HasEnded reports whether all the calls have ended. Unlike Test, it neither advances them nor counts as asking for them.
	HasEnded() bool
	// AfterEnd calls f once all the calls have ended, on any goroutine, so f must not block.
	// Unlike Done, it neither counts as waiting nor hands the calls to the background worker.
	AfterEnd(f func())
	// WaitWhile waits until all the calls have ended, and reports whether they have. It calls next, on the
	// caller's goroutine, to learn how long it may wait before it asks again. It gives up if that is not positive.
	// It counts as waiting only until it returns.
	WaitWhile(next func() time.Duration) bool
	// CancelReceives fails the receives whose messages have not arrived, with the error of ended, a context that has ended.
	// The other calls go on. It need not have taken effect when it returns.
	CancelReceives(ended context.Context)
}

// WaitingContext is a context for blocking sends and receives whose caller must run code on its own thread while it waits.
// Err cannot serve for that, since any goroutine may be advancing the calls.
type WaitingContext interface {
	context.Context
	// NextWait is called as WaitWhile calls next. Once it has given up, the call waits for its end as usual.
	NextWait() time.Duration
}

// WorkOf takes a *ccl.Work. Package ccl sets it.
var WorkOf func(work any) Work

// HasPendingCollectives reports whether comm, a *ccl.Comm, may have a started collective that has not ended.
// It is safe from any goroutine. Package ccl sets it.
var HasPendingCollectives func(comm any) bool
