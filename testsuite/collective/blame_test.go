package collective

import (
	"context"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// Rank 1 never comes. Rank 0 waits for it in the first call, and rank 2, which only sends there, in the second.
func TestRankThatWaitsInAnEarlierCallIsNotBlamed(t *testing.T) {
	const limit = 200 * time.Millisecond
	within := func(ctx context.Context, c *ccl.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return c.Barrier(ctx)
	}
	for name, giveUp := range map[string]func(context.Context, *ccl.Comm) error{
		"deadline": within,
		"deadline behind a started call": func(ctx context.Context, c *ccl.Comm) error {
			c.Start(ctx, func(g *ccl.Comm) error { return g.Barrier(ctx) })
			return within(ctx, c)
		},
		"job limit": func(ctx context.Context, c *ccl.Comm) error {
			limits := c.Timeouts()
			limits.Job = limit
			if err := c.SetTimeouts(limits); err != nil {
				return err
			}
			return c.Barrier(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, on layout) {
				comms := on.comms(t, 3, smallPool)
				gather := func(c *ccl.Comm) error { return ccl.Gather(t.Context(), c, make([]int8, 3), []int8{0}, 0) }
				root := stallIn(t, func() error { return gather(comms[0]) })
				check(t, gather(comms[2]))
				ranks.Want(t, giveUp(t.Context(), comms[2]), errcode.Timeout, []int{1}, "rank 1 ")
				comms[0].Abort()
				<-root
			})
		})
	}
}
