//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
)

// computeTime is how long overlap computes between the start and the wait. It is COMPUTE_TIME in c/loop.c.
const computeTime = 40 * time.Microsecond

// call is what the loop times: one repeat of a step.
type call func() error

// newCall returns goccl's call for s. c/mpi.c and c/goccl.c have those of the C loop.
// The loop sets firstRoot before each timed region.
func newCall(ctx context.Context, c *ccl.Comm, s step, dst, src []float32, firstRoot *int) (call, error) {
	rank, ranks := c.Rank(), c.Size()
	switch s.collective {
	case "allreduce", "inplace":
		return func() error { return ccl.AllReduce(ctx, c, dst, src, ccl.Sum) }, nil
	case "iallreduce":
		record := func(g *ccl.Comm) error { return ccl.AllReduce(ctx, g, dst, src, ccl.Sum) }
		return func() error { return c.Start(ctx, record).Wait() }, nil
	case "overlap":
		record := func(g *ccl.Comm) error { return ccl.AllReduce(ctx, g, dst, src, ccl.Sum) }
		return func() error {
			work := c.Start(ctx, record)
			for start := time.Now(); time.Since(start) < computeTime; {
			}
			return work.Wait()
		}, nil
	case "twoshapes":
		return func() error {
			if err := ccl.AllReduce(ctx, c, dst[:s.first], src[:s.first], ccl.Sum); err != nil {
				return err
			}
			return ccl.AllReduce(ctx, c, dst[s.first:], src[s.first:], ccl.Sum)
		}, nil
	case "eachroot":
		return func() (err error) {
			for i := 0; i < ranks && err == nil; i++ {
				err = ccl.Broadcast(ctx, c, dst, (*firstRoot+i)%ranks)
			}
			return err
		}, nil
	case "pingpong":
		return pingPong(ctx, c, dst, src), nil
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
		next, previous := (rank+1)%ranks, (rank+ranks-1)%ranks
		return func() error { return ccl.SendRecv(ctx, c, src, next, dst, previous) }, nil
	case "allgatherv":
		return func() error { return ccl.AllGatherV(ctx, c, dst, src, s.dstCounts) }, nil
	case "reducescatterv":
		return func() error { return ccl.ReduceScatterV(ctx, c, dst, src, s.srcCounts, ccl.Sum) }, nil
	case "alltoallv":
		return func() error { return ccl.AllToAllV(ctx, c, dst, src, s.dstCounts, s.srcCounts) }, nil
	case "gatherv":
		return func() error { return ccl.GatherV(ctx, c, dst, src, s.dstCounts, root) }, nil
	case "scatterv":
		return func() error { return ccl.ScatterV(ctx, c, dst, src, s.srcCounts, root) }, nil
	case "scan":
		return func() error { return ccl.Scan(ctx, c, dst, src, ccl.Sum) }, nil
	case "exscan":
		return func() error { return ccl.ExclusiveScan(ctx, c, dst, src, ccl.Sum) }, nil
	case "allreducefunc":
		return func() error { return ccl.AllReduceFunc(ctx, c, dst, src, add) }, nil
	}
	return nil, fmt.Errorf("no call for the collective %q", s.collective)
}

func add(acc, next []float32) {
	for i, value := range next[:len(acc)] {
		acc[i] += value
	}
}

// pingPong returns one round trip, in which the even rank of a pair sends first.
func pingPong(ctx context.Context, c *ccl.Comm, dst, src []float32) call {
	partner := c.Rank() ^ 1
	switch {
	case partner >= c.Size():
		return func() error { return nil }
	case partner > c.Rank():
		return func() error {
			if err := ccl.Send(ctx, c, src, partner); err != nil {
				return err
			}
			return ccl.Recv(ctx, c, dst, partner)
		}
	}
	return func() error {
		if err := ccl.Recv(ctx, c, dst, partner); err != nil {
			return err
		}
		return ccl.Send(ctx, c, src, partner)
	}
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
