//go:build linux && !baseline

package main

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/runtime/ccl"
)

// newRecentCall is newCall for the calls that a revision for --baseline may lack.
func newRecentCall(ctx context.Context, c *ccl.Comm, s step, dst, src []float32) (call, error) {
	switch s.collective {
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

func newExchange(ctx context.Context, c *ccl.Comm, dst, src []float32, next, previous int) call {
	return func() error { return ccl.SendRecv(ctx, c, src, next, dst, previous) }
}

func add(acc, next []float32) {
	for i, value := range next[:len(acc)] {
		acc[i] += value
	}
}
