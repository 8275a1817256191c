//go:build linux

package device

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// bareNCCL makes a communicator of one rank without goccl, on this thread's device. It returns
// a function that enqueues a sum of one int32.
func bareNCCL(dst, src device.Address, s device.Stream) func() {
	const ncclInt32, ncclSum = 2, 0
	type uniqueID struct{ Words [16]uint64 }
	library := get(purego.Dlopen(get(device.Load(backend.NCCL)).Path, purego.RTLD_NOW|purego.RTLD_LOCAL))
	var getID func(*uniqueID) int32
	var initRank func(comm *uintptr, n int32, id uniqueID, rank int32) int32
	purego.RegisterLibFunc(&getID, library, "ncclGetUniqueId")
	purego.RegisterLibFunc(&initRank, library, "ncclCommInitRank")
	allReduce := get(purego.Dlsym(library, "ncclAllReduce"))

	var id uniqueID
	var comm uintptr
	equal("ncclGetUniqueId", getID(&id), 0)
	equal("ncclCommInitRank", initRank(&comm, 1, id, 0), 0)
	args := []uintptr{uintptr(src), uintptr(dst), 1, ncclInt32, ncclSum, comm, uintptr(s)}
	return func() {
		result, _, _ := purego.SyscallN(allReduce, args...)
		equal("ncclAllReduce", int32(result), 0)
	}
}

// batchSize calls are timed at once. They are few enough for the stream to take without blocking.
const batchSize = 100

// The rank reads a number of calls. It prints the median time of a call through goccl, and of one straight to NCCL.
var measures = connectedRole("measures", func(s *rankState) {
	var calls int
	get(fmt.Scan(&calls))
	runtime.LockOSThread()
	src, dst, bareDst := s.newBuffer(7), s.newBuffer(0), s.newBuffer(0)
	variants := [2]func(){
		func() { must(s.comm.AllReduce(dst.at, src.at, 1, dtype.I32, ccl.Sum, s.stream)) },
		bareNCCL(bareDst.at, src.at, s.stream),
	}
	var times [2][]time.Duration
	for round := range calls/batchSize + 3 {
		for turn := range variants {
			variant := (round + turn) % 2
			began := time.Now()
			for range batchSize {
				variants[variant]()
			}
			times[variant] = append(times[variant], time.Since(began))
			must(s.wait())
		}
	}
	s.wantValues(dst, 7)
	s.wantValues(bareDst, 7)
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return float64(all[len(all)/2]) / batchSize
	}
	fmt.Println(median(times[0]), median(times[1]))
})

// measure returns the nanoseconds that it takes to enqueue a call through goccl, and straight to NCCL.
func measure(t testing.TB, j *procs.Job, calls int) (through, bare float64) {
	t.Helper()
	r := j.Start(0, measures)
	r.Tell(calls)
	line := r.Line()
	if _, err := fmt.Sscan(line, &through, &bare); err != nil {
		t.Fatalf("%s said %q", r.Name, line)
	}
	finish(t, r)
	return through, bare
}

func TestBothMeasuredCallsGiveTheSum(t *testing.T) {
	t.Parallel()
	measure(t, nccl.job(t, "a"), batchSize)
}

// BenchmarkCall compares an all-reduce through goccl with a call of NCCL's own symbol, in alternating batches.
func BenchmarkCall(b *testing.B) {
	for _, on := range []string{"double", "gpu"} {
		b.Run(on, func(b *testing.B) {
			var j *procs.Job
			if on == "gpu" {
				j = nccl.onGPU(b, "a")
			} else {
				j = nccl.job(b, "a")
			}
			// Starting the rank would otherwise use up the time, and leave few calls.
			through, bare := measure(b, j, max(b.N, 100_000))
			b.ReportMetric(through, "ns/op")
			b.ReportMetric(bare, "nccl-ns/op")
			b.ReportMetric(through-bare, "extra-ns/op")
		})
	}
}
