package recovery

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

// cost reads a kind of all-reduce from its input, and prints its median time with recovery off and on. The two alternate.
func cost(ctx context.Context) error {
	var bytes int
	var alloc, inPlace bool
	_, err := fmt.Scan(&bytes, &alloc, &inPlace)
	var comms [2]*ccl.Comm
	for i := 0; err == nil && i < len(comms); i++ {
		comms[i], err = ccl.Init(ctx, ccl.WithParam("GOCCL_RECOVERY_ENABLE", fmt.Sprint(i == 1)))
	}
	both := make([]float32, bytes/2)
	if alloc && err == nil {
		both, err = ccl.Alloc[float32](comms[0], len(both))
	}
	if err != nil {
		return err
	}
	dst, src := both[:bytes/4], both[bytes/4:]
	if inPlace {
		dst = src
	}
	const rounds = 41
	calls := min(max(16<<20/bytes, 2), 1000)
	var times [2][]time.Duration
	for turn := 0; err == nil && turn < 2*rounds; turn++ {
		c := comms[turn%2]
		_, err = timeCall(ctx, c, dst, src, 0) // the other communicator had the caches
		var total time.Duration
		for i := 1; err == nil && i <= calls; i++ {
			var took time.Duration
			took, err = timeCall(ctx, c, dst, src, float32(i))
			total += took
		}
		times[turn%2] = append(times[turn%2], total/time.Duration(calls))
	}
	if err == nil {
		fmt.Printf("%d %d\n", slices.Sorted(slices.Values(times[0]))[rounds/2], slices.Sorted(slices.Values(times[1]))[rounds/2])
	}
	return err
}

// timeCall writes the input and reads the result, or on Alloc memory they would stay in the peers' caches.
func timeCall(ctx context.Context, c *ccl.Comm, dst, src []float32, value float32) (time.Duration, error) {
	for i := range src {
		src[i] = value
	}
	if err := c.Barrier(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	err := ccl.AllReduce(ctx, c, dst, src, ccl.Sum)
	took := time.Since(began)
	if err = errors.Join(err, c.Barrier(ctx)); err != nil {
		return 0, err
	}
	want := value * float32(c.Size())
	if i := slices.IndexFunc(dst, func(got float32) bool { return got != want }); i >= 0 {
		return 0, fmt.Errorf("element %d is %v, want %v", i, dst[i], want)
	}
	return took, nil
}

// BenchmarkCost compares healthy all-reduces with recovery off and on.
func BenchmarkCost(b *testing.B) {
	for _, on := range []string{"aa", "aaaa", "ab"} {
		for _, kind := range []struct {
			name           string
			alloc, inPlace bool
		}{{"slice", false, false}, {"alloc", true, false}, {"slice-in-place", false, true}, {"alloc-in-place", true, true}} {
			for _, bytes := range []int{8, 4 << 10, 64 << 10, 1 << 20, 4 << 20, 32 << 20} {
				if kind.alloc && (on == "ab" || bytes < 1<<20) {
					continue // the memory makes no difference
				}
				b.Run(fmt.Sprintf("%s/%s/%d", on, kind.name, bytes), func(b *testing.B) {
					off, on := measureCost(b, on, bytes, kind.alloc, kind.inPlace)
					b.ReportMetric(off, "ns/op")
					b.ReportMetric(on/off, "on/off")
				})
			}
		}
	}
}

func measureCost(b *testing.B, layout string, bytes int, alloc, inPlace bool) (off, on float64) {
	for b.Loop() {
		all := procs.Pretending(b, layout).StartAll("cost")
		for _, r := range all {
			r.Tell(bytes, alloc, inPlace)
		}
		for _, r := range all {
			var times [2]float64
			if _, err := fmt.Sscan(r.Line(), &times[0], &times[1]); err != nil {
				b.Fatal(err)
			}
			off, on = off+times[0], on+times[1]
		}
		procs.Succeed(all...)
	}
	samples := float64(b.N * len(layout))
	return off / samples, on / samples
}
