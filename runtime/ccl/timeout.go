package ccl

import (
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// Timeouts are a communicator's limits on waiting. They start as GOCCL_TIMEOUT
// and GOCCL_HEARTBEAT_INTERVAL. A limit of 0 is off.
//
// The communicators that stem from one init share a heartbeat, which goes by the
// shortest Node and Heartbeat among them.
type Timeouts struct {
	Op   time.Duration // without progress, before a warning names who is late
	Node time.Duration // without a heartbeat, before a rank counts as dead
	Job  time.Duration // of waiting in one call, before it fails
	// Heartbeat is the time between beats. It counts as at most a quarter of Node.
	Heartbeat time.Duration
}

// Timeouts returns the present limits. It is safe from any goroutine.
func (c *Comm) Timeouts() Timeouts {
	l := c.unwrap().Limits()
	return Timeouts{l.Op, l.Node, l.Job, l.Heartbeat}
}

// SetTimeouts replaces all the limits, on this rank alone, and also for a call
// in progress. It is safe from any goroutine. An error changes nothing.
func (c *Comm) SetTimeouts(t Timeouts) error {
	return public(c.unwrap().SetLimits(comm.Limits{Timeouts: param.Timeouts{Op: t.Op, Node: t.Node, Job: t.Job}, Heartbeat: t.Heartbeat}), "set timeouts")
}

// TimeoutKind names one of the [Timeouts].
type TimeoutKind int

// The limits that can run out.
const (
	TimeoutOp   = TimeoutKind(membership.OpLimit)
	TimeoutNode = TimeoutKind(membership.NodeLimit)
	TimeoutJob  = TimeoutKind(membership.JobLimit)
)

// String returns the limit's name in GOCCL_TIMEOUT.
func (l TimeoutKind) String() string { return nameOf(l, "op", "node", "job") }

func nameOf[T ~int](value T, names ...string) string {
	if value < 0 || int(value) >= len(names) {
		return "unknown"
	}
	return names[value]
}

// TimeoutEvent says that a limit has run out.
type TimeoutEvent struct {
	Kind TimeoutKind
	// Ranks are late or silent. They are numbered as in [Comm.JobRanks].
	Ranks  []int
	Call   string // such as "all-reduce #7"; empty for TimeoutNode
	Waited time.Duration
}

// TimeoutAction is what to do about a [TimeoutEvent].
type TimeoutAction int

const (
	// ActionDefault warns for TimeoutOp, isolates for TimeoutNode and fails the call for TimeoutJob.
	ActionDefault = TimeoutAction(membership.Default)
	// ActionKeepWaiting allows the limit's time once more. Each rank decides for itself.
	ActionKeepWaiting = TimeoutAction(membership.KeepWaiting)
	// ActionIsolate has the silent ranks, or those that have not entered the call, voted out.
	// If they are the majority, this rank may be the one to go. If there are none, it is ActionDefault.
	ActionIsolate = TimeoutAction(membership.Isolate)
)

// OnTimeout has f decide what follows each timeout on this rank. f may run on
// any goroutine, and on several at once. It must return soon, and may call
// only those methods of a communicator that are safe from any goroutine.
func OnTimeout(f func(TimeoutEvent) TimeoutAction) Option {
	return Option{func(o *comm.Options) {
		if o.OnTimeout = nil; f != nil {
			o.OnTimeout = func(t membership.Timeout) membership.Action {
				if action := f(TimeoutEvent{TimeoutKind(t.Limit), t.Ranks, t.Call, t.Waited}); action == ActionKeepWaiting || action == ActionIsolate {
					return membership.Action(action)
				}
				return membership.Default
			}
		}
	}}
}
