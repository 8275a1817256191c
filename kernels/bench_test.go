package kernels

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
)

// A shape is the buffers of a benchmark. Rates count the bytes of one of them.
type shape struct{ srcs, dsts, stream, bytes int }

func (s shape) run(b *testing.B, name string, k Kernel) {
	const fill = 0x3c // a normal number in every format
	b.Run(fmt.Sprintf("%s/%dto%d/stream%d/%dB", name, s.srcs, s.dsts, s.stream, s.bytes), func(b *testing.B) {
		a := Args{Count: s.bytes / int(k.size), Stream: s.stream}
		buffer := func() unsafe.Pointer {
			buf := make([]byte, s.bytes)
			for i := range buf {
				buf[i] = fill
			}
			return unsafe.Pointer(&buf[0])
		}
		for range s.srcs {
			a.Srcs = append(a.Srcs, buffer())
		}
		for range s.dsts {
			a.Dsts = append(a.Dsts, buffer())
		}
		b.SetBytes(int64(s.bytes))
		for b.Loop() {
			k.Run(&a)
		}
	})
}

func BenchmarkSum(b *testing.B) {
	for _, tier := range supportedTiers() {
		for _, typ := range []dtype.Type{dtype.F32, dtype.BF16, dtype.F16} {
			for _, s := range []shape{
				{2, 1, 0, 8}, {2, 1, 0, 40}, {2, 1, 0, 256}, {2, 1, 0, 4 << 10}, {2, 2, 0, 4 << 10}, {2, 1, 0, 64 << 10},
				{2, 2, 0, 64 << 10}, {8, 1, 0, 16 << 10}, {2, 2, 0, 64 << 20}, {2, 2, 2, 64 << 20},
			} {
				s.run(b, tier.String()+"/"+typ.String(), reduction(tier, typ, dtype.Sum))
			}
		}
	}
}

func BenchmarkEveryReduction(b *testing.B) {
	for _, tier := range supportedTiers() {
		for _, typ := range dtype.Types() {
			for _, op := range dtype.Ops() {
				if k, ok := For(tier, typ, op); ok {
					for _, s := range []shape{{2, 1, 0, 8 << 10}, {4, 1, 0, 4 << 10}} {
						s.run(b, fmt.Sprint(tier, "/", typ, "/", op), k)
					}
				}
			}
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	for _, tier := range supportedTiers() {
		for _, s := range []shape{
			{1, 1, 0, 8}, {1, 1, 0, 256}, {1, 1, 0, 4 << 10}, {1, 1, 0, 64 << 10}, {1, 4, 0, 64 << 10},
			{1, 1, 0, 64 << 20}, {1, 1, 1, 64 << 20},
		} {
			s.run(b, tier.String(), Copy(tier))
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	benchmarkConvert[dtype.Float16](b)
	benchmarkConvert[dtype.BFloat16](b)
	benchmarkConvert[dtype.Float8E4M3](b)
	benchmarkConvert[dtype.Float8E5M2](b)
}

func benchmarkConvert[T dtype.NarrowFloat](b *testing.B) {
	wide, narrow := make([]float32, 4096), make([]T, 4096)
	for i := range wide {
		wide[i] = float32(i%100 - 50)
	}
	b.Run(dtype.Of[T]().String(), func(b *testing.B) {
		b.SetBytes(int64(4 * len(wide)))
		for b.Loop() {
			FromFloat32(narrow, wide)
			ToFloat32(wide, narrow)
		}
	})
}
