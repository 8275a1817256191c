//go:build unix

package kernels

import (
	"math"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
)

func TestConversions(t *testing.T) {
	testConversions[dtype.Float16](t)
	testConversions[dtype.BFloat16](t)
	testConversions[dtype.Float8E4M3](t)
	testConversions[dtype.Float8E5M2](t)
}

func testConversions[T dtype.NarrowFloat](t *testing.T) {
	name := dtype.Of[T]().String()
	t.Run(name+"/every value", testEveryValue[T])
	t.Run(name+"/every boundary", testEveryBoundary[T])
	t.Run(name+"/any slices", testAnySlices[T])
}

func testEveryValue[T dtype.NarrowFloat](t *testing.T) {
	src := make([]T, 1<<(8*dtype.Of[T]().Size()))
	for i := range src {
		src[i] = T(i)
	}
	for _, tier := range supportedTiers() {
		dst := make([]float32, len(src))
		toFloat32(tier, dst, src)
		checkWidened(t, tier.String(), dst, src)
	}
}

// Rounding is monotonic, so it is settled by what happens at and beside each
// value and each midpoint.
func testEveryBoundary[T dtype.NarrowFloat](t *testing.T) {
	var src []float32
	add := func(bits uint32) {
		for _, b := range []uint32{bits - 1, bits, bits + 1} {
			src = append(src, math.Float32frombits(b), math.Float32frombits(b^1<<31))
		}
	}
	values := valueSets[dtype.Of[T]()].values
	for i, x := range values[1:] {
		add(math.Float32bits(float32(x)))
		add(math.Float32bits(float32((values[i] + x) / 2)))
	}
	for upper := range uint32(1 << 12) {
		add(upper << 19) // every binade, and NaNs
	}
	for _, tier := range supportedTiers() {
		dst := make([]T, len(src))
		fromFloat32(tier, dst, src)
		checkNarrowed(t, tier.String(), dst, src)
	}
}

func testAnySlices[T dtype.NarrowFloat](t *testing.T) {
	const most = 2 * shortCount
	arenas, typ := newArenas(t, 2, 4*most), dtype.Of[T]()
	checkGuarded(t, func(t *rapid.T) {
		wideBuffer, wide := drawSlice[float32](t, arenas[0], most)
		narrowBuffer, narrow := drawSlice[T](t, arenas[1], most)
		fillWide, fillNarrow := drawFiller(t, dtype.F32), drawFiller(t, typ)
		n := min(len(wide), len(narrow))
		for _, tier := range supportedTiers() {
			fillWide(wideBuffer.data)
			fillNarrow(narrowBuffer.data)
			wideRest, narrowRest := slices.Clone(wideBuffer.data[4*n:]), slices.Clone(narrow[n:])
			fromFloat32(tier, narrow, wide)
			checkNarrowed(t, tier.String(), narrow[:n], wide)
			toFloat32(tier, wide, narrow)
			checkWidened(t, tier.String(), wide[:n], narrow)
			if !wideBuffer.intact() || !narrowBuffer.intact() ||
				!slices.Equal(wideRest, wideBuffer.data[4*n:]) || !slices.Equal(narrowRest, narrow[n:]) {
				t.Fatalf("%v wrote more than %d elements", tier, n)
			}
		}
	})
}

func drawSlice[T dtype.Element](t *rapid.T, a arena, most int) (guarded, []T) {
	n := rapid.OneOf(rapid.IntRange(0, most), rapid.IntRange(most-lineBytes, most)).Draw(t, "length")
	g := a.place(placements.Draw(t, "placement"), n*dtype.Of[T]().Size())
	return g, unsafe.Slice((*T)(pointers(g.data)[0]), n)
}

func checkWidened[T dtype.NarrowFloat](t rapid.TB, tier string, dst []float32, src []T) {
	for i, x := range dst {
		want := encodeFloat(dtype.F32, decodeFloat(dtype.Of[T](), uint64(src[i])))
		if got := math.Float32bits(x); uint64(got) != want {
			t.Fatalf("%s widens %#x to %#x, want %#x", tier, src[i], got, want)
		}
	}
}

func checkNarrowed[T dtype.NarrowFloat](t rapid.TB, tier string, dst []T, src []float32) {
	for i, got := range dst {
		if want := encodeFloat(dtype.Of[T](), float64(src[i])); uint64(got) != want {
			t.Fatalf("%s narrows %#x to %#x, want %#x", tier, math.Float32bits(src[i]), got, want)
		}
	}
}
