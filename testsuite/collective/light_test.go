package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// The notice of a close is held back while the parent stays open, and must still come.
func TestCloseOfAChildEndsTheCallsOfItsPeers(t *testing.T) {
	calls := map[string]func(context.Context, *ccl.Comm) error{
		"barrier": func(ctx context.Context, c *ccl.Comm) error { return c.Barrier(ctx) },
		"recv":    func(ctx context.Context, c *ccl.Comm) error { return ccl.Recv(ctx, c, []int8{0}, 1) },
	}
	everywhere(t, func(t *testing.T, on layout) {
		ctx := t.Context()
		world := on.comms(t, 2, smallPool, "GOCCL_TIMEOUT=job=20s")
		for _, used := range []bool{false, true} {
			for _, call := range calls {
				ranks.Must(t, world, func(c *ccl.Comm) error {
					child, err := c.Split(ctx, 0, 0)
					if err == nil && used {
						err = verify(ctx, child)
					}
					if err == nil && c.Rank() == 0 {
						ranks.Want(t, call(ctx, child), errcode.RankFailed, []int{1}, "rank 1 closed its communicator")
					}
					return errors.Join(err, child.Close())
				})
			}
		}
	})
}

func TestChildGoesOnWithoutARankThatClosesIt(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3, smallPool, "GOCCL_RECOVERY_ENABLE=true").Run(t, func(ctx context.Context, c *ccl.Comm) error {
			child, err := c.Split(ctx, 0, 0)
			if err == nil && c.Rank() != 1 {
				count := []int32{1}
				err = errors.Join(ccl.AllReduce(ctx, child, count, count, ccl.Sum), allAre(count, 2))
			}
			return errors.Join(err, child.Close(), verify(ctx, c))
		})
	})
}

// Each broadcast is the first call of its communicator, so all have one signature. Rank 1 leaves every third unread.
func TestUnreadMessageDoesNotReachTheNextCommunicator(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2, smallPool).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			for round := range int32(30) {
				child, err := c.Split(ctx, 0, 0)
				if err != nil {
					return err
				}
				if buf := []int32{round * int32(1-c.Rank())}; c.Rank() == 0 || round%3 != 2 {
					err = errors.Join(ccl.Broadcast(ctx, child, buf, 0), allAre(buf, round))
				}
				if err := errors.Join(err, c.Barrier(ctx), child.Close()); err != nil {
					return fmt.Errorf("round %d: %w", round, err)
				}
			}
			return nil
		})
	})
}

// openSockets names the sockets of this process.
func openSockets(t *testing.T) (names []string) {
	t.Helper()
	descriptors, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	for _, d := range descriptors {
		if name, _ := os.Readlink("/proc/self/fd/" + d.Name()); strings.HasPrefix(name, "socket:") {
			names = append(names, name)
		}
	}
	return names
}

// A process that is held up for a while loses its parked sockets, so a few may be new.
func TestSplitTakesOverTheSocketsOfTheLast(t *testing.T) {
	for _, setting := range []string{"GOCCL_RECOVERY_ENABLE=false", "GOCCL_RECOVERY_ENABLE=true", "GOCCL_TLS=true"} {
		const rounds = 40
		var seen []string
		renewals := 0
		ranks.Job("abbc", smallPool, setting).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			for range rounds {
				child, err := c.Split(ctx, 0, -c.Rank())
				if err := errors.Join(err, verify(ctx, child)); err != nil {
					return err
				}
				if c.Rank() == 0 {
					now := openSockets(t)
					if slices.ContainsFunc(now, func(name string) bool { return !slices.Contains(seen, name) }) {
						renewals++
					}
					seen = now
				}
				if err := errors.Join(c.Barrier(ctx), child.Close()); err != nil {
					return err
				}
			}
			return nil
		})
		if renewals > rounds/2 {
			t.Errorf("%s: %d of %d communicators had new sockets", setting, renewals, rounds)
		}
	}
}
