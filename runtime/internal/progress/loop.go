package progress

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// These are the fields of a Loop's state word.
const (
	driving      = 1       // A goroutine is the driver.
	closing      = 1 << 1  // Close has been called.
	onePending   = 1 << 2  // The requests that have been started and have not ended.
	oneCompleted = 1 << 32 // The requests that have ended. The count wraps.
	pendingMask  = oneCompleted - onePending
)

// Loop decides which goroutine drives a task. Its methods are safe from any goroutine, unless they say otherwise.
type Loop struct {
	// A goroutine becomes the driver by setting the driving bit. Only TryAcquire does so while no request is pending.
	// Setting and clearing that bit orders all access to the poller, to completed and to the task.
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

	worker       worker
	hasLongSteps atomic.Bool
}

// New returns an idle loop.
func New(config Config, task Task) *Loop {
	l := new(Loop)
	l.changed.L = &l.mu
	l.init(config, task)
	l.worker.loop, l.ownWorker = l, &l.worker
	return l
}

// IsIdle reports whether no request is pending and nobody is driving.
func (l *Loop) IsIdle() bool { return l.state.Load()&(pendingMask|driving) == 0 }

// RunAlone drives the task until it is idle, without any atomic operation. It is for an idle loop on which no
// other goroutine may call Start or TryAcquire. The caller has handed its operations to the task itself, without a request.
func (l *Loop) RunAlone() {
	l.beginWait(nil)
	for !l.step() {
	}
}

// TryAcquire makes the caller the driver if the loop is idle and not closed. The caller may then use the task briefly, and must call Release.
func (l *Loop) TryAcquire() bool {
	s := l.state.Load()
	return s&(pendingMask|driving|closing) == 0 && l.state.CompareAndSwap(s, s|driving)
}

// Start makes a submission pending, or reports false if the loop has been closed. Large work is left to Wait or
// the background worker. Other work first advances on this goroutine, as far as it goes without waiting.
func (l *Loop) Start(submission Submission, large bool) bool {
	switch before := l.addRequest(); {
	case before&closing != 0:
		return false
	case before&driving != 0:
		l.post(submission)
	case large:
		l.admitInbox()
		submission.Admit()
		l.Release()
	default:
		l.admitInbox()
		submission.Admit()
		l.advanceAndRelease(math.MaxInt)
	}
	if large && !l.config.DefersLargeWork {
		l.worker.hurry()
	}
	return true
}

// StartAndDrive is Start for a goroutine that will wait for r, the submission's request. If nobody is driving, it begins
// that wait itself, and so starts no background worker, to which it would have to yield. That is slow on a thread of a C program.
// If the wait is interruptible, it returns after a short time.
func (l *Loop) StartAndDrive(submission Submission, r *Request, interruptible bool) bool {
	const firstPart = 10 * time.Millisecond
	deadline := never
	if interruptible {
		deadline = time.Since(l.epoch) + firstPart
	}
	switch before := l.addRequest(); {
	case before&closing != 0:
		return false
	case before&driving != 0:
		l.post(submission)
	default:
		l.admitInbox()
		submission.Admit()
		l.drive(r, deadline)
	}
	return true
}

// Post is Start for a goroutine that must never be the driver. It leaves the submission to the present driver or
// the background worker. It is for work that pending requests may need, so it is refused only once Close has seen the last of those.
func (l *Loop) Post(submission Submission) {
	for {
		s := l.state.Load()
		if s&closing != 0 && s&pendingMask == 0 {
			return
		}
		if l.state.CompareAndSwap(s, s+onePending) {
			break
		}
	}
	l.post(submission)
	l.worker.hurry()
}

// advanceAndRelease is a turn as the driver that never waits, and advances the task at most so often.
// It leaves large work, and checks, to the background worker.
func (l *Loop) advanceAndRelease(times int) {
	needsCheck := !l.worker.isHurried() && l.advanceWithoutWaiting(times)
	l.Release()
	if needsCheck {
		l.worker.hurry()
	}
}

