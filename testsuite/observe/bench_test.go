//go:build linux

package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// compare has a communicator with a profile and one without take turns, and prints the median of their
// times, and of the ratios. Writing the profile slows both alike, so it has a benchmark of its own.
func compare(ctx context.Context) error {
	var bytes, rounds int
	var dir string
	if _, err := fmt.Scan(&bytes, &rounds, &dir); err != nil {
		return err
	}
	plain, err := ccl.Init(ctx)
	profiled, profileErr := ccl.Init(ctx, ccl.WithParam("GOCCL_PROFILE_DIR", dir))
	if err := errors.Join(err, profileErr); err != nil {
		return err
	}
	dst, src, fresh := make([]float32, bytes/4), make([]float32, bytes/4), make([]float32, bytes/4)
	var times, ratios []float64
	for round := range rounds {
		var means [2]float64
		for turn := range 2 {
			which, took, calls := (turn+round)%2, time.Duration(0), max(1<<25/bytes, 4)
			for range calls {
				copy(src, fresh)
				err = errors.Join(err, plain.Barrier(ctx))
				began := time.Now()
				err = errors.Join(err, ccl.AllReduce(ctx, []*ccl.Comm{plain, profiled}[which], dst, src, ccl.Sum))
				took += time.Since(began)
			}
			means[which] = float64(took) / float64(calls)
		}
		err = errors.Join(err, ccl.AllReduce(ctx, plain, means[:], means[:], ccl.Max))
		times, ratios = append(times, means[0]), append(ratios, means[1]/means[0])
	}
	slices.Sort(times)
	slices.Sort(ratios)
	fmt.Println(times[rounds/2], ratios[rounds/2])
	return errors.Join(err, profiled.Close())
}

// BenchmarkProfile shows what profiling adds to an all-reduce on two processes. Give it -benchtime 501x.
func BenchmarkProfile(b *testing.B) {
	for _, bytes := range []int{64 << 10, 1 << 20, 16 << 20} {
		b.Run(fmt.Sprint(bytes>>10, "KiB"), func(b *testing.B) {
			all := procs.NewJob(b, 2).StartAll("compare")
			for _, r := range all {
				r.Tell(bytes, b.N, b.TempDir())
			}
			var plain, ratio float64
			all[1].Line()
			if _, err := fmt.Sscan(all[0].Line(), &plain, &ratio); err != nil {
				b.Fatal(err)
			}
			procs.Succeed(all...)
			b.ReportMetric(plain, "ns/op")
			b.ReportMetric(100*(ratio-1), "%-added")
		})
	}
}
