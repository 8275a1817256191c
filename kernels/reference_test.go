package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

func supportedTiers() (tiers []tuning.Tier) {
	for _, tier := range tuning.Tiers() {
		if Supported(tier) {
			tiers = append(tiers, tier)
		}
	}
	return tiers
}

func eachReduction(t *testing.T, test func(*testing.T, dtype.Type, dtype.Op)) {
	for _, typ := range dtype.Types() {
		for _, op := range dtype.Ops() {
			if op.Accepts(typ) {
				t.Run(typ.String()+"/"+op.String(), func(t *testing.T) { test(t, typ, op) })
			}
		}
	}
}

func reduction(tier tuning.Tier, t dtype.Type, op dtype.Op) Kernel {
	k, _ := For(tier, t, op)
	return k
}

func pointers(buffers ...[]byte) []unsafe.Pointer {
	ps := make([]unsafe.Pointer, len(buffers))
	for i, b := range buffers {
		ps[i] = unsafe.Pointer(unsafe.SliceData(b))
	}
	return ps
}

// edges returns the bit patterns of t that are edge cases of its arithmetic.
func edges(t dtype.Type) []uint64 {
	sign := uint64(1) << (8*t.Size() - 1)
	bits := []uint64{0, 1, 2, 3, sign - 1, sign - 2, sign >> 1}
	if t.IsFloat() {
		one, overflow := encodeFloat(t, 1), encodeFloat(t, math.Inf(1))
		leastNormal := encodeFloat(t, 2) - one
		bits = append(bits, leastNormal-1, leastNormal, one-1, one, one+1,
			overflow-1, overflow, overflow|1, encodeFloat(t, math.NaN()))
	}
	for _, b := range bits {
		bits = append(bits, b|sign)
	}
	return bits
}

// drawFiller returns a function that fills buffers with a drawn mix of edges,
// any bits and ordinary values. Drawing each element would be too slow.
func drawFiller(t *rapid.T, typ dtype.Type) func([]byte) {
	typ = typ.Part()
	// Among arbitrary bytes, few are false.
	onlyBools := typ == dtype.Bool && rapid.Bool().Draw(t, "valid")
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	edgeShare, anyShare := rapid.IntRange(0, 8).Draw(t, "edge eighths"), rapid.IntRange(0, 8).Draw(t, "any eighths")
	special, size := edges(typ), typ.Size()
	var ordinary [64]uint64
	for i := range ordinary {
		ordinary[i] = uint64(random.Int64N(200) - 100)
		if typ.IsFloat() {
			ordinary[i] = encodeFloat(typ, random.NormFloat64())
		}
	}
	return func(buf []byte) {
		for i := range len(buf) / size {
			bits := random.Uint64()
			if choice := random.Uint32(); int(choice%8) < edgeShare {
				bits = special[bits%uint64(len(special))]
			} else if int(choice/8%8) >= anyShare {
				bits = ordinary[bits%uint64(len(ordinary))]
			}
			if onlyBools {
				bits %= 2
			}
			setBits(buf, size, i, bits)
		}
	}
}

// factors are weights and divisors: mostly the default or a count of ranks.
var factors = rapid.OneOf(rapid.Just(0), rapid.IntRange(1, 20), rapid.IntRange(1, 70000), rapid.IntRange(1, math.MaxInt))

func TestReferenceMatchesOracle(t *testing.T) {
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		rapid.Check(t, func(t *rapid.T) {
			count, fill := rapid.IntRange(0, 2*referenceBlock+1).Draw(t, "count"), drawFiller(t, typ)
			srcs := make([][]byte, rapid.IntRange(1, 5).Draw(t, "sources"))
			for i := range srcs {
				srcs[i] = make([]byte, count*typ.Size())
				fill(srcs[i])
			}
			dst := make([]byte, count*typ.Size())
			a := Args{Dsts: pointers(dst), Srcs: pointers(srcs...), Count: count,
				Weight: factors.Draw(t, "weight"), Divisor: factors.Draw(t, "divisor")}
			reduction(tuning.Generic, typ, op).Run(&a)

			size := typ.Part().Size()
			column := func(i int) (inputs []uint64) {
				for _, src := range srcs {
					inputs = append(inputs, bitsAt(src, size, i))
				}
				return inputs
			}
			for i := range len(dst) / size {
				want := oracle(typ.Part(), op, column(i), a.Weight, a.Divisor)
				if typ.IsComplex() && op == dtype.Prod {
					want = complexProduct(typ.Part(), column(i&^1), column(i|1))[i%2]
				}
				if got := bitsAt(dst, size, i); got != want {
					t.Fatalf("value %d of %#x is %#x, want %#x", i, column(i), got, want)
				}
			}
		})
	})
}

