//go:build linux

package conformance

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
)

var soakTime = flag.Duration("soak", 0, "how long TestSoak runs")

// soakHosts gives each rank local peers on shared memory and remote peers on TCP.
const soakHosts = "aaaabbbb"

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("make soak runs it")
	}
	acrossProcesses(t, "soak")
}

func soakJobs(n int) []job {
	if n != len(soakHosts) {
		return nil
	}
	return []job{{name: "soak", hosts: soakHosts, run: soak}}
}

// A gauge is something that a leak would raise.
type gauge struct {
	name  string
	slack int // how much it may rise without a leak
	read  func() int
}

var gauges = []gauge{
	{"KiB of heap", 1 << 10, func() int {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 10)
	}},
	// Pages of the pools count once a rank has touched them, which takes long for the last few.
	{"KiB resident", 16 << 10, func() int {
		var size, resident int
		text, _ := os.ReadFile("/proc/self/statm")
		_, _ = fmt.Sscan(string(text), &size, &resident) // 0 fails the test
		return resident * os.Getpagesize() >> 10
	}},
	// The library maps nothing else. Anonymous mappings are Go's and libc's, four for each thread.
	{"shared mappings", 4, func() int {
		text, _ := os.ReadFile("/proc/self/maps")
		return bytes.Count(text, []byte("/memfd:"))
	}},
	// Go keeps as many threads as it has ever needed at once.
	{"threads", 8, func() int {
		entries, _ := os.ReadDir("/proc/self/task")
		return len(entries)
	}},
	{"descriptors", 2, func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}},
	{"goroutines", 2, runtime.NumGoroutine},
}

// soak runs random programs on one communicator. It compares the gauges' medians
// in the second quarter of the time, when all is warm, with those in the last.
func soak(ctx context.Context, c *ccl.Comm) error {
	var readings [4][][]int // by quarter and gauge
	var sampled time.Time
	programs := uint64(0)
	for start := time.Now(); ; programs++ {
		quarter := []int64{int64(4 * time.Since(start) / *soakTime)}
		if err := ccl.Broadcast(ctx, c, quarter, 0); err != nil {
			return err
		}
		if quarter[0] >= 4 {
			break
		}
		if err := randomProgram(*seed+programs, c.Size()).run(ctx, c); err != nil {
			return fmt.Errorf("%w\nreplay with: make soak SEED=%d", err, *seed+programs)
		}
		if q := &readings[quarter[0]]; *q == nil || time.Since(sampled) > *soakTime/200 {
			debug.FreeOSMemory()
			*q, sampled = slices.Grow(*q, len(gauges))[:len(gauges)], time.Now()
			for i, g := range gauges {
				(*q)[i] = append((*q)[i], g.read())
			}
		}
	}
	if readings[1] == nil || readings[3] == nil {
		return errors.New("the time is too short")
	}
	var errs []error
	fmt.Printf("%d programs", programs)
	for i, g := range gauges {
		median := func(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
		before, after := median(readings[1][i]), median(readings[3][i])
		fmt.Printf("; %d to %d %s", before, after, g.name)
		if before == 0 || after > before+g.slack {
			errs = append(errs, fmt.Errorf("the %s went from %d to %d", g.name, before, after))
		}
	}
	fmt.Println()
	return errors.Join(errs...)
}
