package collective

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// Each call is made by rank 2 of 4, while the others are in a barrier.
func TestBadArgumentFailsAllRanks(t *testing.T) {
	ctx, a, b := t.Context(), make([]float32, 40), make([]float32, 40)
	var noContext context.Context
	counts := []int{1, 2, 3, 4}
	for name, c := range map[string]struct {
		phrase string
		call   func(*ccl.Comm) error
	}{
		"all-reduce lengths":   {"dst has 9", func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, a[:9], b[:10], ccl.Sum) }},
		"all-reduce dst later": {"overlap", func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, a[9:19], a[:10], ccl.Sum) }},
		"all-reduce src later": {"overlap", func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, a[:10], a[9:19], ccl.Sum) }},
		"op of integers":       {"bitor is not an op for float32", func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, a, a, ccl.BitOr) }},
		"unknown op":           {"200", func(c *ccl.Comm) error { return ccl.Reduce(ctx, c, a, a, 200, 0) }},
		"all-reduce context":   {"the context is nil", func(c *ccl.Comm) error { return ccl.AllReduce(noContext, c, a, a, ccl.Sum) }},
		"barrier context":      {"the context is nil", func(c *ccl.Comm) error { return c.Barrier(noContext) }},
		"send context":         {"the context is nil", func(c *ccl.Comm) error { return ccl.Send(noContext, c, a, 0) }},
		"group context":        {"the context is nil", func(c *ccl.Comm) error { return c.Group(noContext, func(*ccl.Comm) error { return nil }) }},
		"no record":            {"nil", func(c *ccl.Comm) error { return c.Start(ctx, nil).Wait() }},
		"recorded": {"dst has 9", func(c *ccl.Comm) error {
			return c.Group(ctx, func(g *ccl.Comm) error {
				_ = ccl.AllReduce(ctx, g, a[:9], b[:10], ccl.Sum)
				return nil
			})
		}},
		"scaled lengths":               {"dst has 9", func(c *ccl.Comm) error { return ccl.AllReduceScaled(ctx, c, a[:9], b[:10], 2) }},
		"broadcast root":               {"root", func(c *ccl.Comm) error { return ccl.Broadcast(ctx, c, a, 4) }},
		"reduce root":                  {"root", func(c *ccl.Comm) error { return ccl.Reduce(ctx, c, a, b, ccl.Sum, -1) }},
		"reduce no dst":                {"dst", func(c *ccl.Comm) error { return ccl.Reduce(ctx, c, nil, b, ccl.Sum, 2) }},
		"gather root":                  {"root", func(c *ccl.Comm) error { return ccl.Gather(ctx, c, a, b[:10], 1<<32) }},
		"gather lengths":               {"dst", func(c *ccl.Comm) error { return ccl.Gather(ctx, c, a, b[:9], 2) }},
		"scatter lengths":              {"src", func(c *ccl.Comm) error { return ccl.Scatter(ctx, c, a[:9], b, 2) }},
		"scatter other block":          {"overlap", func(c *ccl.Comm) error { return ccl.Scatter(ctx, c, a[:10], a, 2) }},
		"all-gather lengths":           {"dst", func(c *ccl.Comm) error { return ccl.AllGather(ctx, c, a, b[:9]) }},
		"all-gather other block":       {"overlap", func(c *ccl.Comm) error { return ccl.AllGather(ctx, c, a, a[10:20]) }},
		"reduce-scatter lengths":       {"src", func(c *ccl.Comm) error { return ccl.ReduceScatter(ctx, c, a[:9], b, ccl.Sum) }},
		"reduce-scatter across blocks": {"overlap", func(c *ccl.Comm) error { return ccl.ReduceScatter(ctx, c, a[21:31], a, ccl.Sum) }},
		"all-to-all lengths":           {"dst", func(c *ccl.Comm) error { return ccl.AllToAll(ctx, c, a[:8], b[:12]) }},
		"all-to-all remainder":         {"10", func(c *ccl.Comm) error { return ccl.AllToAll(ctx, c, a[:10], b[:10]) }},
		"all-to-all overlap":           {"overlap", func(c *ccl.Comm) error { return ccl.AllToAll(ctx, c, a[:8], a[2:10]) }},
		"too few counts":               {"ounts", func(c *ccl.Comm) error { return ccl.AllGatherV(ctx, c, a[:6], b[:3], counts[:3]) }},
		"no counts":                    {"ounts", func(c *ccl.Comm) error { return ccl.AllGatherV(ctx, c, a, b[:10], nil) }},
		"no counts either way":         {"ounts", func(c *ccl.Comm) error { return ccl.AllToAllV(ctx, c, a, b, nil, nil) }},
		"negative count":               {"-1", func(c *ccl.Comm) error { return ccl.AllGatherV(ctx, c, a[:8], b[:3], []int{-1, 2, 3, 4}) }},
		"counts that wrap": {"", func(c *ccl.Comm) error {
			return ccl.AllGatherV(ctx, c, a[:5], b[:3], []int{math.MaxInt, math.MaxInt, 3, 4})
		}},
		"own count":          {"src", func(c *ccl.Comm) error { return ccl.AllGatherV(ctx, c, a[:10], b[:2], counts) }},
		"total count":        {"src", func(c *ccl.Comm) error { return ccl.ReduceScatterV(ctx, c, a[:3], b[:11], counts, ccl.Sum) }},
		"v-variant in place": {"", func(c *ccl.Comm) error { return ccl.AllToAllV(ctx, c, a[:10], a[:10], counts, []int{4, 2, 3, 1}) }},
		"count to itself":    {"", func(c *ccl.Comm) error { return ccl.AllToAllV(ctx, c, a[:10], b[:10], counts, []int{1, 3, 2, 4}) }},
		"send peer":          {"peer", func(c *ccl.Comm) error { return ccl.Send(ctx, c, a, 4) }},
		"send to any":        {"peer", func(c *ccl.Comm) error { return ccl.Send(ctx, c, a, ccl.AnySource) }},
		"recv peer":          {"-1", func(c *ccl.Comm) error { return ccl.Recv(ctx, c, a, -1) }},
		"send any tag":       {"tag", func(c *ccl.Comm) error { return ccl.SendTagged(ctx, c, a, 0, ccl.AnyTag) }},
		"send large tag":     {"tag", func(c *ccl.Comm) error { return ccl.SendTagged(ctx, c, a, 0, 1<<31) }},
		"recv tag":           {"tag", func(c *ccl.Comm) error { return ccl.RecvTagged(ctx, c, a, 0, -1, nil) }},
		"color": {"color", func(c *ccl.Comm) error {
			_, err := c.Split(ctx, -2, 0)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			barrier := func(ctx context.Context, c *ccl.Comm) error { return c.Barrier(ctx) }
			for _, err := range oneHost.oneDiffers(t, barrier, func(_ context.Context, comm *ccl.Comm) error { return c.call(comm) }) {
				ranks.Want(t, err, errcode.InvalidArgument, []int{2}, "rank 2", c.phrase)
			}
		})
	}
}

