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
