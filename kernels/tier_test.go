//go:build unix

package kernels

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

const (
	maxBuffers = 400
	maxBytes   = 8 << 10
)

// A pass is a drawn call. Its buffers are the sources, then any other destinations.
type pass struct {
	args     Args // without the pointers
	size     int
	contents [][]byte
	places   []placement
	sources  int
	dsts     []int // indices of buffers
}

func drawPass(t *rapid.T, typ dtype.Type, maxSources int) pass {
	p := pass{size: typ.Size()}
	most, dsts := maxBytes, rapid.IntRange(1, 3).Draw(t, "destinations")
	p.sources = rapid.IntRange(1, min(9, maxSources)).Draw(t, "sources")
	if rapid.IntRange(0, 15).Draw(t, "many buffers") == 7 {
		most = 3 * blockBytes
		dsts = rapid.IntRange(1, maxBuffers/2).Draw(t, "destinations")
		p.sources = rapid.IntRange(1, maxSources).Draw(t, "sources")
	}
	// Two draws, because each favours small numbers.
	n := rapid.IntRange(0, most/lineBytes-1).Draw(t, "lines")*lineBytes + rapid.IntRange(0, lineBytes).Draw(t, "bytes")
	p.args = Args{Count: n / p.size, Stream: rapid.IntRange(0, dsts).Draw(t, "stream"), Prefetch: rapid.Bool().Draw(t, "prefetch"),
		Weight: factors.Draw(t, "weight"), Divisor: factors.Draw(t, "divisor")}

	buffers := p.sources
	for range dsts {
		i := buffers
		if rapid.Bool().Draw(t, "in place") {
			i = rapid.IntRange(0, p.sources-1).Draw(t, "source")
		} else {
			buffers++
		}
		p.dsts = append(p.dsts, i)
	}
	fill := drawFiller(t, typ)
	for i := range buffers {
		p.contents = append(p.contents, make([]byte, p.args.Count*p.size))
		fill(p.contents[i])
	}
	p.places = rapid.SliceOfN(placements, buffers, buffers).Draw(t, "placements")
	return p
}

// check runs k and requires want in each destination and no change elsewhere.
func (p pass) check(t *rapid.T, arenas []arena, tier tuning.Tier, k Kernel, want []byte) {
	a := p.args
	buffers := make([]guarded, len(p.contents))
	var all []unsafe.Pointer
	for i, content := range p.contents {
		buffers[i] = arenas[i].place(p.places[i], len(content))
		copy(buffers[i].data, content)
		all = append(all, pointers(buffers[i].data)...)
	}
	a.Srcs = slices.Clone(all[:p.sources])
	for _, i := range p.dsts {
		a.Dsts = append(a.Dsts, all[i])
	}
	k.Run(&a)

	for i, b := range buffers {
		expected := p.contents[i]
		if slices.Contains(p.dsts, i) {
			expected = want
		}
		if j := firstDifference(b.data, expected, p.size); j >= 0 {
			t.Fatalf("%v: element %d of buffer %d is %#x, want %#x", tier, j, i, bitsAt(b.data, p.size, j), bitsAt(expected, p.size, j))
		}
		if !b.intact() {
			t.Fatalf("%v wrote outside buffer %d", tier, i)
		}
	}
}

func firstDifference(got, want []byte, size int) int {
	if bytes.Equal(got, want) {
		return -1
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	return i / size
}

// byReference returns the result of one undivided call of the reference implementation.
func byReference(t dtype.Type, op dtype.Op, a Args, srcs ...[]byte) []byte {
	dst := make([]byte, a.Count*t.Size())
	a.Dsts, a.Srcs = pointers(dst), pointers(srcs...)
	reduceReference(t, op)(&a, 0, a.Count)
	return dst
}

func TestTiersMatchReference(t *testing.T) {
	arenas := newArenas(t, maxBuffers, maxBytes)
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		checkGuarded(t, func(t *rapid.T) {
			p := drawPass(t, typ, maxBuffers/2)
			want := byReference(typ, op, p.args, p.contents[:p.sources]...)
			for _, tier := range supportedTiers() {
				p.check(t, arenas, tier, reduction(tier, typ, op), want)
			}
		})
	})
}

