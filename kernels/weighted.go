package kernels

import (
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

var weightedReferences = [typeLimit]routine{
	dtype.F16: weightedReference[dtype.Float16](), dtype.BF16: weightedReference[dtype.BFloat16](),
	dtype.F8E4M3: weightedReference[dtype.Float8E4M3](), dtype.F8E5M2: weightedReference[dtype.Float8E5M2](),
}

// WeightedMean returns the kernel that writes (Srcs[0]*Factors[0] + Srcs[1]*Factors[1] + ...) / Divisor
// to every destination. Each step is rounded to float32, and the result to t.
// It reports false if tier is not supported or t is not a narrow float.
func WeightedMean(tier tuning.Tier, t dtype.Type) (Kernel, bool) {
	k, ok := For(tier, t, dtype.Avg)
	if !ok || !t.IsNarrowFloat() {
		return Kernel{}, false
	}
	k.run = weighAssembly(tier, t)
	if k.run == nil {
		k.run = weightedReferences[t]
	}
	return k, true
}

func weightedReference[T dtype.NarrowFloat]() routine {
	f := formatOf(dtype.Of[T]())
	return func(a *Args, from, to int) {
		var block, next [referenceBlock]float32
		var result [referenceBlock]T
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			for i, p := range a.Srcs {
				terms := next[:len(acc)]
				widen(f, terms, elements[T](p, from, len(acc)))
				scale(terms, a.Factors[i])
				if i == 0 {
					copy(acc, terms)
				} else {
					accumulate(dtype.Sum, acc, terms)
				}
			}
			divide(acc, float32(a.divisor()))
			narrow(f, result[:], acc)
			store(a, from, result[:len(acc)])
			from += len(acc)
		}
	}
}
