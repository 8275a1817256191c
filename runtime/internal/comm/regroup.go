package comm

import (
	"context"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/member"
)

// shrinkDetail tells the split that stands for a Shrink from any other.
const shrinkDetail = 1

// Shrink returns a communicator of the ranks that are left, in their order.
func (c *Comm) Shrink(ctx context.Context) (child *Comm, err error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	if c.shrunk {
		return nil, fault.New(errcode.InvalidUsage, "the communicator has been shrunk before: shrink the one that came of it")
	}
	if err = c.takeTurn(ctx, tuning.Split); err != nil {
		return nil, err
	}
	if c.recovery != nil && c.group.Trouble() == nil {
		child, err = c.split(ctx, 0, 0, shrinkDetail)
	}
	if child == nil && (err == nil || c.group.Trouble() != nil && ctx.Err() == nil) {
		child, err = c.salvage(ctx)
	}
	c.shrunk = err == nil
	return child, err
}

// salvage fails the communicator, which frees its ranks from their calls, and musters them.
func (c *Comm) salvage(ctx context.Context) (*Comm, error) {
	cause := c.group.Trouble()
	if lost := c.group.Lost(); cause == nil && len(lost) > 0 {
		cause = c.group.Departed(lost[0])
	}
	if cause == nil {
		cause = fault.New(errcode.Aborted, "rank %d has called Shrink", c.rank).Blaming(c.rank)
	}
	cause = c.group.Fail(cause)
	if rec := c.recovery; rec != nil {
		rec.mu.Lock() // a recovery in the background has ended
		defer rec.mu.Unlock()
	}
	p := c.detect(cause, c.group.Members())
	done, b, err := c.muster(ctx, member.Muster{Shrink: true}, p)
	if p.end(err); err != nil {
		return nil, err.In("shrink")
	}
	return build(ctx, c.family, b, slices.Index(done.Group.Peers(), c.group.Peers()[c.rank]), done.Group)
}

// Grow meets the whole job again, as its Init did.
func (c *Comm) Grow(ctx context.Context) (*Comm, error) {
	return c.grow(func() (*Comm, error) {
		if !c.launched {
			return nil, fault.New(errcode.InvalidUsage, "the communicator does not stem from Init, so newcomers have nowhere to meet it: use GrowByID")
		}
		return Init(ctx, c.options)
	})
}

// GrowByID joins the rendezvous of id with this rank's number.
func (c *Comm) GrowByID(ctx context.Context, size int, id ID) (*Comm, error) {
	return c.grow(func() (*Comm, error) {
		if size < c.size {
			return nil, invalid("n is %d, and the communicator has %d ranks already", size, c.size)
		}
		return InitRank(ctx, size, id, c.rank, c.options)
	})
}

func (c *Comm) grow(meet func() (*Comm, error)) (*Comm, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	grown, err := meet()
	if err == nil {
		grown.group.SetLimits(c.group.Limits())
	}
	return grown, err
}

// Limits are a communicator's timeouts and heartbeat.
type Limits = member.Limits

// Limits is safe from any goroutine.
func (c *Comm) Limits() Limits {
	if c == nil {
		return Limits{}
	}
	return c.group.Limits()
}

// SetLimits is safe from any goroutine.
func (c *Comm) SetLimits(l Limits) error {
	if err := c.usable(); err != nil {
		return err
	}
	if l.Op < 0 || l.Node < 0 || l.Job < 0 {
		return invalid("a timeout is negative: op %v, node %v, job %v", l.Op, l.Node, l.Job)
	}
	if l.Heartbeat <= 0 {
		return invalid("the heartbeat is %v, and must be above 0", l.Heartbeat)
	}
	c.group.SetLimits(l)
	return nil
}
