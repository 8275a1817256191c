package comm

import (
	"sync"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// BenchmarkSplit is for profiles of a split, one call and a close. testsuite/peers times them between processes.
func BenchmarkSplit(b *testing.B) {
	comms, err := InitAll(b.Context(), 2, Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	var ranks sync.WaitGroup
	for _, c := range comms {
		ranks.Go(func() {
			defer c.Close()
			data := call.Buffer{Data: unsafe.Pointer(new([2]float32)), Count: 2}
			sum := call.Args{Collective: tuning.AllReduce, Type: dtype.F32, Op: dtype.Sum, Dst: data, Src: data}
			for range b.N {
				child, err := c.Split(b.Context(), 0, 0)
				if err == nil {
					err = child.Do(b.Context(), &sum)
				}
				if closeErr := child.Close(); err != nil || closeErr != nil {
					b.Error(err, closeErr)
					return
				}
			}
		})
	}
	ranks.Wait()
}
