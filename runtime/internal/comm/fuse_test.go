package comm

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

func TestFusingStopsAtTheFirstDependency(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var memory [200]byte
		var written [len(memory)]bool
		var requests []call.Args
		want := -1
		for i := range rapid.IntRange(1, 20).Draw(t, "calls") {
			count, place := rapid.IntRange(0, 8).Draw(t, "count"), rapid.IntRange(0, len(memory)-9)
			dst, src := place.Draw(t, "dst"), place.Draw(t, "src")
			requests = append(requests, call.Args{
				Collective: tuning.AllReduce, Type: dtype.U8,
				Dst: call.Buffer{Data: unsafe.Pointer(&memory[dst]), Count: count}, Src: call.Buffer{Data: unsafe.Pointer(&memory[src]), Count: count},
			})
			for k := range count {
				if written[src+k] && want < 0 {
					want = i
				}
			}
			for k := range count {
				written[dst+k] = true
			}
		}
		if want < 0 {
			want = len(requests)
		}
		if got := new(fuser).fusible(requests); got != want {
			t.Fatalf("fuses %d calls, want %d", got, want)
		}
	})
}
