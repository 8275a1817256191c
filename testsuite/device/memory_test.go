//go:build linux

package device

import (
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/oracle"
)

var copies = role("copies", func(s *rankState) {
	s.join()
	const n = 100_003
	at, own := get(s.d.Alloc(8*n)), get(s.d.NewStream())
	for round, stream := range []device.Stream{0, own} {
		sent, got := make([]float64, n), make([]float64, n)
		for i := range sent {
			sent[i] = float64(i + round)
		}
		onNewThread(func() { must(device.Upload(s.d, at, sent, stream)) })
		// Both calls block, so neither the slice nor the stream matters afterwards.
		patch := []float64{-1, -2}
		must(device.Upload(s.d, at+8*5, patch, stream))
		copy(sent[5:], patch)
		clear(patch)
		onNewThread(func() { must(device.Download(s.d, got, at, own-stream)) })
		must(oracle.Same("the copy", got, sent))

		must(device.Upload[int8](s.d, 0, nil, stream))
		must(device.Download[int8](s.d, nil, 0, stream))
	}
	wantCode(errorOf(s.d.Alloc(-1)), errcode.InvalidArgument)
	wantCode(errorOf(s.d.Alloc(1<<50)), errcode.OutOfMemory, "out of memory")
	must(s.d.Free(get(s.d.Alloc(0))))
	onNewThread(func() { must(s.d.CloseStream(own)) })
	onNewThread(func() { must(s.d.Free(at)) })
})

func TestCUDAMemory(t *testing.T) {
	t.Parallel()
	run(t, staged.job(t, "a", deviceKey+"=cuda:1"), copies)
}

var misusesMemory = role("misuses memory", func(s *rankState) {
	s.join()
	at, stream := get(s.d.Alloc(8)), get(s.d.NewStream())
	refused := func(err error, phrase string) { wantCode(err, errcode.UnhandledSystem, phrase) }
	wantCode(device.Upload(s.d, at, make([]int32, 3), stream), errcode.InvalidArgument)
	wantCode(device.Download(s.d, make([]int32, 1), 0, stream), errcode.InvalidArgument)
	doubles.Inject("cuStreamSynchronize:700")
	refused(device.Download(s.d, make([]int32, 2), at, stream), "illegal memory access")
	must(s.d.CloseStream(stream))
	refused(s.d.Synchronize(stream), "invalid resource handle")
	must(s.d.Free(at))
	wantCode(s.d.Free(at), errcode.InvalidArgument, "cuMemFree")
	equal("allocations", doubles.Allocations(), 0)
})

func TestDriverErrorsAreReturned(t *testing.T) {
	t.Parallel()
	run(t, staged.job(t, "a"), misusesMemory)
}

var lacksMemory = role("lacks memory", func(s *rankState) {
	s.join()
	for _, err := range []error{
		errorOf(s.d.Alloc(1)), s.d.Free(8), errorOf(s.d.NewStream()), s.d.CloseStream(8),
		device.Upload(s.d, 8, []int8{1}, 0), device.Download(s.d, []int8{1}, 8, 0),
	} {
		wantCode(err, errcode.Unsupported)
	}
})

func TestOnlyCUDAHasMemoryCalls(t *testing.T) {
	each(t, pick(vendors[1:]), func(t *testing.T, v target) { run(t, v.job(t, "a"), lacksMemory) })
}