// A call of the same shape as the last takes a fast path through the checks.
func TestARepeatedCallIsStillChecked(t *testing.T) {
	for name, call := range map[string]func(ctx context.Context, c *ccl.Comm, dst, src []float32) error{
		"all-reduce": func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
			return ccl.AllReduce(ctx, c, dst[:8], src[:8], ccl.Sum)
		},
		"all-gather": func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
			return ccl.AllGather(ctx, c, dst[:8], src[:2])
		},
		"all-to-all": func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
			return ccl.AllToAll(ctx, c, dst[:8], src[:8])
		},
	} {
		for _, at := range [][2]int{{0, 7}, {1, 0}} {
			twice := func(dst, src int) func(context.Context, *ccl.Comm) error {
				return func(ctx context.Context, c *ccl.Comm) error {
					buf := make([]float32, 16)
					return cmp.Or(call(ctx, c, buf, buf[8:]), call(ctx, c, buf[dst:], buf[src:]))
				}
			}
			t.Run(fmt.Sprint(name, at), func(t *testing.T) {
				for _, err := range oneHost.oneDiffers(t, twice(0, 8), twice(at[0], at[1])) {
					ranks.Want(t, err, errcode.InvalidArgument, []int{2}, "overlap")
				}
			})
		}
	}
}

func TestCommunicatorsThatWereNeverMade(t *testing.T) {
	ctx := t.Context()
	for _, c := range []*ccl.Comm{nil, {}} {
		_, allocErr := ccl.Alloc[int8](c, 1)
		_, splitErr := c.Split(ctx, 0, 0)
		_, meshErr := ccl.NewMesh(ctx, c, ccl.Axis{Name: "data", Size: -1})
		nothing := func(*ccl.Comm) error { return nil }
		for _, err := range []error{
			allocErr, splitErr, meshErr, c.Barrier(ctx), sum[int8](ctx, c, 1), ccl.AllToAll[int8](ctx, c, nil, nil),
			ccl.Send(ctx, c, []int8{1}, 0), ccl.Recv(ctx, c, []int8{1}, 0), c.Group(ctx, nothing), c.Start(ctx, nothing).Wait(),
		} {
			ranks.Want(t, err, errcode.InvalidArgument, nil, "nil")
		}
		c.Abort()
		if err := c.Close(); err != nil || c.Rank() != -1 || c.Size() != 0 || len(c.Live()) != 0 {
			t.Errorf("Close gives %v, for rank %d of %d", err, c.Rank(), c.Size())
		}
	}
}
