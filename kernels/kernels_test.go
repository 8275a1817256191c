package kernels

import (
	"math"
	"reflect"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

func TestFor(t *testing.T) {
	if !Supported(tuning.Generic) || !Supported(Best()) || Supported(Best()+1) {
		t.Errorf("the supported tiers are %v, but the best is %v", supportedTiers(), Best())
	}
	for tier := range tuning.Tier(tierLimit + 1) {
		for typ := range dtype.Type(typeLimit + 1) {
			for op := range dtype.Op(opLimit + 1) {
				_, ok := For(tier, typ, op)
				if want := Supported(tier) && op.Accepts(typ); ok != want {
					t.Errorf("For(%v, %v, %v) reports %t", tier, typ, op, ok)
				}
				if ok && tier != tuning.Generic && reduceFast(tier, typ, op) == nil {
					t.Errorf("%v has no assembly for %v of %v", tier, op, typ)
				}
			}
		}
	}
}

func TestCallsAreBoundedAndCoverEverything(t *testing.T) {
	memory := make([]byte, 2*lineBytes)
	rapid.Check(t, func(t *rapid.T) {
		typ, op := rapid.SampledFrom(dtype.Types()).Draw(t, "type"), rapid.SampledFrom([]dtype.Op{dtype.Sum, dtype.Avg}).Draw(t, "op")
		if typ == dtype.Bool {
			op = dtype.BitOr
		}
		k := reduction(Best(), typ, op)
		a := Args{
			Dsts:  pointers(memory[rapid.IntRange(0, lineBytes).Draw(t, "offset"):]),
			Srcs:  make([]unsafe.Pointer, rapid.IntRange(1, 1000).Draw(t, "sources")),
			Count: rapid.IntRange(0, 1<<20).Draw(t, "count"),
		}
		if len(a.Srcs) <= 2 && rapid.Bool().Draw(t, "huge") {
			a.Count += math.MaxInt >> 32
		}
		before, done, size := a, 0, int(k.size)
		k.run = func(a *Args, from, to int) {
			if from != done || to < from {
				t.Fatalf("after %d elements comes %d to %d", done, from, to)
			}
			if n := (to - from) * size; n > blockBytes && n*(len(a.Srcs)+1) > callBytes {
				t.Fatalf("one call takes %d bytes of each buffer", n)
			}
			if address := uintptr(a.Dsts[0]) + uintptr(from*size); from > 0 && address%uintptr(size) == 0 && address%lineBytes != 0 {
				t.Fatalf("a later call starts at %#x", address)
			}
			done = to
		}
		k.Run(&a)
		if done != a.Count || !reflect.DeepEqual(a, before) {
			t.Fatalf("did %d elements of %+v, which is now %+v", done, before, a)
		}
	})
}

func TestNothingEscapes(t *testing.T) {
	for _, tier := range supportedTiers() {
		for _, count := range []int{2, 2 * shortCount} {
			allocations := testing.AllocsPerRun(10, func() {
				var wide, other [2 * shortCount]float32
				var narrow [2 * shortCount]dtype.BFloat16
				a := Args{
					Dsts:  []unsafe.Pointer{unsafe.Pointer(&other)},
					Srcs:  []unsafe.Pointer{unsafe.Pointer(&wide), unsafe.Pointer(&other)},
					Count: count,
				}
				for _, typ := range []dtype.Type{dtype.F32, dtype.BF16, dtype.I32} {
					reduction(tier, typ, dtype.Avg).Run(&a)
				}
				reduction(tier, dtype.Bool, dtype.BitOr).Run(&a)
				Copy(tier).Run(&a)
				FromFloat32(narrow[:count], wide[:])
				ToFloat32(wide[:count], narrow[:])
			})
			if allocations != 0 {
				t.Errorf("%v allocates %v times for %d elements", tier, allocations, count)
			}
		}
	}
}
