//go:build linux

package observe

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestCounters(t *testing.T) {
	for _, recovery := range []string{"false", "true"} {
		ranks.Job("aab", "GOCCL_RECOVERY_ENABLE="+recovery).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			err := sum(ctx, c, 100)
			err = errors.Join(err, ccl.AllGather(ctx, c, make([]int8, 30), make([]int8, 10)), c.Close())
			got := c.Counters()
			want := []status.Counter{{Collective: "all-reduce", Calls: 100, Bytes: 100 << 10}, {Collective: "all-gather", Calls: 1, Bytes: 30}}
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(status.Counter{}, "Time", "Waited", "Latency")); diff != "" {
				return errors.New(diff)
			}
			for _, counter := range got {
				var calls uint64
				var most time.Duration
				for _, b := range counter.Latency {
					calls, most = calls+b.Calls, most+time.Duration(b.Calls)*b.Below
				}
				if calls != counter.Calls || counter.Time > most || counter.Time < most/4 || counter.Waited > counter.Time {
					t.Errorf("%+v does not add up", counter)
				}
			}
			if total := c.Report().Counters; !cmp.Equal(total, got) {
				t.Errorf("after Close, the report has %+v", total)
			}
			return err
		})
	}
}

func TestRecorderShowsACallThatWaits(t *testing.T) {
	comms := ranks.New(t, 2)
	ranks.Must(t, comms, func(c *ccl.Comm) error { return sum(t.Context(), c, 40) })
	done := make(chan error)
	go func() { done <- comms[0].Barrier(t.Context()) }()
	const wait = 100 * time.Millisecond
	eventually(t, func() error {
		comm := comms[0].Report().Comms[0]
		last, before := comm.Calls[len(comm.Calls)-1], comm.Calls[len(comm.Calls)-2]
		if last.String() != "barrier #41" || last.State != status.Running || last.Peer != 1 || last.Waited < wait || comm.Entered != 41 ||
			before.String() != "all-reduce #40" || before.State != status.Done || before.Op != "sum" {
			return fmt.Errorf("it shows %#v", comm)
		}
		return nil
	})
	if err := errors.Join(comms[1].Barrier(t.Context()), <-done); err != nil {
		t.Fatal(err)
	}
	for _, counter := range comms[0].Counters() {
		if counter.Collective == "barrier" && (counter.Waited < wait || counter.Latency[0].Below < wait) {
			t.Errorf("the wait is not in %+v", counter)
		}
	}
}

func TestRecorderShowsAFailure(t *testing.T) {
	ccltest.Run(t, 3, func(ctx context.Context, c *ccl.Comm) error {
		data := make([]int8, 1+c.Rank()/2)
		if err := ccl.AllReduce(ctx, c, data, data, ccl.Sum); !errors.Is(err, errcode.Mismatch) {
			return fmt.Errorf("the call gave %w", err)
		}
		comm := c.Report().Comms[0]
		if comm.Calls[0].State != status.Failed || comm.Failure == "" || !cmp.Equal(comm.Blamed, []int{2}) || c.Counters()[0].Failed != 1 {
			return fmt.Errorf("it shows %#v", comm)
		}
		return nil
	})
}

func TestNilCommHasNothingToShow(t *testing.T) {
	var c *ccl.Comm
	c.SetName("none")
	c.Mark("none")
	if c.Counters() != nil || c.Report().Size != 0 {
		t.Error("it shows something")
	}
}

func TestTimeoutSaysWhereTheLateRankIs(t *testing.T) {
	for _, layout := range []string{"aa", "ab"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			_, all := start(procs.Pretending(t, layout, "GOCCL_TIMEOUT=job=1s"), "skip")
			if o := all[0].Outcome(); o.Code != errcode.Timeout || !hasAll(o.Message, "all-reduce #4", "rank 1 did not arrive", "the last call of rank 1 was all-reduce #3") {
				t.Errorf("got %+v", o)
			}
		})
	}
}
