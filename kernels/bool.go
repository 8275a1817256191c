package kernels

import "github.com/goccl/goccl/generated/dtype"

// boolReference takes any byte but 0 as true, and writes only 0 and 1.
func boolReference(op dtype.Op) routine {
	return func(a *Args, from, to int) {
		var block, next [referenceBlock]uint8
		for from < to {
			acc := block[:min(referenceBlock, to-from)]
			toBools(acc, elements[uint8](a.Srcs[0], from, len(acc)))
			for _, p := range a.Srcs[1:] {
				toBools(next[:], elements[uint8](p, from, len(acc)))
				accumulateIntegers(op, acc, next[:])
			}
			store(a, from, acc)
			from += len(acc)
		}
	}
}

func toBools(dst, src []uint8) {
	for i, x := range src {
		dst[i] = min(x, 1)
	}
}
