package kernels

import (
	"encoding/binary"

	"github.com/goccl/goccl/generated/dtype"
)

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

// forBools makes a routine for uint8 serve bools. It is right if the sources hold only 0 and 1,
// which other languages do not promise, so any other bytes go to the reference. It returns nil for nil.
func forBools(run routine, op dtype.Op) routine {
	if run == nil {
		return nil
	}
	reference := boolReference(op)
	return func(a *Args, from, to int) {
		for _, p := range a.Srcs {
			if !areBools(elements[uint8](p, from, to-from)) {
				reference(a, from, to)
				return
			}
		}
		run(a, from, to)
	}
}

// areBools reports whether every byte is 0 or 1.
func areBools(b []byte) bool {
	var seen uint64
	for ; len(b) >= 32; b = b[32:] {
		seen |= binary.NativeEndian.Uint64(b) | binary.NativeEndian.Uint64(b[8:]) | binary.NativeEndian.Uint64(b[16:]) | binary.NativeEndian.Uint64(b[24:])
	}
	for _, x := range b {
		seen |= uint64(x)
	}
	return seen&^0x0101010101010101 == 0
}
