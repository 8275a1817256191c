package progress

import "sync/atomic"

// Submission is work that can be started on a Loop.
type Submission interface {
	// Admit hands the submission's operations to the tasks. The driver calls it, in the order in which submissions
	// were started. The tasks must then call Loop.Complete once, when the last operation has ended.
	Admit()
}

// Request is the completion state of a started submission. The zero value has not ended. Its methods are safe from any goroutine.
type Request struct {
	// done is nil until Loop.Done makes a channel, and points to closed once the request has ended.
	done atomic.Pointer[chan struct{}]
	// awaited is set once somebody has been waiting for the request for a while, or has asked for its channel.
	awaited atomic.Bool
}

// closed is the Done channel of every request that has ended.
var closed = make(chan struct{})

func init() { close(closed) }

// End ends the request. For one that has been started, only Loop.Complete may call it.
func (r *Request) End() {
	if done := r.done.Swap(&closed); done != nil {
		close(*done)
	}
}

// Ended reports whether the request has ended. All that the driver wrote before that is then visible.
func (r *Request) Ended() bool { return r.done.Load() == &closed }

// IsAwaited reports whether the program is waiting for the request, and so may be held up by it.
func (r *Request) IsAwaited() bool { return r.awaited.Load() }
