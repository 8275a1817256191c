package call

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// The batches are on both sides of the size below which checkOverlaps does not sort.
func TestOverlapCheckAgreesWithCountingEachByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var memory [64]byte
		var reads, writes [len(memory)]int
		var b Batch
		for range rapid.IntRange(1, 8).Draw(t, "calls") {
			count := rapid.IntRange(0, 8).Draw(t, "count")
			at := rapid.IntRange(0, len(memory)-9).Draw(t, "at")
			send := rapid.Bool().Draw(t, "send")
			a := Args{Collective: tuning.Recv, Type: dtype.U8, Src: Buffer{unsafe.Pointer(&memory[at]), count}}
			if send {
				a.Collective = tuning.Send
			}
			b.PointToPoint = append(b.PointToPoint, a)
			for i := at; i < at+count; i++ {
				if send {
					reads[i]++
				} else {
					writes[i]++
				}
			}
		}
		races := false
		for i := range memory {
			races = races || writes[i] > 0 && reads[i]+writes[i] > 1
		}
		if err := b.checkOverlaps(); (err != nil) != races {
			t.Fatalf("the check says %v, and whether calls race is %v", err, races)
		}
	})
}
