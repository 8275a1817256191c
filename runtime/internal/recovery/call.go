package recovery

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Runner makes one attempt at a collective in the present view. The attempt has ended when Advance returns Idle.
// Between the collective and the view's barrier, the runner calls Call.Hold.
type Runner interface {
	progress.Task
	Begin(ctx context.Context, a *call.Args)
	// Err returns the error of the attempt that has ended.
	Err() error
	// Rewind takes back the last Begin, so that the next has the same sequence number.
	Rewind()
	// Seq returns the sequence number of the last Begin that has not been taken back.
	Seq() uint32
}

type callState int

const (
	ended        callState = iota
	awaitingView           // A recovery that began before the call has the manager's lock.
	attempting
	recovering // A goroutine is holding the recovery round.
	failing    // The communicator has failed, and Check has yet to take that on.
)

// Call is a progress task that attempts one collective in view after view, until every member holds its result.
type Call struct {
	manager *Manager
	runner  Runner
	input   Input
	live    *atomic.Pointer[[]int]

	state   callState
	ctx     context.Context
	args    call.Args // Its root is a dense rank of the view.
	root    int
	members []int // Of the last attempt's view.
	err     error

	// The round's goroutine writes complete and err, and then sets recovered.
	recovered atomic.Bool
	complete  uint64
}

// NewCall returns a task with no call in progress. It stores the members of each completed call in live.
func NewCall(m *Manager, r Runner, input Input, live *atomic.Pointer[[]int]) *Call {
	return &Call{manager: m, runner: r, input: input, live: live}
}

// Begin starts a collective, which has ended when Advance returns Idle. It keeps a copy of a.
func (c *Call) Begin(ctx context.Context, a *call.Args) {
	c.state, c.ctx, c.args, c.root, c.err = awaitingView, ctx, *a, a.Root, nil
}

// Err returns the error of the call that has ended.
func (c *Call) Err() error { return c.err }

// Close frees the memory that holds inputs.
func (c *Call) Close() { c.input.free() }

// Advance implements progress.Task.
func (c *Call) Advance(spins int) progress.Status {
	for {
		switch c.state {
		case ended:
			return progress.Idle
		case failing:
			return progress.NeedsCheck
		case awaitingView:
			if !c.manager.mu.TryLock() {
				return progress.Blocked
			}
			c.input.keep(&c.args)
			c.attempt()
		case attempting:
			if status := c.runner.Advance(spins); status != progress.Idle {
				return status
			}
			if err := c.runner.Err(); err != nil {
				c.startRecovery(fault.From(err))
			} else {
				c.commit()
			}
		case recovering:
			if !c.recovered.Load() {
				return progress.Blocked
			}
			c.resume()
		}
	}
}

// attempt begins the call in the present view, or ends it if that is impossible.
func (c *Call) attempt() {
	m := c.manager
	if m.Group.AsyncError() != nil {
		c.state = failing
		return
	}
	c.members = m.Views.View().Members()
	if len(c.members) < len(m.Group.Members()) {
		if needed := c.fitToView(); needed != nil {
			// The program may make the call again after Shrink.
			c.input.restore()
			c.end(NeedsLostRanks(fmt.Sprintf("%v #%d", c.args.Collective, c.runner.Seq()+1), needed))
			return
		}
	}
	c.state = attempting
	c.runner.Begin(c.ctx, &c.args)
}

// fitToView renumbers the call's root for a view that lacks ranks, or returns those of them that the call needs.
func (c *Call) fitToView() (needed []int) {
	switch collective := c.args.Collective; {
	case collective != tuning.Barrier && !plan.IsPartitioned(collective):
		// Its buffers have a block for every rank.
		return Without(c.manager.Group.Members(), c.members)
	case collective.HasRoot():
		c.args.Root = slices.Index(c.members, c.root)
		if c.args.Root < 0 {
			return []int{c.root}
		}
	}
	return nil
}

// NeedsLostRanks is the error of a call that needs ranks which the communicator has lost. It does not fail the communicator.
func NeedsLostRanks(name string, lost []int) error {
	return fault.New(errcode.RankFailed, "%s needs %s, which the communicator has lost: call Shrink to get a communicator of the live ranks", name, fault.FormatRanks(lost)).Blaming(lost...)
}

// Hold records that this rank holds the call's result. history is that of the call's signature.
func (c *Call) Hold(history uint64) {
	s := &c.manager.callState
	s.Holds, s.Held, s.Generation = true, sampleOf(history, &c.args), c.manager.generation
}

// startRecovery has a goroutine hold the round, under the lock that the call has.
func (c *Call) startRecovery(cause *fault.Error) {
	m := c.manager
	c.state = recovering
	c.recovered.Store(false)
	m.goroutines.Go(func() {
		if m.callState.Holds {
			m.callState.Whole = uint64(checksumOf(&c.args))
		}
		c.complete, c.err = m.recover(c.ctx, cause)
		c.recovered.Store(true)
		m.Wake()
	})
	runtime.Gosched()
}

// resume follows the round.
func (c *Call) resume() {
	switch s := &c.manager.callState; {
	case c.err != nil:
		c.end(c.err)
	case c.complete > s.Returned:
		c.commit()
	default:
		*s = reconfig.CallState{Returned: s.Returned, Last: s.Last}
		c.runner.Rewind()
		c.attempt()
	}
}

// commit ends a call whose result every member holds.
func (c *Call) commit() {
	m := c.manager
	s := &m.callState
	m.Group.Views.Returned(uint32(s.Returned+1), s.Generation)
	*s = reconfig.CallState{Returned: s.Returned + 1, Last: s.Held}
	if len(c.members) != len(*c.live.Load()) {
		members := c.members
		c.live.Store(&members)
	}
	c.end(nil)
}

func (c *Call) end(err error) {
	c.state, c.err = ended, err
	c.ctx, c.args.Dst.Data, c.args.Src.Data, c.args.Combiner = nil, nil, nil, nil
	c.input.release()
	c.manager.mu.Unlock()
}

// Check implements progress.Task. The round has a timeout of its own.
func (c *Call) Check() time.Duration {
	group := c.manager.Group
	switch {
	case c.state == attempting:
		return c.runner.Check()
	case c.state == failing:
		c.end(group.Fail(group.AsyncError()))
		return 0
	case c.state == awaitingView && c.ctx.Err() != nil && group.AsyncError() == nil:
		// The failure ends the recovery that holds the lock.
		_ = group.Timeouts.FailQueued(c.ctx, c.args.Collective.String())
	case c.state == awaitingView && c.ctx.Err() == nil:
		return max(stopwatch.Left(c.ctx, stopwatch.Tick), time.Microsecond)
	}
	return stopwatch.Tick
}

// AddWait implements progress.Task.
func (c *Call) AddWait(d time.Duration) {
	if c.state == attempting {
		c.runner.AddWait(d)
	}
}

// Links implements progress.Task. During a recovery the view's links may be closed at any time, so there are none.
func (c *Call) Links() transport.Set {
	if c.state == attempting {
		return c.runner.Links()
	}
	return nil
}
