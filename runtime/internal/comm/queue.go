package comm

import (
	"context"
	"fmt"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/recovery"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// collectiveQueue is the progress task that runs a communicator's collectives, one after the other.
type collectiveQueue struct {
	comm   *Comm
	runner runner
	// recoverable wraps the runner if recovery is on. Otherwise it is nil.
	recoverable *recovery.Call
	// task is the outer one of those two. What runs in every call does not go through it, which saves a few nanoseconds.
	task progress.Task

	// The submissions whose collectives have not ended, in order. A blocking call on an idle loop has none.
	first, last *submission
	next        int // The first of first's collectives that has not begun.
	fuser       fuser

	running bool
	// collective and seq name the call that is running, and err is the result of the last.
	collective tuning.Collective
	seq        uint32
	err        error
	width      int // That of the last call that has gone through begin.
}

func (q *collectiveQueue) init(c *Comm) {
	q.comm, q.task = c, &q.runner
	q.runner.stats = &c.record.Collectives
}

func (q *collectiveQueue) recoverWith(r *recovery.Call) {
	q.recoverable, q.task, q.runner.hold = r, r, r.Hold
}

func (q *collectiveQueue) add(s *submission) {
	if q.first == nil {
		q.first, q.next = s, 0
	} else {
		q.last.next = s
	}
	q.last = s
}

func (q *collectiveQueue) setRunning(a *call.Args) {
	q.running, q.collective, q.seq = true, a.Collective, q.runner.seq+1
}

// begin begins a checked collective. It does not keep a, but may change it.
func (q *collectiveQueue) begin(ctx context.Context, a *call.Args) {
	q.setRunning(a)
	q.width = a.Width
	if a.Split {
		q.collective = tuning.Split
	}
	if a.Collective == tuning.Broadcast && a.Src.Data != a.Dst.Data {
		copy(a.Dst.Bytes(a.Type.Size()), a.Src.Bytes(a.Type.Size()))
		a.Src = a.Dst
	}
	// These are not calls through an interface, which would make a escape to the heap.
	if q.recoverable != nil {
		q.recoverable.Begin(ctx, a)
	} else {
		q.runner.Begin(ctx, a)
	}
}

// Advance implements progress.Task.
func (q *collectiveQueue) Advance(spins int) progress.Status {
	if !q.running && !q.beginNext() {
		return progress.Idle
	}
	var err error
	if q.recoverable != nil {
		if status := q.recoverable.Advance(spins); status != progress.Idle {
			return status
		}
		err = q.recoverable.Err()
	} else {
		if status := q.runner.Advance(spins); status != progress.Idle {
			return status
		}
		err = q.runner.Err()
	}
	q.end(err)
	if q.first == nil {
		return progress.Idle
	}
	return progress.Moved
}

// beginNext begins the first submission's next call, or several fused into one. It reports false if no submission has one.
func (q *collectiveQueue) beginNext() bool {
	for q.first != nil && len(q.first.Collectives) == 0 {
		q.endSubmission(nil)
	}
	if q.first == nil {
		return false
	}
	a, calls := q.fuser.fuse(q.first.Collectives[q.next:])
	q.next += calls
	q.runner.submitted = true
	q.begin(q.first.ctx, a)
	return true
}

// end follows the last attempt at a call.
func (q *collectiveQueue) end(err error) {
	q.leave(err)
	q.err = err
	if q.err != nil && q.comm.group.AsyncError() != nil {
		q.err = q.nameCall(diagnose.WithOwnWidth(fault.From(q.err), &q.runner.signature, q.width))
	}
	if q.first == nil {
		return
	}
	q.runner.submitted = false
	q.fuser.unfuse(q.err == nil)
	if q.err != nil || q.next == len(q.first.Collectives) {
		q.endSubmission(q.err)
	}
}

// leave records the end of the running call in the flight recorder and the counters.
func (q *collectiveQueue) leave(err error) {
	q.running = false
	if stats := q.runner.stats; err != nil || !stats.TryLeaveFast() {
		stats.Leave(err != nil)
	}
}

// nameCall returns the communicator's failure as the error of the call that has ended.
func (q *collectiveQueue) nameCall(failure *fault.Error) error {
	// Ranks that have called different collectives have only the number in common.
	if failure.IsAbout(fmt.Sprint("call #", q.seq)) {
		return failure
	}
	return failure.ForCall(fmt.Sprintf("%v #%d", q.collective, q.seq))
}

func (q *collectiveQueue) endSubmission(err error) {
	s := q.first
	q.first, q.next, s.next = s.next, 0, nil
	s.work.live = q.comm.live.Load()
	s.endPart(&s.work.collectives, err)
}

// Check implements progress.Task. It also fails the communicator if the context of a submission ends before its turn.
func (q *collectiveQueue) Check() time.Duration {
	limit := q.task.Check()
	group := q.comm.group
	if q.first == nil || group.AsyncError() != nil {
		return limit
	}
	for s := q.first.next; s != nil; s = s.next {
		if s.ctx.Err() != nil {
			s.work.collectives.fail(group.Timeouts.FailQueued(s.ctx, s.name()))
			return 0
		}
		limit = min(limit, max(stopwatch.Left(s.ctx, limit), time.Microsecond))
	}
	return limit
}

// AddWait implements progress.Task.
func (q *collectiveQueue) AddWait(d time.Duration) {
	if q.running {
		q.task.AddWait(d)
	}
}

// Links implements progress.Task.
func (q *collectiveQueue) Links() transport.Set { return q.task.Links() }

// isAwaited reports whether the program is waiting for the call that is running, or for a later one.
func (q *collectiveQueue) isAwaited() bool {
	for s := q.first; s != nil; s = s.next {
		if s.interestIn(&s.work.collectives) >= progress.Subscribed {
			return true
		}
	}
	return q.first == nil
}