// These cases check the oracle too, against values known from the formats' definitions.
func TestKnownResults(t *testing.T) {
	for _, c := range []struct {
		name            string
		typ             dtype.Type
		op              dtype.Op
		inputs          []uint64
		weight, divisor int
		want            uint64
	}{
		{"rounds once: 2048+1+1", dtype.F16, dtype.Sum, []uint64{0x6800, 0x3c00, 0x3c00}, 0, 0, 0x6801},
		{"ties to even: 256+1", dtype.BF16, dtype.Sum, []uint64{0x4380, 0x3f80}, 0, 0, 0x4380},
		{"keeps subnormals", dtype.BF16, dtype.Sum, []uint64{1, 2}, 0, 0, 3},
		{"scales before narrowing", dtype.F16, dtype.Avg, []uint64{0x7bff, 0x7bff}, 0, 0, 0x7bff},
		{"448+16 stays finite", dtype.F8E4M3, dtype.Sum, []uint64{0x7e, 0x58}, 0, 0, 0x7e},
		{"-448-32 is NaN", dtype.F8E4M3, dtype.Sum, []uint64{0xfe, 0xe0}, 0, 0, 0x7f},
		{"-57344*2 is infinite", dtype.F8E5M2, dtype.Prod, []uint64{0xfb, 0x40}, 0, 0, 0xfc},
		{"adds in order: 2^24+1+1", dtype.F32, dtype.Sum, []uint64{0x4b800000, 0x3f800000, 0x3f800000}, 0, 0, 0x4b800000},
		{"does not fuse", dtype.F32, dtype.Avg, []uint64{0x3f800001, 0xc0400002}, 3, 1, 0},
		{"NaN beats infinity", dtype.F32, dtype.Max, []uint64{0x7f800000, 0xff800001, 0}, 0, 0, 0x7fc00000},
		{"-0 is below +0", dtype.F64, dtype.Min, []uint64{0, 1 << 63, 0}, 0, 0, 1 << 63},
		{"+0 is above -0", dtype.F64, dtype.Max, []uint64{1 << 63, 0, 1 << 63}, 0, 0, 0},
		{"does not wrap", dtype.I8, dtype.Avg, []uint64{100, 101}, 0, 0, 100},
		{"divides toward zero", dtype.I8, dtype.Avg, []uint64{256 - 100, 256 - 101}, 0, 0, 256 - 100},
		{"a sum of 65 bits", dtype.U64, dtype.Avg, []uint64{1<<64 - 1, 1<<64 - 2}, 0, 0, 1<<64 - 2},
		{"a negative sum of 65 bits", dtype.I64, dtype.Avg, []uint64{1 << 63, 1<<63 + 1}, 0, 0, 1<<63 + 1},
		{"more sources than the type can count", dtype.U8, dtype.Avg, slices.Repeat([]uint64{255}, 257), 0, 0, 255},
		{"running mean", dtype.F32, dtype.Avg, []uint64{0x41200000, 0x41f00000}, 3, 4, 0x41700000},
	} {
		if got := oracle(c.typ, c.op, c.inputs, c.weight, c.divisor); got != c.want {
			t.Errorf("%s: the oracle gives %#x, want %#x", c.name, got, c.want)
		}
		size := c.typ.Size()
		var srcs [][]byte
		for i, bits := range c.inputs {
			srcs = append(srcs, make([]byte, size))
			setBits(srcs[i], size, 0, bits)
		}
		for _, tier := range supportedTiers() {
			dst := make([]byte, size)
			a := Args{Dsts: pointers(dst), Srcs: pointers(srcs...), Count: 1, Weight: c.weight, Divisor: c.divisor}
			reduction(tier, c.typ, c.op).Run(&a)
			if got := bitsAt(dst, size, 0); got != c.want {
				t.Errorf("%s: %v gives %#x, want %#x", c.name, tier, got, c.want)
			}
		}
	}
}
