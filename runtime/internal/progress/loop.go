package progress

import (
	"sync"
	"sync/atomic"
)

// These are the fields of a Loop's state word.
const (
	driving      = 1       // A goroutine is the driver.
	onePending   = 1 << 1  // The requests that have been started and have not ended.
	oneCompleted = 1 << 32 // The requests that have ended. The count wraps.
	pendingMask  = oneCompleted - onePending
)

// Loop decides which goroutine drives a communicator's tasks.
//
// The communicator's one caller may use IsIdle, RunAlone, Start and Close. The other methods are safe from any goroutine.
type Loop struct {
	// A goroutine becomes the driver by setting the driving bit, which is possible only while a request is pending.
	// Setting and clearing that bit orders all access to the poller, to completed and to the tasks.
	state atomic.Uint64
	poller
	completed uint64 // The requests that the present driver has ended. They leave state when it does.

	mu sync.Mutex
	// changed is signalled when a request ends or a driver leaves, if there are sleepers.
	changed sync.Cond
	// sleepers counts the goroutines that wait on changed, and newcomers those
	// of them to which the driver must give way. Both are written under mu.
	sleepers, newcomers atomic.Int32
	// inbox has the submissions that were started while another goroutine was the driver. hasInbox is written under mu.
	inbox    []Submission
	hasInbox atomic.Bool

	worker worker
}

// New returns an idle loop.
func New(config Config, tasks ...Task) *Loop {
	l := new(Loop)
	l.changed.L = &l.mu
	l.init(config, tasks)
	l.worker.init(l)
	return l
}

// IsIdle reports whether no request is pending. The tasks then belong to the communicator's caller.
func (l *Loop) IsIdle() bool { return l.state.Load()&(pendingMask|driving) == 0 }

// RunAlone drives the tasks until they are idle. The loop must be idle, and the
// caller has handed its operations to the tasks itself, without a request.
func (l *Loop) RunAlone() {
	l.beginWait(nil)
	for !l.step() {
	}
}

// Start makes a submission pending. Large work is left to the background worker. Other
// work first advances on this goroutine, as far as it goes without waiting.
func (l *Loop) Start(submission Submission, large bool) {
	switch {
	case !l.addRequest():
		l.post(submission)
	case large:
		l.admitInbox()
		submission.Admit()
		l.leave()
	default:
		l.admitInbox()
		submission.Admit()
		l.advanceAndLeave()
	}
	if large {
		l.worker.hurry()
	}
}

// advanceAndLeave is a turn as the driver that never waits. It leaves large work, and checks, to the background worker.
func (l *Loop) advanceAndLeave() {
	needsCheck := !l.worker.isHurried() && l.advanceWithoutWaiting()
	l.leave()
	if needsCheck {
		l.worker.hurry()
	}
}

// addRequest counts one more pending request, and reports whether the caller has become the driver.
func (l *Loop) addRequest() (isDriver bool) {
	for {
		s := l.state.Load()
		if l.state.CompareAndSwap(s, s+onePending|driving) {
			return s&driving == 0
		}
	}
}

// post leaves a submission to whichever goroutine drives next.
func (l *Loop) post(submission Submission) {
	l.mu.Lock()
	l.inbox = append(l.inbox, submission)
	l.hasInbox.Store(true)
	l.mu.Unlock()
	l.Wake()
	l.worker.start()
}

func (l *Loop) admitInbox() {
	if !l.hasInbox.Load() {
		return
	}
	l.mu.Lock()
	submissions := l.inbox
	l.inbox = nil
	l.hasInbox.Store(false)
	l.mu.Unlock()
	for _, submission := range submissions {
		submission.Admit()
	}
	l.beginWait(l.request)
}

// Complete ends a started submission's request. Only the driver may call it.
func (l *Loop) Complete(r *Request) {
	l.completed++
	r.End()
	l.wakeSleepers()
}

// Test advances the tasks as far as they go without waiting, unless another goroutine
// is driving them, and reports whether r has ended.
func (l *Loop) Test(r *Request) bool {
	if !r.Ended() && l.tryDrive() {
		l.admitInbox()
		l.advanceAndLeave()
	}
	return r.Ended()
}

// Done returns a channel that is closed when r ends. The background worker takes over, since nobody may call Wait.
func (l *Loop) Done(r *Request) <-chan struct{} {
	if r.done.Load() == nil {
		done := make(chan struct{})
		if r.done.CompareAndSwap(nil, &done) {
			r.awaited.Store(true)
			l.worker.hurry()
		}
	}
	return *r.done.Load()
}

// Wait returns when r has ended, or for a nil r when no request is pending.
func (l *Loop) Wait(r *Request) { l.await(r, true) }

// await drives whenever no other goroutine does. A newcomer also makes the present driver give way, once.
func (l *Loop) await(r *Request, newcomer bool) {
	for ; !l.hasEnded(r); newcomer = false {
		if newcomer && l.tryDrive() || l.sleepUntilDriver(r, newcomer) {
			l.drive(r)
		}
	}
}

func (l *Loop) hasEnded(r *Request) bool {
	if r == nil {
		return l.IsIdle()
	}
	return r.Ended()
}

// tryDrive makes the caller the driver if there is none and a request is pending.
func (l *Loop) tryDrive() bool {
	for {
		s := l.state.Load()
		if s&driving != 0 || s&pendingMask == 0 {
			return false
		}
		if l.state.CompareAndSwap(s, s|driving) {
			return true
		}
	}
}

// sleepUntilDriver reports true once the caller is the driver, or false once r has ended.
func (l *Loop) sleepUntilDriver(r *Request, newcomer bool) (isDriver bool) {
	if r != nil {
		r.awaited.Store(true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// The count rises before the state is read, and a driver changes the state before it reads the count.
	l.sleepers.Add(1)
	defer l.sleepers.Add(-1)
	if newcomer {
		l.newcomers.Add(1)
		defer l.changed.Broadcast()
		defer l.newcomers.Add(-1)
		l.Wake()
	}
	for !l.hasEnded(r) {
		if (newcomer || l.newcomers.Load() == 0) && l.tryDrive() {
			return true
		}
		l.changed.Wait()
	}
	return false
}

func (l *Loop) wakeSleepers() {
	if l.sleepers.Load() > 0 {
		l.mu.Lock()
		l.changed.Broadcast()
		l.mu.Unlock()
	}
}

// drive advances the tasks until r has ended, they are idle, or a newcomer wants to drive. The caller is the driver, and then no longer.
func (l *Loop) drive(r *Request) {
	l.beginWait(r)
	for r == nil || !r.Ended() {
		l.admitInbox()
		if l.step() || l.newcomers.Load() > 0 {
			break
		}
	}
	l.leave()
}

// leave ends the caller's time as the driver, and makes sure that somebody will finish what is still pending.
func (l *Loop) leave() {
	completed := l.completed
	l.completed, l.request = 0, nil
	s := l.state.Add(completed*(oneCompleted-onePending) - driving)
	l.wakeSleepers()
	if s&pendingMask != 0 {
		l.worker.start()
	}
}

// Close waits for all pending requests, and ends the background worker.
func (l *Loop) Close() {
	l.Wait(nil)
	l.worker.stop()
}
