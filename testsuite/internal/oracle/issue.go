package oracle

import (
	"context"
	"errors"
	"fmt"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

type issuer func(ctx context.Context, c *ccl.Comm, t *Trial) error

func issue[T ccl.Reducible](ctx context.Context, c *ccl.Comm, t *Trial) error {
	dst, src, factor := typed[T](t.dst), typed[T](t.src), typed[T](t.factor)[0]
	if t.ByFunc {
		return issueAny[T](ctx, c, t)
	}
	switch t.Collective { //nolint:exhaustive // The others only move data.
	case tuning.AllReduce:
		if t.Scaled {
			return ccl.AllReduceScaled(ctx, c, dst, src, factor)
		}
		return ccl.AllReduce(ctx, c, dst, src, t.Op)
	case tuning.Reduce:
		if t.Scaled {
			return ccl.ReduceScaled(ctx, c, dst, src, factor, t.Root)
		}
		return ccl.Reduce(ctx, c, dst, src, t.Op, t.Root)
	case tuning.ReduceScatter:
		if t.Scaled {
			return ccl.ReduceScatterScaled(ctx, c, dst, src, factor)
		}
		if t.Uneven {
			return ccl.ReduceScatterV(ctx, c, dst, src, t.counts, t.Op)
		}
		return ccl.ReduceScatter(ctx, c, dst, src, t.Op)
	case tuning.Scan:
		return ccl.Scan(ctx, c, dst, src, t.Op)
	case tuning.ExclusiveScan:
		return ccl.ExclusiveScan(ctx, c, dst, src, t.Op)
	}
	return issueAny[T](ctx, c, t)
}

// issueAny makes a call that takes any type.
func issueAny[T any](ctx context.Context, c *ccl.Comm, t *Trial) error {
	dst, src := typed[T](t.dst), typed[T](t.src)
	if t.ByFunc {
		return issueByFunc(ctx, c, t, dst, src)
	}
	switch t.Collective { //nolint:exhaustive // The others reduce, or are not forms.
	case tuning.AllGather:
		if t.Uneven {
			return ccl.AllGatherV(ctx, c, dst, src, t.counts)
		}
		return ccl.AllGather(ctx, c, dst, src)
	case tuning.AllToAll:
		if t.Uneven {
			return ccl.AllToAllV(ctx, c, dst, src, t.dstCounts, t.counts)
		}
		return ccl.AllToAll(ctx, c, dst, src)
	case tuning.Gather:
		if t.Uneven {
			return ccl.GatherV(ctx, c, dst, src, t.counts, t.Root)
		}
		return ccl.Gather(ctx, c, dst, src, t.Root)
	case tuning.Scatter:
		if t.Uneven {
			return ccl.ScatterV(ctx, c, dst, src, t.counts, t.Root)
		}
		return ccl.Scatter(ctx, c, dst, src, t.Root)
	case tuning.Broadcast:
		return ccl.Broadcast(ctx, c, dst, t.Root)
	case tuning.Barrier:
		return c.Barrier(ctx)
	case tuning.Send:
		if t.Tagged {
			return shift(ctx, c, t, dst, src)
		}
		return sendToAll(ctx, c, dst, t.Root)
	}
	return fmt.Errorf("%v is not a form", t.Collective)
}

func shift[T any](ctx context.Context, c *ccl.Comm, t *Trial, dst, src []T) error {
	to, from, tag := (c.Rank()+t.Root)%c.Size(), (c.Rank()-t.Root+c.Size())%c.Size(), t.Seed
	if t.BySendRecv {
		if t.InPlace {
			src = append(dst[:0], src...)
		}
		return ccl.SendRecvTagged(ctx, c, src, to, tag, dst, from, tag)
	}
	return c.Group(ctx, func(g *ccl.Comm) error {
		err := ccl.SendTagged(ctx, g, src, to, tag)
		if t.Probed {
			return errors.Join(err, g.Probe(ctx, from, tag, nil), ccl.RecvUpTo(ctx, g, dst, from, tag, nil))
		}
		return errors.Join(err, ccl.RecvTagged(ctx, g, dst, from, tag, nil))
	})
}

func sendToAll[T any](ctx context.Context, c *ccl.Comm, buf []T, root int) error {
	if c.Rank() != root {
		return ccl.Recv(ctx, c, buf, root)
	}
	for peer := range c.Size() {
		if peer == root {
			continue
		}
		if err := ccl.Send(ctx, c, buf, peer); err != nil {
			return err
		}
	}
	return nil
}
