package ccltest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// Each rank counts the live ranks in four steps, and notes the code of an error.
func TestFaults(t *testing.T) {
	const all, evicted, outvoted, killed = "5 5 5 5", "5 5 rank-failed", "5 5 no-quorum", "5 5 aborted"
	for name, c := range map[string]struct {
		fault ccltest.Fault
		want  []string
	}{
		"kill":         {ccltest.Kill(0, 3), []string{killed, "5 5 4 4", "5 5 4 4", "5 5 4 4", "5 5 4 4"}},
		"stall":        {ccltest.Stall(4, 3, 0), []string{"5 5 4 4", "5 5 4 4", "5 5 4 4", "5 5 4 4", evicted}},
		"short stall":  {ccltest.Stall(4, 3, 100*time.Millisecond), []string{all, all, all, all, all}},
		"delay":        {ccltest.Delay(4, 3, 2*time.Second), []string{all, all, all, all, all}},
		"few cut off":  {ccltest.Partition(3, 0, 1), []string{outvoted, outvoted, "5 5 3 3", "5 5 3 3", "5 5 3 3"}},
		"most cut off": {ccltest.Partition(3, 2, 3, 4), []string{outvoted, outvoted, "5 5 3 3", "5 5 3 3", "5 5 3 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := "aabbc"
			got := make([]string, len(hosts))
			ccltest.Job{
				Hosts: strings.Split(hosts, ""), Faults: []ccltest.Fault{c.fault},
				Options: []ccl.Option{ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true"), ccl.WithParam("GOCCL_TIMEOUT", "node=1s")},
			}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
				var seen []string
				for range 4 {
					count := []int32{1}
					if e, ok := errors.AsType[*ccl.Error](ccl.AllReduce(ctx, c, count, count, ccl.Sum)); ok {
						seen = append(seen, e.Code.String())
						break
					}
					seen = append(seen, fmt.Sprint(count[0]))
				}
				got[c.Rank()] = strings.Join(seen, " ")
				return nil
			})
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestKilledRanksErrorIsIgnored(t *testing.T) {
	ccltest.Job{Size: 3, Faults: []ccltest.Fault{ccltest.Kill(1, 1)}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		if err := c.Barrier(ctx); c.Rank() == 1 {
			return err
		} else if !errors.Is(err, errcode.RankFailed) || !strings.Contains(err.Error(), "rank 1 exited") {
			return fmt.Errorf("want the exit of rank 1, got %w", err)
		}
		return nil
	})
}

func TestKilledRankCannotShrink(t *testing.T) {
	for _, hosts := range []string{"aa", "aaa", "abc"} {
		ccltest.Job{Hosts: strings.Split(hosts, ""), Faults: []ccltest.Fault{ccltest.Kill(0, 1)}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Barrier(ctx) == nil {
				return errors.New("the barrier has passed")
			}
			shrunk, err := c.Shrink(ctx)
			if c.Rank() == 0 && !errors.Is(err, errcode.Aborted) {
				t.Errorf("on hosts %s, the killed rank got %v", hosts, err)
			}
			return errors.Join(err, shrunk.Close())
		})
	}
}

// Neither a split nor a call that is made again after a recovery is a step, and a shrunk communicator's first call is one.
func TestStepsAreCountedAcrossCommunicators(t *testing.T) {
	ccltest.Job{
		Size: 5, Faults: []ccltest.Fault{ccltest.Kill(4, 1), ccltest.Kill(3, 3)},
		Options: []ccl.Option{ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true")},
	}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		shrunk, err := c.Shrink(ctx)
		if err != nil {
			return err
		}
		defer shrunk.Close()
		if err := shrunk.Barrier(ctx); err != nil {
			return err
		}
		split, err := shrunk.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		defer split.Close()
		before := split.Live()
		if err := split.Barrier(ctx); err != nil {
			return err
		}
		if len(before) != 4 || len(split.Live()) != 3 {
			return fmt.Errorf("the third step took the live ranks from %v to %v", before, split.Live())
		}
		return nil
	})
}

func TestBadFaults(t *testing.T) {
	for phrase, faults := range map[string][]ccltest.Fault{
		"steps count from 1":      {{}},
		"has ranks 0 to 1":        {ccltest.Kill(2, 1)},
		"Delay lasts -1ns":        {ccltest.Delay(0, 1, -1)},
		"more than one Partition": {ccltest.Partition(1, 0), ccltest.Partition(2, 1)},
		"never struck":            {ccltest.Kill(0, 2)},
	} {
		r := &recorder{TB: t}
		r.run(ccltest.Job{Size: 2, Faults: faults}, func(ctx context.Context, c *ccl.Comm) error { return c.Barrier(ctx) })
		r.want(phrase)
	}
}

// The rank is stalled until the other has ended, and that one waits for its Start to return.
func TestFaultStrikesAStartedCallAfterStart(t *testing.T) {
	started := make(chan struct{})
	ccltest.Job{Size: 2, Faults: []ccltest.Fault{ccltest.Stall(0, 1, 0)}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() == 1 {
			<-started
			return nil
		}
		work := c.Start(ctx, func(g *ccl.Comm) error { return g.Barrier(ctx) })
		close(started)
		if work.Wait() == nil {
			return errors.New("the barrier has succeeded without rank 1")
		}
		return nil
	})
}