// The expected bits come from the float32 references, between conversions.
func TestWeightedMean(t *testing.T) {
	arenas := newArenas(t, maxBuffers, maxBytes)
	testWeightedMean[dtype.Float16](t, arenas)
	testWeightedMean[dtype.BFloat16](t, arenas)
	testWeightedMean[dtype.Float8E4M3](t, arenas)
	testWeightedMean[dtype.Float8E5M2](t, arenas)
	if _, ok := WeightedMean(best, dtype.F32); ok {
		t.Error("float32 has a weighted mean")
	}
}

func testWeightedMean[T dtype.NarrowFloat](t *testing.T, arenas []arena) {
	typ := dtype.Of[T]()
	widened := func(data []byte) []float32 {
		wide := make([]float32, len(data)/typ.Size())
		widen(formatOf(typ), wide, elements[T](pointers(data)[0], 0, len(wide)))
		return wide
	}
	checkGuarded(t, func(t *rapid.T) {
		p := drawPass(t, typ, maxBuffers/2)
		factors := make([]byte, p.sources*p.size)
		drawFiller(t, typ)(factors)
		p.args.Factors = widened(factors)
		if rapid.Bool().Draw(t, "sum") {
			p.args.Divisor = 1
		}
		var products [][]byte
		for i, factor := range p.args.Factors {
			wide := widened(p.contents[i])
			scale(wide, factor)
			products = append(products, elements[byte](unsafe.Pointer(unsafe.SliceData(wide)), 0, 4*len(wide)))
		}
		mean := byReference(dtype.F32, dtype.Avg, Args{Count: p.args.Count, Divisor: p.args.Divisor}, products...)
		want := make([]byte, p.args.Count*p.size)
		narrow(formatOf(typ), elements[T](pointers(want)[0], 0, p.args.Count), elements[float32](pointers(mean)[0], 0, p.args.Count))
		for _, tier := range supportedTiers() {
			k, _ := WeightedMean(tier, typ)
			p.check(t, arenas, tier, k, want)
		}
	})
}

func TestCopy(t *testing.T) {
	arenas := newArenas(t, maxBuffers, maxBytes)
	checkGuarded(t, func(t *rapid.T) {
		p := drawPass(t, dtype.U8, 1)
		for _, tier := range tuning.Tiers() {
			p.check(t, arenas, tier, Copy(tier), p.contents[0])
		}
	})
}

// Random lengths may miss one of a routine's loops, so this test takes every short length.
func TestEveryShortLength(t *testing.T) {
	const most = blockBytes + 2*lineBytes
	arenas := newArenas(t, 3, most)
	x, y := make([]byte, most), make([]byte, most)
	for i := range most {
		x[i], y[i] = byte(i*37), byte(i*i+11)
	}
	sweep := func(t *testing.T, tier tuning.Tier, k Kernel, want []byte) {
		for n := 0; n <= most; n += int(k.size) {
			for _, at := range []placement{0, -1} {
				for _, s := range []struct{ dsts, stream int }{{1, 0}, {2, 0}, {2, 1}} {
					dst, a, b := arenas[0].place(at, n), arenas[1].place(at, n), arenas[2].place(at, n)
					clear(dst.data)
					copy(a.data, x)
					copy(b.data, y)
					k.Run(&Args{Dsts: pointers(dst.data, b.data)[:s.dsts], Srcs: pointers(a.data, b.data), Count: n / int(k.size), Stream: s.stream})
					second := [][]byte{y, want}[s.dsts-1]
					if !bytes.Equal(dst.data, want[:n]) || !bytes.Equal(b.data, second[:n]) || !dst.intact() || !b.intact() {
						t.Fatalf("%v is wrong for %d bytes at %d with %+v", tier, n, at, s)
					}
				}
			}
		}
	}
	for _, tier := range supportedTiers() {
		sweep(t, tier, Copy(tier), x)
	}
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		want := byReference(typ, op, Args{Count: most / typ.Size()}, x, y)
		for _, tier := range supportedTiers() {
			sweep(t, tier, reduction(tier, typ, op), want)
		}
	})
}

func checkTiers(t *testing.T, typ dtype.Type, op dtype.Op, a Args, srcs ...[]byte) {
	t.Helper()
	want := byReference(typ, op, a, srcs...)
	for _, tier := range supportedTiers() {
		got := make([]byte, len(want))
		a.Dsts, a.Srcs = pointers(got), pointers(srcs...)
		reduction(tier, typ, op).Run(&a)
		if i := firstDifference(got, want, typ.Size()); i >= 0 {
			t.Fatalf("%v, divisor %d: element %d is %#x, want %#x", tier, a.Divisor, i, bitsAt(got, typ.Size(), i), bitsAt(want, typ.Size(), i))
		}
	}
}

