package recovery

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// median reports the median and the worst of trials, each of which has a job of its own.
func median(b *testing.B, trial func() []time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, trial()...)
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}

// job spreads ranks over simulated hosts in blocks.
func job(b *testing.B, size, hosts int, env ...string) *procs.Job {
	var on strings.Builder
	for rank := range size {
		on.WriteByte(byte('a' + rank*hosts/size))
	}
	return procs.Pretending(b, on.String(), env...)
}

// awaitSteadyState lets a job get back to making calls at its usual pace.
func awaitSteadyState(size int) {
	time.Sleep(50*time.Millisecond + time.Duration(size)*5*time.Millisecond)
}

// BenchmarkRecovery measures the time from a kill to the first good 4 KiB all-reduce on the last survivor.
func BenchmarkRecovery(b *testing.B) {
	for _, shape := range [][2]int{{2, 1}, {8, 1}, {32, 1}, {128, 1}, {8, 4}, {32, 4}, {128, 4}} {
		size := shape[0]
		for _, c := range []struct {
			name, role string
			rounds     [][]int
		}{
			{"one", "loop", [][]int{{size / 2}}},
			{"first", "loop", [][]int{{0}}},
			{"two", "loop", [][]int{{1, size - 2}}},
			{"series", "loop", [][]int{{0}, {size - 1}, {1}}},
			{"shrink", "shrinking", [][]int{{size / 2}}},
		} {
			if size == 2 && (c.name == "two" || c.name == "series") {
				continue
			}
			b.Run(fmt.Sprintf("ranks=%d/hosts=%d/%s", size, shape[1], c.name), func(b *testing.B) {
				median(b, func() (times []time.Duration) {
					h := start(b, job(b, size, shape[1], continuingRoles[c.role]), c.role)
					for _, victims := range c.rounds {
						awaitSteadyState(size)
						at := h.signal(syscall.SIGKILL, victims...)
						times = append(times, h.awaitProgress()-at)
					}
					h.finish()
					for _, r := range h.all {
						_ = r.Cmd.Wait()
					}
					return times
				})
			})
		}
	}
}

// BenchmarkDetection measures the time from a signal to the error on the last survivor, with recovery off.
func BenchmarkDetection(b *testing.B) {
	for _, shape := range [][2]int{{8, 1}, {32, 1}, {8, 4}, {32, 4}} {
		for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "stop": syscall.SIGSTOP} {
			b.Run(fmt.Sprintf("%s/ranks=%d/hosts=%d", name, shape[0], shape[1]), func(b *testing.B) {
				median(b, func() []time.Duration {
					h := start(b, job(b, shape[0], shape[1], "GOCCL_TIMEOUT=node=1s", "GOCCL_HEARTBEAT_INTERVAL=100ms"), "loop")
					awaitSteadyState(shape[0])
					at := h.signal(signal, 3)
					took := h.awaitFailure(h.live...) - at
					for _, r := range h.all {
						_ = r.Cmd.Process.Kill()
						_ = r.Cmd.Wait()
					}
					return []time.Duration{took}
				})
			})
		}
	}
}
