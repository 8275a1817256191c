package comm

import (
	"cmp"
	"context"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// Shrink returns a communicator of the ranks that are left, in their order. It
// fails c first, which frees them from their calls.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	if c.shrunk {
		return nil, fault.New(errcode.InvalidUsage, "the communicator has been shrunk before: call Shrink on the communicator that the first Shrink returned")
	}
	if err := c.takeTurn(ctx, "shrink"); err != nil {
		return nil, err
	}
	ctx, cancel := c.abortable(ctx)
	defer cancel()
	cause := c.group.Fail(c.reasonToShrink())
	c.endRecovery()
	tracker := c.reporter().Track(c.group, cause, c.group.Members())
	done, b, failure := c.runRound(ctx, membership.Round{Shrink: true}, tracker)
	tracker.End(failure)
	if failure != nil {
		return nil, failure.In("shrink")
	}
	child, err := newComm(ctx, c.sharedSettings, b, done.Group, nil)
	if err != nil {
		return nil, err
	}
	c.shrunk = true
	c.group.Views.Resign()
	return child, nil
}

func (c *Comm) reasonToShrink() *fault.Error {
	reason := c.group.AsyncError()
	for rank := 0; reason == nil && rank < c.size; rank++ {
		reason = c.group.PeerExit(rank)
	}
	if lost := c.absent(); reason == nil && len(lost) > 0 {
		reason = fault.New(errcode.RankFailed, "rank %d has called Shrink, to go on without %s", c.rank, fault.FormatRanks(lost)).Blaming(lost...)
	}
	return cmp.Or(reason, fault.New(errcode.Aborted, "rank %d has called Shrink", c.rank).Blaming(c.rank))
}

// abortable returns a context that Abort ends. It is for a call that goes on though the communicator has failed.
func (c *Comm) abortable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	c.interrupt.Store(&cancel)
	return ctx, cancel
}

// Grow meets the whole job again, as its Init did.
func (c *Comm) Grow(ctx context.Context) (*Comm, error) {
	return c.grow(ctx, func(ctx context.Context) (*Comm, error) {
		if !c.launched {
			return nil, fault.New(errcode.InvalidUsage, "the communicator does not come from Init, so newcomers have nowhere to join it: use GrowByID")
		}
		return Init(ctx, c.options)
	})
}

// GrowByID joins the rendezvous of id with this rank's number.
func (c *Comm) GrowByID(ctx context.Context, size int, id ID) (*Comm, error) {
	return c.grow(ctx, func(ctx context.Context) (*Comm, error) {
		if size < c.size {
			return nil, call.Invalid("n is %d, and the communicator has %d ranks already: n is the size after growing", size, c.size)
		}
		return InitRank(ctx, size, id, c.rank, c.options)
	})
}

func (c *Comm) grow(ctx context.Context, join func(context.Context) (*Comm, error)) (*Comm, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	if ctx == nil {
		return nil, call.ErrNilContext
	}
	ctx, cancel := c.abortable(ctx)
	defer cancel()
	grown, err := join(ctx)
	if err == nil {
		grown.group.Timeouts.SetTiming(c.group.Timeouts.Timing())
	}
	return grown, err
}
