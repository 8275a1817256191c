package asm

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// This file multiplies complex numbers. Its routines count in parts, of which they take an even number.

// complexCodec widens float32 parts to two vectors of doubles.
func (e *emitter) complexCodec(part spec.DType) codec {
	c := e.nativeCodec(part)
	if part.Size == 8 {
		return c
	}
	c.widen = func(packed value) (parts []value) {
		for _, v := range e.split(packed) {
			parts = append(parts, e.convert(e.VCVTPS2PD, v, e.tier.bytes))
		}
		return parts
	}
	c.narrow = func(accs []reg.Register) reg.Register {
		packed := e.joinHalves(e.toSingles(accs[0]), e.toSingles(accs[1]))
		e.quiet(4, packed)
		return packed
	}
	return c
}

func (e *emitter) complexReducer(part spec.DType) *reducer {
	if part.Size == 8 {
		return &reducer{add: e.multiplyComplex}
	}
	return &reducer{add: func(v value, acc reg.Register) {
		e.multiplyComplex(v, acc)
		e.VCVTPS2PD(e.toSingles(acc), acc)
	}}
}

func (e *emitter) toSingles(v reg.Register) reg.Register {
	if e.tier.masks {
		return e.convert(e.VCVTPD2PS, v, e.tier.bytes/2)
	}
	return e.convert(e.VCVTPD2PSY, v, e.tier.bytes/2)
}

// multiplyComplex turns the doubles (a, b) of acc and (c, d) of v into (ac - bd, ad + bc).
func (e *emitter) multiplyComplex(v value, acc reg.Register) {
	// Each bit of these picks the first or the second double of a number, for one lane.
	lanes := uint8(1<<(e.tier.bytes/8) - 1)
	seconds, swapped, inOrder := operand.U8(lanes), operand.U8(0x55&lanes), operand.U8(0xaa&lanes)
	r := e.register(v)
	byA := e.apply(e.VMULPD, r, e.convert(e.VMOVDDUP, acc, e.tier.bytes))
	byB := e.apply(e.VMULPD, e.apply(e.VPERMILPD, swapped, r), e.apply(e.VPERMILPD, seconds, acc))
	if e.tier.masks {
		e.VSHUFPD(inOrder, e.apply(e.VADDPD, byB, byA), e.apply(e.VSUBPD, byB, byA), acc)
	} else {
		e.VADDSUBPD(byB, byA, acc)
	}
}
