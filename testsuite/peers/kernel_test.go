//go:build linux

package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
)

// BenchmarkKernel reports the float32 sum's speed over that of gcc's best loop, taking turns on the same buffers.
func BenchmarkKernel(b *testing.B) {
	path := filepath.Join(b.TempDir(), "sum.so")
	if out, err := exec.Command("gcc", "-O3", "-march=native", "-shared", "-fPIC", "-o", path, "c/sum.c").CombinedOutput(); err != nil {
		b.Fatal(withOutput(err, out))
	}
	library, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		b.Fatal(err)
	}
	var repeat func(dst, a, b unsafe.Pointer, count, times int)
	purego.RegisterLibFunc(&repeat, library, "repeat")
	kernel, _ := kernels.For(kernels.Best(), dtype.F32, dtype.Sum)
	for _, size := range []int{4 << 10, 8 << 10, 64 << 10, 1 << 20} {
		b.Run(formatSize(size), func(b *testing.B) {
			count, times := size/elementSize, 16<<20/size
			memory := slices.Repeat([]float32{1}, 3*count+pageSize*8)
			a := &kernels.Args{Count: count, Dsts: []unsafe.Pointer{unsafe.Pointer(&memory[0])},
				Srcs: []unsafe.Pointer{unsafe.Pointer(&memory[count]), unsafe.Pointer(&memory[2*count])}}
			var ratios []float64
			for b.Loop() {
				start := time.Now()
				repeat(a.Dsts[0], a.Srcs[0], a.Srcs[1], count, times)
				middle := time.Now()
				for range times {
					kernel.Run(a)
				}
				ratios = append(ratios, float64(middle.Sub(start))/float64(time.Since(middle)))
			}
			b.ReportMetric(median(ratios), "of-gcc")
		})
	}
}
