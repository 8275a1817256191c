//go:build !purego

package kernels

import (
	"golang.org/x/sys/cpu"

	"github.com/goccl/goccl/generated/tuning"
)

const lowest = tuning.AVX2

var best = func() tuning.Tier {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasBMI2 || !x.HasF16C:
		return tuning.Generic
	case !x.HasAVX512F || !x.HasAVX512BW || !x.HasAVX512DQ || !x.HasAVX512VL:
		return tuning.AVX2
	}
	return tuning.AVX512
}()
