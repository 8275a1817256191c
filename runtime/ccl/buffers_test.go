package ccl

import (
	"errors"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/goccl/goccl/runtime/internal/call"
)

type (
	meters float64
	point  struct {
		X, Y meters
		ID   int32
	}
)

func TestWarmCallsOnNamedTypesAllocateNothing(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes a sync.Pool drop items")
	}
	comms, err := InitAll(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	ctx, c := t.Context(), comms[0]
	defer c.Close()
	lengths, points, counts := make([]meters, 4), make([]point, 4), []int{4}
	allocations := testing.AllocsPerRun(100, func() {
		err = errors.Join(err, AllReduce(ctx, c, lengths, lengths, Sum), Broadcast(ctx, c, points, 0), AllToAllV(ctx, c, points, points, counts, counts))
	})
	if err != nil || allocations != 0 {
		t.Errorf("got %v allocations and %v", allocations, err)
	}
}

func BenchmarkWithBuffers(b *testing.B) {
	b.Run("float32", benchmarkWithBuffers[float32])
	b.Run("int", benchmarkWithBuffers[int])
	b.Run("named", benchmarkWithBuffers[meters])
	b.Run("struct", benchmarkWithBuffers[point])
}

func benchmarkWithBuffers[T any](b *testing.B) {
	var args call.Args
	data := make([]T, 4)
	for b.Loop() {
		withBuffers(&args, data, data)
	}
}
