package asm

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// floatCombiners maps ops to their arithmetic on floats of 4 or 8 bytes.
func (e *emitter) floatCombiners(size int) map[string]combiner {
	// The CPU's minimum and maximum return one fixed operand when either is NaN
	// or both are zero. Asking both ways round yields both, to merge by bits.
	bothWays := func(op, merge instruction, v, acc reg.Register) {
		merge(e.apply(op, v, acc), e.apply(op, acc, v), acc)
	}
	return map[string]combiner{
		"sum":  inPlace(bySize(size, nil, nil, e.VADDPS, e.VADDPD)),
		"prod": inPlace(bySize(size, nil, nil, e.VMULPS, e.VMULPD)),
		"min": func(v value, acc reg.Register) {
			bothWays(bySize(size, nil, nil, e.VMINPS, e.VMINPD), e.VORPS, e.register(v), acc)
		},
		"max": func(v value, acc reg.Register) {
			r := e.register(v)
			isNaN := e.eitherNaN(size, r, acc)
			bothWays(bySize(size, nil, nil, e.VMAXPS, e.VMAXPD), e.VANDPS, r, acc)
			e.choose(size, isNaN, e.nan(size), acc)
		},
	}
}

func (e *emitter) eitherNaN(size int, a, b reg.Register) reg.Register {
	const unordered = 3
	return e.compare(bySize(size, nil, nil, e.VCMPPS, e.VCMPPD), operand.U8(unordered), a, b)
}

func (e *emitter) nan(size int) value {
	if size == 4 {
		return e.constant(size, 0x7fc00000)
	}
	return e.constant(size, 0x7ff8000000000000)
}

// quiet replaces each NaN in v with the positive quiet one. Which sign and
// payload arithmetic yields differs between CPUs and operand orders.
func (e *emitter) quiet(size int, v reg.Register) {
	e.choose(size, e.eitherNaN(size, v, v), e.nan(size), v)
}

// single returns a vector with x in each lane.
func (e *emitter) single(x float32) value { return e.constant(4, uint64(math.Float32bits(x))) }

// times returns the float32 lanes of v multiplied by factor.
func (e *emitter) times(factor float32, v reg.Register) reg.Register {
	if factor == 1 {
		return v
	}
	return e.apply(e.VMULPS, e.single(factor), v)
}

// spreadFloat converts the integer n to a float in every lane.
func (e *emitter) spreadFloat(size int, n reg.Register) reg.Register {
	x := e.XMM()
	e.VMOVQ(n, x) // so that the conversion does not wait for the last writer of x
	if size == 4 {
		e.VCVTSI2SSQ(n, x, x)
		return e.convert(e.VBROADCASTSS, x, e.tier.bytes)
	}
	e.VCVTSI2SDQ(n, x, x)
	return e.convert(e.VBROADCASTSD, x, e.tier.bytes)
}

func (e *emitter) floatDivider(size int, divisor reg.Register) func(reg.Register) {
	by := e.spreadFloat(size, divisor)
	return func(acc reg.Register) { bySize(size, nil, nil, e.VDIVPS, e.VDIVPD)(by, acc, acc) }
}
