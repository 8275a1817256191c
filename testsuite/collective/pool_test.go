package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// capacity splits until the pool is out of memory, and returns how often it could.
// It checks that the parent works in the full pool, and closes the new communicators.
func capacity(t *testing.T, comms []*ccl.Comm) int {
	t.Helper()
	ctx, made := t.Context(), make([]int32, len(comms))
	ranks.Must(t, comms, func(c *ccl.Comm) (err error) {
		var subs []*ccl.Comm
		for err == nil && len(subs) < 5000 {
			var sub *ccl.Comm
			if sub, err = c.Split(ctx, 0, 0); err == nil {
				subs = append(subs, sub)
			}
		}
		ranks.WantCode(t, err, errcode.OutOfMemory, "GOCCL_BUFFSIZE_MAX")
		made[c.Rank()], err = int32(len(subs)), verify(ctx, c)
		for _, sub := range subs {
			err = errors.Join(err, sub.Close())
		}
		return err
	})
	check(t, allAre(made, made[0]))
	return int(made[0])
}

func TestFixedPoolIsReused(t *testing.T) {
	comms := ranks.New(t, 2, "GOCCL_BUFFSIZE=1M", "GOCCL_BUFFSIZE_MAX=1M")
	mappings := sharedMappings(t)
	first := capacity(t, comms)
	ranks.Must(t, comms, func(c *ccl.Comm) error {
		for count := range 500 {
			if err := sum[int8](t.Context(), c, count); err != nil {
				return err
			}
		}
		return nil
	})
	if second := capacity(t, comms); first == 0 || second != first {
		t.Errorf("the pool held %d communicators, and %d after small calls", first, second)
	}
	if now := sharedMappings(t); now > mappings {
		t.Errorf("a fixed pool grew from %d mappings to %d", mappings, now)
	}
}

func TestPoolGrowsToItsCap(t *testing.T) {
	previous := -1
	for _, limit := range []string{"256K", "512K", "1M"} {
		comms := ranks.New(t, 3, "GOCCL_BUFFSIZE=256K", "GOCCL_BUFFSIZE_MAX="+limit)
		first, second := capacity(t, comms), capacity(t, comms)
		// The pool may have shrunk in between, and then grows in other steps, each with a gap at its end.
		if first <= previous || second < first*9/10 {
			t.Errorf("%s held %d communicators and then %d, and a smaller cap held %d", limit, first, second, previous)
		}
		previous = first
	}
}

func TestMessagesLargerThanThePool(t *testing.T) {
	ranks.Job("aaa", "GOCCL_BUFFSIZE=64K", "GOCCL_BUFFSIZE_MAX=64K").Run(t, func(ctx context.Context, c *ccl.Comm) error {
		for _, f := range oracle.Forms() {
			if err := (oracle.Call{Form: f, Type: dtype.I64, Op: ccl.Sum, Count: 20_001, Root: 2}).Run(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
}

func sharedMappings(t *testing.T) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Count(string(maps), "memfd:goccl")
}

type resources struct{ descriptors, goroutines, mappings int }

func countResources(t *testing.T) resources {
	t.Helper()
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return resources{len(descriptors), runtime.NumGoroutine(), sharedMappings(t)}
}

func wantNoLeak(t *testing.T, f func()) {
	t.Helper()
	ranks.New(t, 2) // Go's poller opens descriptors on first use, and keeps them.
	before := countResources(t)
	f()
	eventually(t, fmt.Sprintf("back to %+v from %+v", before, countResources(t)), func() bool {
		now := countResources(t)
		return now.descriptors <= before.descriptors && now.goroutines <= before.goroutines && now.mappings <= before.mappings
	})
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	wantNoLeak(t, func() {
		for range 5 {
			ranks.Job("aabb").Run(t, func(ctx context.Context, c *ccl.Comm) error {
				buf, err := ccl.Alloc[float32](c, directCount)
				return errors.Join(err, ccl.AllReduce(ctx, c, buf, buf, ccl.Sum), ccl.Free(buf))
			})
			if _, err := ccl.InitAll(t.Context(), 4, ccl.WithParam("GOCCL_BUFFSIZE", "4K")); err == nil {
				t.Error("four ranks fit in 4 KiB")
			}
		}
	})
}

// openAndClose opens communicators in batches, uses each in the background, and closes it.
func openAndClose(ctx context.Context, c *ccl.Comm, total, batch int) error {
	for range total / batch {
		subs := make([]*ccl.Comm, batch)
		for i := range subs {
			var err error
			if subs[i], err = c.Split(ctx, 0, 0); err != nil {
				return err
			}
		}
		for _, sub := range subs {
			buf, peer := []int32{1}, 1-sub.Rank()
			works := []*ccl.Work{startSum(ctx, sub, buf, buf), startSend(ctx, sub, message(1, 1), peer, 0)}
			if err := errors.Join(expect(ctx, sub, 1, 1, peer, 0), waitAll(works...), allAre(buf, 2), sub.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestThousandCommunicatorsInTurn(t *testing.T) {
	// The pool is fixed, so nothing may accumulate even while the parent is open.
	comms := ranks.New(t, 2, "GOCCL_BUFFSIZE=8M", "GOCCL_BUFFSIZE_MAX=8M")
	wantNoLeak(t, func() {
		ranks.Must(t, comms, func(c *ccl.Comm) error { return openAndClose(t.Context(), c, 1000, 1) })
	})
}

func TestThousandCommunicatorsAtOnce(t *testing.T) {
	wantNoLeak(t, func() {
		ranks.Job("aa", "GOCCL_BUFFSIZE=32K").Run(t, func(ctx context.Context, c *ccl.Comm) error { return openAndClose(ctx, c, 1000, 1000) })
	})
}
