// Package comm is the communicator: it checks a call, has tune choose how to
// carry it out, and hands it to the engine.
package comm

import (
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/member"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// The states of a communicator. Whoever moves it from idle owns what is not constant in it.
const (
	idle uint32 = iota
	busy
	closed
)

var (
	errNil    = fault.New(errcode.InvalidArgument, "the communicator is nil or did not come from an Init function")
	errBusy   = fault.New(errcode.InvalidUsage, "another goroutine is in a call on this communicator")
	errClosed = fault.New(errcode.InvalidUsage, "the communicator is closed")
)

// Comm is one rank's communicator. Its methods accept a nil receiver.
type Comm struct {
	state atomic.Uint32
	seq   uint32 // of the last call

	rank, size int
	tier       tuning.Tier
	world      *bootstrap.World
	group      *member.Group
	engine     *engine.Engine
	tuner      *tune.Tuner

	allReduce       []*plan.Plan // by algorithm
	direct, barrier *plan.Plan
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

// acquire admits one caller, which must call release.
func (c *Comm) acquire() error {
	switch {
	case c == nil:
		return errNil
	case c.state.CompareAndSwap(idle, busy):
		return nil
	case c.state.Load() == closed:
		return errClosed
	}
	return errBusy
}

func (c *Comm) release() { c.state.Store(idle) }

// Abort fails the communicator on all ranks. It is safe from any goroutine.
func (c *Comm) Abort() {
	if c != nil {
		_ = c.group.Fail(fault.New(errcode.Aborted, "rank %d aborted the communicator", c.rank).Blaming(c.rank))
	}
}

// Close frees the communicator. It refuses while a healthy call is in progress.
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	for !c.state.CompareAndSwap(idle, closed) {
		switch {
		case c.state.Load() == closed:
			return nil
		case !c.group.Failed():
			return errBusy
		}
		time.Sleep(100 * time.Microsecond) // a failed call is on its way out
	}
	c.group.Close()
	c.world.Close()
	c.engine = nil // it points into the segments
	return nil
}