// This tests every pair of values for one-byte types, and every pair of edges for the others.
func TestPairs(t *testing.T) {
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		values, size := edges(typ.Part()), typ.Part().Size()
		if typ.Size() == 1 {
			values = make([]uint64, 256)
			for i := range values {
				values[i] = uint64(i)
			}
		}
		count := len(values) * len(values)
		x, y := make([]byte, count*size), make([]byte, count*size)
		for i := range count {
			setBits(x, size, i, values[i/len(values)])
			setBits(y, size, i, values[i%len(values)])
		}
		checkTiers(t, typ, op, Args{Count: len(x) / typ.Size()}, x, y)
		if op == dtype.Avg {
			// Only the plain mean of two may take the binary loop.
			for _, f := range []struct{ weight, divisor int }{{1, 2}, {2, 2}, {1, 3}, {0, 1}} {
				checkTiers(t, typ, op, Args{Count: len(x) / typ.Size(), Weight: f.weight, Divisor: f.divisor}, x, y)
			}
		}
	})
}

// Two sources hold every value of a 16-bit float, or every pair of 8-bit ones. A third source
// keeps them out of the binary loop, and the least subnormal in it turns a tie into a near miss.
func TestEveryNarrowFloat(t *testing.T) {
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		if !typ.IsNarrowFloat() {
			return
		}
		const count = 1 << 16
		size := typ.Size()
		x, y, z := make([]byte, count*size), make([]byte, count*size), make([]byte, count*size)
		for i := range count {
			setBits(x, size, i, uint64(i))
			setBits(y, size, i, uint64(i+i>>8))
		}
		checkTiers(t, typ, op, Args{Count: count}, x)
		checkTiers(t, typ, op, Args{Count: count}, x, y)
		for _, third := range []uint64{0, 1, 1<<(8*size-1) | 1, encodeFloat(typ, 1.5)} {
			for i := range count {
				setBits(z, size, i, third)
			}
			checkTiers(t, typ, op, Args{Count: count}, x, y, z)
		}
	})
}

// Assembly divides integers as floats, which would go wrong beside a multiple
// of the divisor if anywhere.
func TestIntegerDivision(t *testing.T) {
	const count = 3 * 4 * 11
	for _, typ := range dtype.Types() {
		if !typ.IsInteger() {
			continue
		}
		t.Run(typ.String(), func(t *testing.T) {
			// All sources but one are equal, and that one differs from them by at most 1.
			common, odd, top := make([]byte, count*typ.Size()), make([]byte, count*typ.Size()), uint64(1)<<(8*typ.Size()-1)
			for i := range count {
				value := []uint64{0, top - 11, top, 2*top - 11}[i/3%4] + uint64(i/12)
				setBits(common, typ.Size(), i, value)
				setBits(odd, typ.Size(), i, value+uint64(i%3)-1)
			}
			for _, sources := range []int{1, 2, 3, 7, 49, 127, 128, 255, 256, 32767, 65535, 65536} {
				checkTiers(t, typ, dtype.Avg, Args{Count: count}, append(slices.Repeat([][]byte{common}, sources-1), odd)...)
			}
		})
	}
}

// Only the pages around element 2^32 are ever backed by memory.
func TestIndicesPast32Bits(t *testing.T) {
	if strconv.IntSize < 64 {
		t.Skip("needs 64-bit addresses")
	}
	const before, after = blockBytes + 3, blockBytes + 77
	middle := math.MaxInt>>31 + 1
	mem, window := reserve(t, 17*middle), max(os.Getpagesize(), 16<<10)
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		size := typ.Size()
		open(t, mem[middle*size-window:][:2*window])
		part := mem[(middle-before)*size : (middle+after)*size]
		for _, tier := range supportedTiers() {
			for i := range part {
				part[i] = byte(i * 29)
			}
			want := byReference(typ, op, Args{Count: before + after}, part, part)
			reduction(tier, typ, op).run(&Args{Dsts: pointers(mem), Srcs: pointers(mem, mem)}, middle-before, middle+after)
			if i := firstDifference(part, want, size); i >= 0 {
				t.Fatalf("%v: element %d is wrong", tier, middle-before+i)
			}
		}
	})
}
