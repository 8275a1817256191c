package kernels

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// ToFloat32 converts as many elements as both slices hold, exactly. The slices
// must not overlap.
func ToFloat32[T dtype.NarrowFloat](dst []float32, src []T) { toFloat32(best, dst, src) }

// FromFloat32 converts as many elements as both slices hold, rounding to
// nearest even. A value too large for T becomes an infinity, or NaN if T has
// none. The slices must not overlap.
func FromFloat32[T dtype.NarrowFloat](dst []T, src []float32) { fromFloat32(best, dst, src) }

func toFloat32[T dtype.NarrowFloat](tier tuning.Tier, dst []float32, src []T) {
	t, n := dtype.Of[T](), min(len(dst), len(src))
	if run := widenAssembly(tier, t); run != nil {
		convert(run, dst[:n], src)
		return
	}
	widen(formatOf(t), dst, src[:n])
}

func fromFloat32[T dtype.NarrowFloat](tier tuning.Tier, dst []T, src []float32) {
	t, n := dtype.Of[T](), min(len(dst), len(src))
	if run := narrowAssembly(tier, t); run != nil {
		convert(run, dst[:n], src)
		return
	}
	narrow(formatOf(t), dst, src[:n])
}

func convert[D, S any](run routine, dst []D, src []S) {
	k := Kernel{run: run, size: int32(unsafe.Sizeof(dst[0])), budget: callBytes / int32(dtype.F32.Size())}
	k.Run(&Args{
		Dsts:  []unsafe.Pointer{unsafe.Pointer(unsafe.SliceData(dst))},
		Srcs:  []unsafe.Pointer{unsafe.Pointer(unsafe.SliceData(src))},
		Count: len(dst),
	})
}
