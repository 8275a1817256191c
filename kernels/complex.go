package kernels

import (
	"github.com/goccl/goccl/generated/dtype"
)

// byParts makes a routine that counts in floats serve complex numbers.
// It returns nil for nil.
func byParts(run routine) routine {
	if run == nil {
		return nil
	}
	return func(a *Args, from, to int) { run(a, 2*from, 2*to) }
}

// complexReference takes the type of the parts.
func complexReference[T float](op dtype.Op) routine {
	if op != dtype.Prod {
		return byParts(floatReference[T](op))
	}
	return byParts(func(a *Args, from, to int) {
		var block [referenceBlock]T
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			copy(acc, elements[T](a.Srcs[0], from, len(acc)))
			for _, p := range a.Srcs[1:] {
				multiplyComplex(acc, elements[T](p, from, len(acc)))
			}
			quietNaNs(acc)
			store(a, from, acc)
			from += len(acc)
		}
	})
}

// multiplyComplex multiplies pairs of parts as Go does: in float64, with one rounding to T.
// The conversions of the products forbid a fused multiply-add, whose bits would depend on the architecture.
func multiplyComplex[T float](acc, src []T) {
	for i := 0; i+1 < len(acc); i += 2 {
		a, b := float64(acc[i]), float64(acc[i+1])
		c, d := float64(src[i]), float64(src[i+1])
		acc[i] = T(float64(a*c) - float64(b*d))
		acc[i+1] = T(float64(a*d) + float64(b*c))
	}
}
