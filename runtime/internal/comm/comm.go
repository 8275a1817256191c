// Package comm is the communicator. It wires the runtime's parts together, and is the only package that names a transport.
//
// A call enters through Do, Group or Start (call.go). Its sends and receives go to the p2p matcher (messages.go). Its collectives go to the
// collective queue (queue.go), which has the runner (runner.go) execute each one's program (planner.go, cache.go).
// The matcher and the queue each have a progress loop. Collectives take one caller at a time, and sends and receives any number.
package comm

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/recovery"
)

var errNil = call.Invalid("the communicator is nil or did not come from an Init function")

// Comm is one rank's communicator. Its methods accept a nil receiver.
type Comm struct {
	state call.State
	owner call.Owner
	*sharedSettings
	topology
	rank, size int
	group      *membership.Group
	record     *observe.Comm
	recovery   *recovery.Manager                  // It is nil if recovery is off.
	live       atomic.Pointer[[]int]              // The progress loop's driver writes it.
	interrupt  atomic.Pointer[context.CancelFunc] // It ends the last Shrink or Grow, whose caller writes it.
	shrunk     bool

	loop        *progress.Loop // That of the collectives.
	collectives collectiveQueue
	messages    messages
	submissions submissionPool
}

// newComm makes the communicator of an attached group, which it closes after an error.
// firstView is attached too, or is nil if recovery is off or a round must make it.
func newComm(ctx context.Context, s *sharedSettings, t topology, group, firstView *membership.Group) (*Comm, error) {
	rank := slices.Index(group.WorldRanks(), s.worldRank)
	c := &Comm{sharedSettings: s, topology: t, rank: rank, size: len(t.hosts), group: group}
	c.record = s.observer.Open(group.ID(), group.WorldRanks(), t.paths(rank), group.AsyncError)
	c.logOpen()
	c.owner = call.Owner{Rank: rank, Size: c.size, Status: group}
	c.setLive(group.Members())
	c.startProgress()
	if !group.Recovers() || c.size == 1 {
		c.collectives.runner.planner = newPlanner(c, group, t)
	} else if err := c.startRecovery(ctx, firstView); err != nil {
		_ = c.Close() // Nobody else has it, so no call is in progress.
		return nil, err
	}
	return c, nil
}

// startProgress makes the two progress loops and their tasks.
func (c *Comm) startProgress() {
	config := progress.Config{
		SharesCores:     c.sharesCores,
		SharesThreads:   c.sharesThreads,
		DefersLargeWork: c.ownCores < 2 && bootstrap.MaxLocal(c.sites) == c.size && !c.mayBlock,
		TimeAllWaits:    c.record.Collectives.TimeAllWaits,
		Threads:         c.threads,
		Owner:           c,
		Assist:          c.messages.assist,
		WakeLinks:       c.group.Wake,
		Fail:            func(err error) { _ = c.group.Fail(fault.From(err)) },
	}
	// Home cores balance only the whole set of ranks. Those of a smaller communicator might all have the same one.
	if c.size >= c.home.Ranks {
		config.Home = c.home
	}
	c.collectives.init(c)
	c.loop = progress.New(config, &c.collectives)
	config.Assist = c.loop.Assist
	c.messages.init(c, config)
	c.group.SetDrainer(&c.messages)
}

func (c *Comm) setLive(ranks []int) { c.live.Store(&ranks) }

// Live returns the ranks of the last completed collective. It is safe from any goroutine.
func (c *Comm) Live() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(*c.live.Load())
}

// Rank is -1 for nil.
func (c *Comm) Rank() int {
	if c == nil {
		return -1
	}
	return c.rank
}

// Size is 0 for nil.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Hosts returns each rank's host. It is safe from any goroutine.
func (c *Comm) Hosts() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(c.hosts)
}

// WorldRanks returns each rank's number at init. It is safe from any goroutine.
func (c *Comm) WorldRanks() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(c.group.WorldRanks())
}

// RoundTrip times the control path to a rank. It is safe from any goroutine.
func (c *Comm) RoundTrip(ctx context.Context, peer int) (time.Duration, error) {
	switch err := c.usable(); {
	case err != nil:
		return 0, err
	case ctx == nil:
		return 0, call.ErrNilContext
	case peer < 0 || peer >= c.size:
		return 0, call.Invalid("the peer is %d, not between 0 and %d", peer, c.size-1)
	}
	return c.group.Status.RoundTrip(ctx, peer)
}

// usable is the check of a call that is safe from any goroutine.
func (c *Comm) usable() error {
	switch {
	case c == nil:
		return errNil
	case c.state.IsClosed():
		return call.ErrClosed
	}
	return nil
}

// acquire admits one caller to the collectives, which must call release.
func (c *Comm) acquire() error {
	if c == nil {
		return errNil
	}
	return c.state.Acquire()
}

func (c *Comm) release() { c.state.Release() }

// Abort fails the communicator on all ranks. It is safe from any goroutine.
func (c *Comm) Abort() {
	if c == nil {
		return
	}
	_ = c.group.Fail(fault.New(errcode.Aborted, "rank %d aborted the communicator", c.rank).Blaming(c.rank))
	if cancel := c.interrupt.Load(); cancel != nil {
		(*cancel)()
	}
}

// Close waits for started collectives and pending sends, cancels the receives that have no message, and frees
// the communicator. It refuses while another goroutine is in a healthy collective.
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	first, err := c.state.Close(func() bool { return c.group.Failure() != nil }, leaveGrace)
	if !first {
		return err
	}
	c.loop.Close()
	c.messages.close()
	c.endRecovery()
	if x := c.collectives.runner.planner; x != nil {
		x.programs.release()
	}
	c.record.Close()
	c.observer.Log.Infof(logs.Init, "communicator %s: closed", c.record.ID())
	c.group.Close()
	return nil
}

// leaveGrace is how long Close waits for a failed call to return. Only a callback,
// which Close may have been called from, takes longer.
const leaveGrace = 10 * time.Second
