package comm

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

func TestFusingStopsAtTheFirstDependency(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var memory [200]byte
		var written [len(memory)]bool
		var requests []Request
		want := -1
		for i := range rapid.IntRange(1, 20).Draw(t, "calls") {
			count, place := rapid.IntRange(0, 8).Draw(t, "count"), rapid.IntRange(0, len(memory)-9)
			dst, src := place.Draw(t, "dst"), place.Draw(t, "src")
			requests = append(requests, Request{
				Collective: tuning.AllReduce, Type: dtype.U8,
				Dst: Buffer{unsafe.Pointer(&memory[dst]), count}, Src: Buffer{unsafe.Pointer(&memory[src]), count},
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
