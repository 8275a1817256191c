package progress

import "sync/atomic"

// Submission is work that can be started on a Loop.
type Submission interface {
	// Admit hands the submission's operations to the task. The driver calls it, in the order in which submissions
	// were started. The task must then call Loop.Complete once, when the last operation has ended.
	Admit()
}

// Interest is the most that the program has done to learn of a request's end.
type Interest uint32

// The levels of interest, in ascending order.
const (
	// Ignored means that nobody has come back for the request.
	Ignored Interest = iota
	// Tested means that the program has asked whether the request has ended.
	Tested
	// Subscribed means that the program has asked for the request's channel, on which it may or may not be blocked.
	Subscribed
	// Awaited means that a goroutine has been waiting for the request for a while.
	Awaited
)

// Request is the completion state of a started submission. The zero value has not ended. Its methods are safe from any goroutine.
type Request struct {
	// done is nil until Loop.Done makes a channel, and points to closed once the request has ended.
	done     atomic.Pointer[chan struct{}]
	interest atomic.Uint32
	waits    atomic.Int32 // Those between BeginWait and EndWait.
}

// closed is the Done channel of every request that has ended.
var closed = make(chan struct{})

func init() { close(closed) }

// Closed returns the channel of a request that has ended.
func Closed() <-chan struct{} { return closed }

// End ends the request. For one that has been started, only Loop.Complete may call it.
func (r *Request) End() {
	if done := r.done.Swap(&closed); done != nil {
		close(*done)
	}
}

// Ended reports whether the request has ended. All that the driver wrote before that is then visible.
func (r *Request) Ended() bool { return r.done.Load() == &closed }

// Interest returns the highest level that has been shown, or Awaited between BeginWait and EndWait.
func (r *Request) Interest() Interest {
	if r.waits.Load() > 0 {
		return Awaited
	}
	return r.shown()
}

func (r *Request) shown() Interest { return Interest(r.interest.Load()) }

// BeginWait begins a wait that may be given up. It counts only until EndWait.
func (r *Request) BeginWait() { r.waits.Add(1) }

// EndWait follows BeginWait.
func (r *Request) EndWait() { r.waits.Add(-1) }

// ShowInterest raises the level of interest, unless it is higher already.
func (r *Request) ShowInterest(level Interest) {
	for old := r.shown(); old < level; old = r.shown() {
		r.interest.CompareAndSwap(uint32(old), uint32(level))
	}
}