// addRequest counts one more pending request and sets the driving bit, unless the loop is closing. It returns the state before that.
func (l *Loop) addRequest() (before uint64) {
	for {
		s := l.state.Load()
		if s&closing != 0 || l.state.CompareAndSwap(s, s+onePending|driving) {
			return s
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

// Test advances the task as far as it goes without waiting, unless another goroutine
// is driving it, and reports whether r has ended.
func (l *Loop) Test(r *Request) bool {
	if !r.Ended() {
		r.ShowInterest(Tested)
		l.tryAdvance(math.MaxInt)
	}
	return r.Ended()
}

// Assist advances the task once, if a request is pending and nobody is driving.
func (l *Loop) Assist() { l.tryAdvance(1) }

func (l *Loop) tryAdvance(times int) {
	if l.tryDrive() {
		l.admitInbox()
		l.advanceAndRelease(times)
	}
}

// Done returns a channel that is closed when r ends. The background worker takes over, since nobody may call Wait.
func (l *Loop) Done(r *Request) <-chan struct{} {
	if r.done.Load() == nil {
		done := make(chan struct{})
		if r.done.CompareAndSwap(nil, &done) {
			r.ShowInterest(Subscribed)
			l.worker.hurry()
		}
	}
	return *r.done.Load()
}

// Wait returns when r has ended, or for a nil r when no request is pending.
// It makes the present driver give way, once, and then drives whenever no other goroutine does.
func (l *Loop) Wait(r *Request) { l.wait(r, never) }

// WaitFor is Wait for at most about limit. It shows no interest in r, which is left to Request.BeginWait.
func (l *Loop) WaitFor(r *Request, limit time.Duration) {
	if !l.hasLongSteps.Load() {
		l.wait(r, time.Since(l.epoch)+limit)
		return
	}
	select {
	case <-l.Done(r):
	case <-time.After(limit):
	}
}

// ExpectLongSteps says that from now on the task may keep its driver for a long time, as a recovery
// or a caller's function does. WaitFor then leaves the driving to the background worker.
func (l *Loop) ExpectLongSteps() { l.hasLongSteps.Store(true) }

func (l *Loop) wait(r *Request, deadline time.Duration) {
	for newcomer := true; !l.hasEnded(r) && !l.isPast(deadline); newcomer = false {
		if newcomer && l.tryDrive() || l.sleepUntilDriver(r, newcomer, deadline) {
			l.drive(r, deadline)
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

// sleepUntilDriver reports true once the caller is the driver, or false once r has ended or the deadline has passed.
func (l *Loop) sleepUntilDriver(r *Request, newcomer bool, deadline time.Duration) (isDriver bool) {
	if r != nil && deadline == never {
		r.ShowInterest(Awaited)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// The count rises before the state is read, and a driver changes the state before it reads the count.
	l.sleepers.Add(1)
	defer l.sleepers.Add(-1)
	if deadline != never {
		timer := time.AfterFunc(deadline-time.Since(l.epoch), l.wakeSleepers)
		defer timer.Stop()
	}
	if newcomer {
		l.newcomers.Add(1)
		defer l.changed.Broadcast()
		defer l.newcomers.Add(-1)
		l.Wake()
	}
	for !l.hasEnded(r) && !l.isPast(deadline) {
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

// drive advances the task until r has ended, the task is idle, a newcomer wants to drive, or the deadline has passed.
// The caller is the driver, and then no longer. drive reports whether the task has moved.
func (l *Loop) drive(r *Request, deadline time.Duration) (moved bool) {
	l.beginWait(r)
	l.moved, l.deadline = false, deadline
	for l.admitInbox(); r == nil || !r.Ended(); l.admitInbox() {
		if l.step() || l.newcomers.Load() > 0 || l.isPast(deadline) {
			break
		}
	}
	moved, l.deadline = l.moved, never
	l.Release()
	return moved
}

// Release ends the caller's time as the driver, and makes sure that somebody will finish what is still pending.
func (l *Loop) Release() {
	completed := l.completed
	l.completed, l.request, l.leader.InBackground = 0, nil, false
	s := l.state.Add(completed*(oneCompleted-onePending) - driving)
	l.wakeSleepers()
	if s&pendingMask != 0 {
		l.worker.start()
	}
}

// Close refuses further requests, waits for the pending ones, and ends the background worker. It is called once.
func (l *Loop) Close() {
	l.state.Or(closing)
	l.Wait(nil)
	l.worker.stop()
}
