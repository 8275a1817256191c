package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// members returns the ranks of sub, in its order, by their numbers in parent.
func members(ctx context.Context, parent, sub *ccl.Comm) ([]int32, error) {
	all := make([]int32, sub.Size())
	err := ccl.AllGather(ctx, sub, all, []int32{int32(parent.Rank())})
	if err == nil && all[sub.Rank()] != int32(parent.Rank()) {
		err = fmt.Errorf("rank %d is not number %d of %v", parent.Rank(), sub.Rank(), all)
	}
	return all, err
}

// splitAll returns each rank's new communicator, which is closed with the test.
func splitAll(t *testing.T, comms []*ccl.Comm, colors ...int) []*ccl.Comm {
	t.Helper()
	subs := make([]*ccl.Comm, len(comms))
	t.Cleanup(func() { ranks.Must(t, subs, (*ccl.Comm).Close) })
	ranks.Must(t, comms, func(c *ccl.Comm) (err error) {
		subs[c.Rank()], err = c.Split(t.Context(), colors[c.Rank()], 0)
		return err
	})
	return subs
}

func TestSplitGroupsByColorAndOrdersByKey(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		colors := []int{5, 0, 5, ccl.NoColor, 0, 5, math.MaxInt, 5}
		keys := []int{1, math.MaxInt, 1, 0, math.MinInt, -3, 0, 1}
		want := map[int][]int32{0: {4, 1}, 5: {5, 0, 2, 7}, math.MaxInt: {6}}
		on.job(len(colors)).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			color := colors[c.Rank()]
			sub, err := c.Split(ctx, color, keys[c.Rank()])
			if err != nil {
				return err
			}
			defer sub.Close()
			if (sub == nil) != (color == ccl.NoColor) {
				return fmt.Errorf("color %d gives %v", color, sub)
			}
			if sub != nil {
				got, err := members(ctx, c, sub)
				if err != nil || !slices.Equal(got, want[color]) {
					return errors.Join(err, fmt.Errorf("color %d has ranks %v, want %v", color, got, want[color]))
				}
			}
			return verify(ctx, c)
		})
	})
}

func TestSplitsOutliveTheirParent(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 4)
		all := splitAll(t, comms, 0, 0, 0, 0)
		ranks.Must(t, comms, (*ccl.Comm).Close)
		halves := splitAll(t, all, 0, 1, 0, 1)
		ranks.Must(t, all, (*ccl.Comm).Close)
		ranks.Must(t, halves, func(c *ccl.Comm) error { return verify(t.Context(), c) })
	})
}

func TestFailureStaysInItsCommunicator(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx := on.comms(t, 4), t.Context()
		rows, columns := splitAll(t, comms, 0, 0, 1, 1), splitAll(t, comms, 0, 1, 0, 1)
		rows[3].Abort()
		ranks.Want(t, rows[2].Barrier(ctx), errcode.Aborted, []int{1}, "rank 1 aborted")
		ranks.Must(t, slices.Concat(comms, rows[:2], columns), func(c *ccl.Comm) error { return verify(ctx, c) })

		comms[0].Abort()
		ranks.Want(t, comms[3].Barrier(ctx), errcode.Aborted, []int{0})
		check(t, columns[1].Close())
		ranks.Want(t, columns[3].Barrier(ctx), errcode.RankFailed, []int{0}, "rank 0 closed")
		ranks.Must(t, []*ccl.Comm{rows[0], rows[1], columns[0], columns[2]}, func(c *ccl.Comm) error { return verify(ctx, c) })
	})
}

// Rank 0 fills its links on the first communicator, which rank 1 uses last.
func TestCommunicatorsProgressIndependently(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx := on.comms(t, 2), t.Context()
		for _, second := range [][]*ccl.Comm{splitAll(t, comms, 0, 0), on.comms(t, 2)} {
			buf := make([]int32, large)
			stalled := []*ccl.Work{startSum(ctx, comms[0], buf, buf), startSend(ctx, comms[0], message(1, large), 1, 0)}
			sent := startSend(ctx, second[0], message(2, large), 1, 0)
			ranks.Must(t, second, func(c *ccl.Comm) error { return verify(ctx, c) })
			check(t, expect(ctx, second[1], 2, large, 0, 0), sent.Wait())
			check(t, expect(ctx, comms[1], 1, large, 0, 0), sum[int32](ctx, comms[1], large), waitAll(stalled...))
		}
	})
}

func TestCommunicatorsAreUsedAndSplitAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3)
		var parts []*ccl.Comm
		for range 4 {
			parts = append(parts, splitAll(t, comms, 0, 0, 0)...)
		}
		ranks.Must(t, parts, func(c *ccl.Comm) error {
			for range 10 {
				sub, err := c.Split(t.Context(), c.Rank()%2, 0)
				if err != nil {
					return err
				}
				if err := errors.Join(verify(t.Context(), sub), verify(t.Context(), c), sub.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// groupsOf returns each axis's groups of ranks, sorted.
func groupsOf(t *testing.T, hosts string, axes ...ccl.Axis) map[string][][]int32 {
	t.Helper()
	var mu sync.Mutex
	groups := map[string][][]int32{}
	ranks.Job(hosts).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		mesh, err := ccl.NewMesh(ctx, c, axes...)
		if err != nil {
			return err
		}
		defer mesh.Close()
		for _, axis := range axes {
			sub, err := mesh.Comm(axis.Name)
			if err != nil {
				return err
			}
			group, err := members(ctx, c, sub)
			if err != nil {
				return err
			}
			if sub.Rank() == 0 {
				mu.Lock()
				groups[axis.Name] = append(groups[axis.Name], group)
				slices.SortFunc(groups[axis.Name], slices.Compare)
				mu.Unlock()
			}
		}
		return nil
	})
	return groups
}

func TestMeshOnOneHostIsRowMajor(t *testing.T) {
	got := fmt.Sprint(groupsOf(t, "aaaaaaaa", ccl.Axis{Name: "data", Size: -1}, ccl.Axis{Name: "pipeline", Size: 2}, ccl.Axis{Name: "tensor", Size: 2}))
	if want := "map[data:[[0 4] [1 5] [2 6] [3 7]] pipeline:[[0 2] [1 3] [4 6] [5 7]] tensor:[[0 1] [2 3] [4 5] [6 7]]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestMeshKeepsTheInnermostAxisOnOneHost(t *testing.T) {
	for _, c := range []struct {
		hosts string
		inner int
		// spanning is the fewest groups that must span hosts.
		spanning int
	}{{"aabb", 2, 0}, {"abababab", 4, 0}, {"abcabc", 2, 0}, {"abaaba", 2, 0}, {"aaabbccc", 2, 1}, {"abbbccccd", 3, 1}, {"abcd", 2, 2}, {"abc", 1, 0}} {
		groups := groupsOf(t, c.hosts, ccl.Axis{Name: "outer", Size: -1}, ccl.Axis{Name: "inner", Size: c.inner})
		spanning := 0
		for _, inner := range groups["inner"] {
			if slices.ContainsFunc(inner, func(rank int32) bool { return c.hosts[rank] != c.hosts[inner[0]] }) {
				spanning++
			}
			// In a grid, the ranks at one place of the inner groups form an outer group.
			for place, rank := range inner {
				if !slices.ContainsFunc(groups["outer"], func(outer []int32) bool {
					return slices.Contains(outer, rank) && slices.Contains(outer, groups["inner"][0][place])
				}) {
					t.Errorf("on hosts %s, %v is not a grid", c.hosts, groups)
				}
			}
		}
		if spanning != c.spanning || len(groups["inner"]) != len(c.hosts)/c.inner || len(groups["outer"]) != c.inner {
			t.Errorf("on hosts %s, %d inner groups of %v span hosts, want %d", c.hosts, spanning, groups, c.spanning)
		}
	}
}

func newMesh(axes ...ccl.Axis) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		mesh, err := ccl.NewMesh(ctx, c, axes...)
		if err != nil {
			return err
		}
		return mesh.Close()
	}
}

func TestMeshRefusesBadAxes(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		axis := func(name string, size int) ccl.Axis { return ccl.Axis{Name: name, Size: size} }
		good := newMesh(axis("a", 2), axis("b", 2))
		for name, axes := range map[string][]ccl.Axis{
			"none":         nil,
			"too few":      {axis("a", 2), axis("b", 1)},
			"too many":     {axis("a", 2), axis("b", 3)},
			"no divisor":   {axis("a", -1), axis("b", 3)},
			"two inferred": {axis("a", -1), axis("b", -1)},
			"zero":         {axis("a", -1), axis("b", 0)},
			"negative":     {axis("a", -2), axis("b", -2)},
			"wraps to 4":   {axis("a", 1<<62+1), axis("b", 4)},
			"same name":    {axis("a", 2), axis("a", 2)},
			"no name":      {axis("", 4)},
		} {
			t.Run(name, func(t *testing.T) {
				for _, err := range on.oneDiffers(t, good, newMesh(axes...)) {
					ranks.Want(t, err, errcode.InvalidArgument, []int{2})
				}
			})
		}
		t.Run("differing", func(t *testing.T) { wantMismatch(t, on.oneDiffers(t, good, newMesh(axis("a", 1), axis("b", 4)))) })
	})
}

func TestMeshOwnsItsCommunicators(t *testing.T) {
	ccltest.Run(t, 2, func(ctx context.Context, c *ccl.Comm) error {
		mesh, err := ccl.NewMesh(ctx, c, ccl.Axis{Name: "data", Size: 2})
		if err != nil {
			return err
		}
		_, err = mesh.Comm("tensor")
		ranks.Want(t, err, errcode.InvalidArgument, nil, "tensor", "data")
		data, err := mesh.Comm("data")
		check(t, err, verify(ctx, data), mesh.Close(), mesh.Close())
		ranks.Want(t, data.Barrier(ctx), errcode.InvalidUsage, nil, "closed")
		return verify(ctx, c)
	})
}
