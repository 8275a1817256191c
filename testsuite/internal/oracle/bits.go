package oracle

import (
	"bytes"
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
)

// Same returns an error that shows the first element whose bits differ, if one does.
func Same[T any](name string, got, want []T) error {
	if len(got) != len(want) {
		return fmt.Errorf("%s has %d elements, want %d", name, len(got), len(want))
	}
	if bytes.Equal(Raw(got), Raw(want)) {
		return nil
	}
	i := 0
	for bytes.Equal(Raw(got[i:i+1]), Raw(want[i:i+1])) {
		i++
	}
	return fmt.Errorf("%s[%d] is %v, want %v", name, i, got[i], want[i])
}

// Raw returns the bytes that s occupies.
func Raw[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// typed undoes Raw.
func typed[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(*new(T))))
}

// Narrow rounds values to T.
func Narrow[T dtype.NarrowFloat](values ...float32) []T {
	out := make([]T, len(values))
	kernels.FromFloat32(out, values)
	return out
}

// Widen converts values exactly.
func Widen[T dtype.NarrowFloat](values ...T) []float32 {
	out := make([]float32, len(values))
	kernels.ToFloat32(out, values)
	return out
}
