package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestHostsAreNumberedByTheirLowestRanks(t *testing.T) {
	wantHosts := func(c *ccl.Comm, want ...int) error {
		c.Hosts()[0] = -1 // the caller owns the slice
		if got := c.Hosts(); !slices.Equal(got, want) {
			return fmt.Errorf("the hosts are %v, want %v", got, want)
		}
		return nil
	}
	ranks.Job("cacb", smallPool).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		reversed, err := c.Split(ctx, 0, -c.Rank())
		if err != nil {
			return err
		}
		return errors.Join(wantHosts(c, 0, 1, 0, 2), wantHosts(reversed, 0, 1, 2, 1), reversed.Close())
	})
	check(t, wantHosts(ranks.New(t, 2, smallPool, "GOCCL_SHM_DISABLE=true")[1], 0, 0))
}

func TestRoundTripNeedsNoCallOfThePeer(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx := on.comms(t, 8, smallPool), t.Context()
		c := comms[0]
		barrier := stall(t, c)
		for peer := range comms {
			if trip, err := c.RoundTrip(ctx, peer); err != nil || (trip > 0) != (peer != 0) {
				t.Errorf("to rank %d: %v, %v", peer, trip, err)
			}
		}
		for _, peer := range []int{-1, len(comms)} {
			_, err := c.RoundTrip(ctx, peer)
			ranks.WantCode(t, err, errcode.InvalidArgument)
		}
		ranks.Must(t, comms[1:], func(c *ccl.Comm) error { return c.Barrier(ctx) })
		check(t, <-barrier, comms[5].Close())
		_, err := c.RoundTrip(ctx, 5)
		ranks.Want(t, err, errcode.RankFailed, []int{5})
		check(t, c.Close())
		_, err = c.RoundTrip(ctx, 1)
		ranks.WantCode(t, err, errcode.InvalidUsage, "closed")
	})
}

func TestSplitsOverTCPLeaveNoSockets(t *testing.T) {
	wantNoLeak(t, func() {
		t.Run("open", func(t *testing.T) {
			comms := ranks.On(t, "ab", smallPool)
			use := func(total, batch int) {
				ranks.Must(t, comms, func(c *ccl.Comm) error { return openAndClose(t.Context(), c, total, batch) })
			}
			use(20, 20)
			// Nothing may accumulate while the parent is open, except that each of its ranks opens two pollers when it first needs them.
			before := countResources(t)
			use(lastIfShort(200, 20)[0], 1)
			eventually(t, fmt.Sprintf("back to %+v", before), func() bool {
				now := countResources(t)
				return now.descriptors <= before.descriptors+4 && now.goroutines <= before.goroutines
			})
		})
		for round := range lastIfShort(10, 2)[0] {
			ranks.Job("abbca", smallPool, fmt.Sprint("GOCCL_TLS=", round%2 == 0)).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				sub, err := c.Split(ctx, c.Rank()%2, 0)
				if err != nil {
					return err
				}
				// One part is closed unused, and the other while its connections are being made.
				if c.Rank()%2 == 0 {
					work := startSum(ctx, sub, nil, nil)
					sub.Abort()
					_ = work.Wait() // it may have been done by then
				}
				return sub.Close()
			})
		}
	})
}
