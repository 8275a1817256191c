//go:build linux && baseline

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/goccl/goccl/runtime/ccl"
)

// newRecentCall uses nothing that an earlier revision of goccl lacks.
func newRecentCall(_ context.Context, _ *ccl.Comm, s step, _, _ []float32) (call, error) {
	return nil, fmt.Errorf("--baseline cannot time %s", s.collective)
}

// newExchange uses a group in place of SendRecv.
func newExchange(ctx context.Context, c *ccl.Comm, dst, src []float32, next, previous int) call {
	exchange := func(g *ccl.Comm) error {
		return errors.Join(ccl.Send(ctx, g, src, next), ccl.Recv(ctx, g, dst, previous))
	}
	return func() error { return c.Group(ctx, exchange) }
}
