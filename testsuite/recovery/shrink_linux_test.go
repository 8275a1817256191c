package recovery

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func withAndWithoutRecovery(t *testing.T, test func(t *testing.T, setting string)) {
	for _, setting := range []string{recovering, "GOCCL_RECOVERY_ENABLE=false"} {
		t.Run(setting, func(t *testing.T) { test(t, setting) })
	}
}

// Rank 1 gives up its first Shrink at a random moment. All shrink until a call works.
func TestInterruptedShrinkLeavesOneGroup(t *testing.T) {
	withAndWithoutRecovery(t, func(t *testing.T, setting string) {
		for round := range 30 {
			ranks.Job([]string{"aaaa", "aabc"}[round%2], setting, "GOCCL_BUFFSIZE=1M").Run(t, func(ctx context.Context, c *ccl.Comm) (err error) {
				if err := c.Barrier(ctx); err != nil { // those who shrink first must not fail it for the others
					return err
				}
				if c.Rank() == 1 {
					defer time.AfterFunc(rand.N(4*time.Millisecond), c.Abort).Stop()
				}
				defer func() { err = errors.Join(err, c.Close()) }()
				for range 5 {
					var next *ccl.Comm
					if next, err = c.Shrink(ctx); err != nil {
						continue
					}
					_ = c.Close()
					c = next
					if err = c.Barrier(ctx); err == nil {
						return same("the group", c.JobRanks(), 0, 1, 2, 3)
					}
				}
				return err
			})
		}
	})
}

// Only rank 1 waits for the killed rank. The parent stays open while rank 3 leaves the child.
func TestShrinkFreesAPipeline(t *testing.T) {
	withAndWithoutRecovery(t, func(t *testing.T, setting string) {
		j := ranks.Job("aabb", setting)
		j.Faults = []ccltest.Fault{ccltest.Kill(0, 1)}
		j.Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Rank() == 0 {
				return c.Barrier(ctx)
			}
			ranks.Want(t, ccl.Recv(ctx, c, []int8{0}, c.Rank()-1), errcode.RankFailed, []int{0})
			three, err := c.Shrink(ctx)
			if err != nil || c.Rank() == 3 {
				return errors.Join(err, three.Close())
			}
			two, err := three.Shrink(ctx)
			return errors.Join(err, same("the last two", two.JobRanks(), 1, 2), two.Close(), three.Close())
		})
	})
}

func TestAbortEndsAShrink(t *testing.T) {
	var comms []*ccl.Comm
	comms, err := ccl.InitAll(t.Context(), 2, ccl.OnRecovery(func(ccl.RecoveryEvent) { comms[0].Abort() }))
	if err != nil {
		t.Fatal(err)
	}
	_, err = comms[0].Shrink(t.Context())
	ranks.Want(t, errors.Join(err, comms[0].Close(), comms[1].Close()), errcode.Aborted, []int{0})
}

// Rank 7 has no connection to some of those that leave.
func TestRanksThatCloseAreNotCounted(t *testing.T) {
	comms := ranks.On(t, "abcdefgh", recovering, "GOCCL_BUFFSIZE=1M")
	for _, c := range comms[:7] {
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
	if err := errors.Join(comms[7].Barrier(t.Context()), same("Live", comms[7].Live(), 7)); err != nil {
		t.Error(err)
	}
}

// Rank 0 enters the call only once another rank has had its error.
func TestLateRankHidesNoKill(t *testing.T) {
	j, failed := ranks.Job("abcde"), make(chan struct{}, 5)
	j.Faults = []ccltest.Fault{ccltest.Kill(4, 1)}
	j.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() == 0 {
			select {
			case <-failed:
			case <-time.After(time.Minute):
				return errors.New("no rank has noticed the loss of rank 4")
			}
		}
		if err := c.Barrier(ctx); c.Rank() != 4 {
			ranks.Want(t, err, errcode.RankFailed, []int{4})
			failed <- struct{}{}
		}
		return nil
	})
}
