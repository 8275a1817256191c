package benchcmd

import (
	"context"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
)

// args are the arguments of one call.
type args struct {
	dst, src             []byte
	scratch              []byte // set only in place: memory as long as the longer buffer
	dstCounts, srcCounts []int
	op                   operation
	factor               []byte // one element, if op is scaled
	root                 int
}

// caller makes each collective's call on bytes that hold elements of one type.
type caller interface {
	allReduce(ctx context.Context, c *ccl.Comm, a *args) error
	broadcast(ctx context.Context, c *ccl.Comm, a *args) error
	reduce(ctx context.Context, c *ccl.Comm, a *args) error
	allGather(ctx context.Context, c *ccl.Comm, a *args) error
	reduceScatter(ctx context.Context, c *ccl.Comm, a *args) error
	gather(ctx context.Context, c *ccl.Comm, a *args) error
	scatter(ctx context.Context, c *ccl.Comm, a *args) error
	allToAll(ctx context.Context, c *ccl.Comm, a *args) error
	sendRecv(ctx context.Context, c *ccl.Comm, a *args) error
	taggedSendRecv(ctx context.Context, c *ccl.Comm, a *args) error
	allGatherV(ctx context.Context, c *ccl.Comm, a *args) error
	reduceScatterV(ctx context.Context, c *ccl.Comm, a *args) error
	allToAllV(ctx context.Context, c *ccl.Comm, a *args) error
	gatherV(ctx context.Context, c *ccl.Comm, a *args) error
	scatterV(ctx context.Context, c *ccl.Comm, a *args) error
	scan(ctx context.Context, c *ccl.Comm, a *args) error
	exclusiveScan(ctx context.Context, c *ccl.Comm, a *args) error
	barrier(ctx context.Context, c *ccl.Comm, a *args) error
}

type callerOf[T dtype.Element] struct{}

func (callerOf[T]) allReduce(ctx context.Context, c *ccl.Comm, a *args) error {
	if a.op.scaled {
		return ccl.AllReduceScaled(ctx, c, view[T](a.dst), view[T](a.src), view[T](a.factor)[0])
	}
	return ccl.AllReduce(ctx, c, view[T](a.dst), view[T](a.src), a.op.Op)
}

// broadcast has one buffer, so out of place the root copies its input there.
func (callerOf[T]) broadcast(ctx context.Context, c *ccl.Comm, a *args) error {
	if a.scratch == nil {
		copy(a.dst, a.src)
	}
	return ccl.Broadcast(ctx, c, view[T](a.dst), a.root)
}

func (callerOf[T]) reduce(ctx context.Context, c *ccl.Comm, a *args) error {
	if a.op.scaled {
		return ccl.ReduceScaled(ctx, c, view[T](a.dst), view[T](a.src), view[T](a.factor)[0], a.root)
	}
	return ccl.Reduce(ctx, c, view[T](a.dst), view[T](a.src), a.op.Op, a.root)
}

func (callerOf[T]) allGather(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.AllGather(ctx, c, view[T](a.dst), view[T](a.src))
}

func (callerOf[T]) reduceScatter(ctx context.Context, c *ccl.Comm, a *args) error {
	if a.op.scaled {
		return ccl.ReduceScatterScaled(ctx, c, view[T](a.dst), view[T](a.src), view[T](a.factor)[0])
	}
	return ccl.ReduceScatter(ctx, c, view[T](a.dst), view[T](a.src), a.op.Op)
}

func (callerOf[T]) gather(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.Gather(ctx, c, view[T](a.dst), view[T](a.src), a.root)
}

func (callerOf[T]) scatter(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.Scatter(ctx, c, view[T](a.dst), view[T](a.src), a.root)
}

func (callerOf[T]) allToAll(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.AllToAll(ctx, c, view[T](a.dst), view[T](a.src))
}

func (e callerOf[T]) sendRecv(ctx context.Context, c *ccl.Comm, a *args) error {
	return e.shift(ctx, c, a, (c.Rank()+c.Size()-1)%c.Size(), 0)
}

func (e callerOf[T]) taggedSendRecv(ctx context.Context, c *ccl.Comm, a *args) error {
	return e.shift(ctx, c, a, ccl.AnySource, 1)
}

// shift sends to the next rank and receives. It needs two buffers, so in place
// it sends a copy of its input.
func (callerOf[T]) shift(ctx context.Context, c *ccl.Comm, a *args, from, tag int) error {
	src := a.src
	if a.scratch != nil {
		src = a.scratch[:copy(a.scratch, src)]
	}
	return c.Group(ctx, func(g *ccl.Comm) error {
		if err := ccl.SendTagged(ctx, g, view[T](src), (c.Rank()+1)%c.Size(), tag); err != nil {
			return err
		}
		return ccl.RecvTagged(ctx, g, view[T](a.dst), from, tag, nil)
	})
}

func (callerOf[T]) allGatherV(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.AllGatherV(ctx, c, view[T](a.dst), view[T](a.src), a.dstCounts)
}

func (callerOf[T]) reduceScatterV(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.ReduceScatterV(ctx, c, view[T](a.dst), view[T](a.src), a.srcCounts, a.op.Op)
}

func (callerOf[T]) allToAllV(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.AllToAllV(ctx, c, view[T](a.dst), view[T](a.src), a.dstCounts, a.srcCounts)
}

func (callerOf[T]) gatherV(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.GatherV(ctx, c, view[T](a.dst), view[T](a.src), a.dstCounts, a.root)
}

func (callerOf[T]) scatterV(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.ScatterV(ctx, c, view[T](a.dst), view[T](a.src), a.srcCounts, a.root)
}

func (callerOf[T]) scan(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.Scan(ctx, c, view[T](a.dst), view[T](a.src), a.op.Op)
}

func (callerOf[T]) exclusiveScan(ctx context.Context, c *ccl.Comm, a *args) error {
	return ccl.ExclusiveScan(ctx, c, view[T](a.dst), view[T](a.src), a.op.Op)
}

func (callerOf[T]) barrier(ctx context.Context, c *ccl.Comm, _ *args) error { return c.Barrier(ctx) }
