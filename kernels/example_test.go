package kernels_test

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
)

func ExampleFor() {
	x, y, z := []float32{1, 2, 3}, []float32{10, 20, 30}, make([]float32, 3)
	sum, _ := kernels.For(kernels.Best(), dtype.F32, dtype.Sum)
	sum.Run(&kernels.Args{
		Dsts:  []unsafe.Pointer{unsafe.Pointer(&x[0]), unsafe.Pointer(&z[0])},
		Srcs:  []unsafe.Pointer{unsafe.Pointer(&x[0]), unsafe.Pointer(&y[0])},
		Count: len(x),
	})
	fmt.Println(x, z)
	// Output: [11 22 33] [11 22 33]
}

func ExampleFromFloat32() {
	values := []float32{0.3, 448, 500}
	narrow := make([]dtype.Float8E4M3, len(values))
	kernels.FromFloat32(narrow, values)
	kernels.ToFloat32(values, narrow)
	fmt.Println(values)
	// Output: [0.3125 448 NaN]
}
