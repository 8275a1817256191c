//go:build linux

package network

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// timeInit prints the clock before Init and after it.
func timeInit(ctx context.Context) error {
	fmt.Println(time.Now().UnixNano())
	_, err := ccl.Init(ctx)
	fmt.Println(time.Now().UnixNano())
	procs.Hold()
	return err
}

// BenchmarkInit reports the time from the last of 8 ranks calling Init until all have returned.
func BenchmarkInit(b *testing.B) {
	across := func(b *testing.B, env ...string) func() *procs.Job {
		on := hosts.Alike(b, 4, hosts.Spec{Docker: true, DeadEnd: true})
		return func() *procs.Job { return procs.Across(b, on, "aabbccdd", on[0].Address(port), env...) }
	}
	local := func(b *testing.B, env ...string) func() *procs.Job {
		return func() *procs.Job { return procs.NewJob(b, 8, env...) }
	}
	for _, c := range []struct {
		name  string
		place func(*testing.B, ...string) func() *procs.Job
		last  int
		env   []string
	}{
		{"one host", local, 0, nil},
		{"one host on TCP", local, 0, []string{"GOCCL_SHM_DISABLE=true"}},
		{"4 hosts", across, 7, nil},
		{"4 hosts, rank 0 last", across, 0, nil},
		{"4 hosts, rank 0 last, TLS", across, 0, []string{"GOCCL_TLS=true"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []float64
			for job := c.place(b, c.env...); b.Loop(); {
				times = append(times, initAfter(b, job(), c.last).Seconds()*1e3)
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2], "median-ms")
			b.ReportMetric(times[len(times)-1], "worst-ms")
		})
	}
}

func initAfter(b *testing.B, j *procs.Job, last int) (longest time.Duration) {
	clock := func(r *procs.Rank) time.Duration {
		n, err := strconv.ParseInt(r.Line(), 10, 64)
		if err != nil {
			b.Fatal(err)
		}
		return time.Duration(n)
	}
	var all []*procs.Rank
	var arrival time.Duration
	for i := 1; i <= j.Size; i++ {
		if i == j.Size {
			time.Sleep(300 * time.Millisecond) // the others are waiting, and retrying at their slowest
		}
		all = append(all, j.Start((last+i)%j.Size, "time init"))
		arrival = clock(all[i-1])
	}
	for _, r := range all {
		longest = max(longest, clock(r)-arrival)
	}
	procs.Succeed(all...)
	return longest
}
