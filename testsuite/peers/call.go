//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/goccl/goccl/runtime/ccl"
)

// call is what the loop times.
type call func() error

// newCall returns goccl's call for s. c/mpi.c and c/goccl.c have those of the C loop.
func newCall(ctx context.Context, c *ccl.Comm, s step, dst, src []float32) (call, error) {
	rank, ranks := c.Rank(), c.Size()
	switch s.collective {
	case "allreduce":
		return func() error { return ccl.AllReduce(ctx, c, dst, src, ccl.Sum) }, nil
	case "iallreduce":
		record := func(g *ccl.Comm) error { return ccl.AllReduce(ctx, g, dst, src, ccl.Sum) }
		return func() error { return c.Start(ctx, record).Wait() }, nil
	case "split":
		return func() error {
			child, err := c.Split(ctx, 0, rank)
			if err != nil {
				return err
			}
			return errors.Join(ccl.AllReduce(ctx, child, dst, src, ccl.Sum), child.Close())
		}, nil
	case "barrier":
		return func() error { return c.Barrier(ctx) }, nil
	case "broadcast":
		buf := dst
		if rank == root {
			buf = src
		}
		return func() error { return ccl.Broadcast(ctx, c, buf, root) }, nil
	case "reduce":
		return func() error { return ccl.Reduce(ctx, c, dst, src, ccl.Sum, root) }, nil
	case "allgather":
		return func() error { return ccl.AllGather(ctx, c, dst, src) }, nil
	case "reducescatter":
		return func() error { return ccl.ReduceScatter(ctx, c, dst, src, ccl.Sum) }, nil
	case "gather":
		return func() error { return ccl.Gather(ctx, c, dst, src, root) }, nil
	case "scatter":
		return func() error { return ccl.Scatter(ctx, c, dst, src, root) }, nil
	case "alltoall":
		return func() error { return ccl.AllToAll(ctx, c, dst, src) }, nil
	case "sendrecv":
		return newExchange(ctx, c, dst, src, (rank+1)%ranks, (rank+ranks-1)%ranks), nil
	case "allgatherv":
		return func() error { return ccl.AllGatherV(ctx, c, dst, src, s.dstCounts) }, nil
	case "reducescatterv":
		return func() error { return ccl.ReduceScatterV(ctx, c, dst, src, s.srcCounts, ccl.Sum) }, nil
	case "alltoallv":
		return func() error { return ccl.AllToAllV(ctx, c, dst, src, s.dstCounts, s.srcCounts) }, nil
	}
	return newRecentCall(ctx, c, s, dst, src)
}

// allReducePieces returns a call that reduces src in so many equal pieces, one
// by one or in a Group.
func allReducePieces(ctx context.Context, c *ccl.Comm, dst, src []float32, pieces int, grouped bool) call {
	count := len(src) / pieces
	issue := func(g *ccl.Comm) error {
		for at := 0; at < len(src); at += count {
			if err := ccl.AllReduce(ctx, g, dst[at:at+count], src[at:at+count], ccl.Sum); err != nil {
				return err
			}
		}
		return nil
	}
	if grouped {
		return func() error { return c.Group(ctx, issue) }
	}
	return func() error { return issue(c) }
}
