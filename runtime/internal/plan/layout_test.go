package plan

import (
	"testing"

	"github.com/goccl/goccl/generated/dtype"
)

func TestElementsAreTheCallers(t *testing.T) {
	for _, c := range []struct {
		layout Layout
		count  int
		text   string
	}{
		{0, 48, "48 × uint8"},
		{newLayout(arrayForm, uint64(dtype.F64), 24), 2, "2 × [3]float64"},
		{newLayout(listForm, uint64(dtype.F64+1)|uint64(dtype.I8+1)<<typeBits, 16), 3, "3 × {float64, int8}"},
		{newLayout(digestForm, 0xabc, 48), 1, "1 × 48-byte struct with digest 00000abc"},
	} {
		if count, text := Elements(DataWord(48, dtype.U8, 0), c.layout); count != c.count || text != c.text {
			t.Errorf("got %d and %q, want %d and %q", count, text, c.count, c.text)
		}
	}
}

func TestChunksHoldWholeComplexNumbersIfTheyCan(t *testing.T) {
	const capacity = 256
	for chunks := 1; chunks <= capacity/MaxElementSize; chunks++ {
		p := Plan{Chunks: chunks, MessageChunks: chunks}
		g := p.Segmenter(true, 37*MaxElementSize, capacity)
		for i := range g.NumSegments() {
			var s Segment
			g.Segment(&s, i)
			if s.Start%MaxElementSize != 0 || s.Chunk%MaxElementSize != 0 || s.Chunk*chunks > capacity {
				t.Errorf("with %d chunks, segment %d is %+v", chunks, i, s)
			}
		}
	}
}
