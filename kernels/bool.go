package kernels

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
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

// ones is short enough to stay in the first-level cache, beside a block of the result.
var ones = bytes.Repeat([]byte{1}, 4096)

// andOrBools returns the routine for an "and" or an "or" of bools, or nil if the tier has no assembly.
// The least or the greatest of the bytes is 0 just if the result is false, and the lesser of that and 1 is a valid bool.
func andOrBools(tier tuning.Tier, op dtype.Op) routine {
	least := reduceAssembly(tier, dtype.U8, dtype.Min)
	run := least
	if op == dtype.BitOr || op == dtype.Max {
		run = reduceAssembly(tier, dtype.U8, dtype.Max)
	}
	if run == nil {
		return nil
	}
	return func(a *Args, from, to int) {
		var dst [1]unsafe.Pointer
		srcs := [2]unsafe.Pointer{1: unsafe.Pointer(&ones[0])}
		reduce := Args{Dsts: a.Dsts[:1], Srcs: a.Srcs, Prefetch: a.Prefetch}
		clamp := Args{Dsts: dst[:], Srcs: srcs[:]}
		for from < to {
			n := min(len(ones), to-from)
			run(noescape(&reduce), from, from+n)
			srcs[0] = unsafe.Add(a.Dsts[0], from)
			for _, p := range a.Dsts {
				dst[0] = unsafe.Add(p, from)
				least(noescape(&clamp), 0, n)
			}
			from += n
		}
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
