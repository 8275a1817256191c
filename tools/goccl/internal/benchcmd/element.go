package benchcmd

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
)

// element is all that depends on a Go type, so that the rest handles bytes.
type element struct {
	dtype.Type
	caller     caller
	newPattern func(op operation, rank, ranks, terms int) *pattern
}

// elements has every integer and float, in the order that a sweep takes them.
var elements = []*element{
	newElement[int8](integerPattern[int8]),
	newElement[uint8](integerPattern[uint8]),
	newElement[int16](integerPattern[int16]),
	newElement[uint16](integerPattern[uint16]),
	newElement[int32](integerPattern[int32]),
	newElement[uint32](integerPattern[uint32]),
	newElement[int64](integerPattern[int64]),
	newElement[uint64](integerPattern[uint64]),
	narrowElement[dtype.Float8E4M3](),
	narrowElement[dtype.Float8E5M2](),
	narrowElement[dtype.Float16](),
	narrowElement[dtype.BFloat16](),
	wideElement[float32](),
	wideElement[float64](),
}

func newElement[T dtype.Element](newPattern func(op operation, rank, ranks, terms int) *pattern) *element {
	return &element{Type: dtype.Of[T](), caller: callerOf[T]{}, newPattern: newPattern}
}

func wideElement[T float32 | float64]() *element {
	return newElement[T](floatFormat[T]{
		narrow: func(x float64) T { return T(x) },
		widen:  func(x T) float64 { return float64(x) },
	}.pattern)
}

func narrowElement[T dtype.NarrowFloat]() *element {
	return newElement[T](floatFormat[T]{
		narrow: func(x float64) T {
			var out [1]T
			kernels.FromFloat32(out[:], []float32{float32(x)})
			return out[0]
		},
		widen: func(x T) float64 {
			var out [1]float32
			kernels.ToFloat32(out[:], []T{x})
			return float64(out[0])
		},
	}.pattern)
}

// view returns buf's memory as elements of type To, for which it must be aligned.
func view[To, From dtype.Element](buf []From) []To {
	size := uintptr(len(buf)) * unsafe.Sizeof(From(0))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(buf))), size/unsafe.Sizeof(To(0)))
}
