//go:build linux

package observe

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// crowded has rank 1 compute before each call. Rank 0 checks that its counters show the time that it spent in the calls as waits.
func crowded(ctx context.Context, c *ccl.Comm) error {
	data := make([]int32, 1)
	calls := map[string]func() error{
		"all-reduce": func() error { return ccl.AllReduce(ctx, c, data, data, ccl.Sum) },
		"recv":       func() error { return ccl.SendRecv(ctx, c, data, 1-c.Rank(), data, 1-c.Rank()) },
	}
	spent := map[string]time.Duration{}
	for range 50 {
		for _, name := range []string{"all-reduce", "recv"} {
			for began := time.Now(); c.Rank() == 1 && time.Since(began) < 2*time.Millisecond; {
				continue
			}
			began := time.Now()
			if err := calls[name](); err != nil {
				return err
			}
			spent[name] += time.Since(began)
		}
	}
	var errs []error
	for _, counter := range c.Counters() {
		if c.Rank() == 0 && counter.Waited < spent[counter.Collective]/4 {
			errs = append(errs, fmt.Errorf("%s took %v, but waited only %v", counter.Collective, spent[counter.Collective], counter.Waited))
		}
	}
	return errors.Join(append(errs, c.Barrier(ctx))...)
}

func TestWaitsCountWhereRanksShareACore(t *testing.T) {
	// The ranks inherit the affinity of this thread, which ends with the test.
	runtime.LockOSThread()
	var one unix.CPUSet
	one.Set(topo.Affinity()[0])
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		t.Fatal(err)
	}
	procs.Succeed(procs.NewJob(t, 2).StartAll("crowded")...)
}
