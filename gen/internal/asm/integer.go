package asm

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

func isSigned(d spec.DType) bool { return d.Kind == "signed" }
func isBool(d spec.DType) bool   { return d.Kind == "bool" }

// integerCombiners maps ops to their arithmetic on d.
func (e *emitter) integerCombiners(d spec.DType) map[string]combiner {
	c := map[string]combiner{
		"sum":    inPlace(bySize(d.Size, e.VPADDB, e.VPADDW, e.VPADDD, e.VPADDQ)),
		"prod":   inPlace(bySize(d.Size, nil, e.VPMULLW, e.VPMULLD, e.VPMULLQ)),
		"min":    inPlace(bySize(d.Size, e.VPMINUB, e.VPMINUW, e.VPMINUD, e.VPMINUQ)),
		"max":    inPlace(bySize(d.Size, e.VPMAXUB, e.VPMAXUW, e.VPMAXUD, e.VPMAXUQ)),
		"bitand": inPlace(e.VANDPS),
		"bitor":  inPlace(e.VORPS),
		"bitxor": inPlace(e.VXORPS),
	}
	if isSigned(d) {
		c["min"] = inPlace(bySize(d.Size, e.VPMINSB, e.VPMINSW, e.VPMINSD, e.VPMINSQ))
		c["max"] = inPlace(bySize(d.Size, e.VPMAXSB, e.VPMAXSW, e.VPMAXSD, e.VPMAXSQ))
	}
	if d.Size == 1 {
		c["prod"] = e.multiplyBytes
	}
	if d.Size == 8 && !e.tier.masks {
		c["prod"] = e.multiplyQuads
		c["min"] = func(v value, acc reg.Register) {
			r := e.register(v)
			e.choose(8, e.quadsLess(d, r, acc), r, acc)
		}
		c["max"] = func(v value, acc reg.Register) {
			r := e.register(v)
			e.choose(8, e.quadsLess(d, acc, r), r, acc)
		}
	}
	return c
}

// multiplyBytes multiplies the even and the odd bytes as 16-bit lanes.
func (e *emitter) multiplyBytes(v value, acc reg.Register) {
	r := e.register(v)
	even := e.apply(e.VANDPS, e.constant(2, 0x00ff), e.apply(e.VPMULLW, r, acc))
	odd := e.apply(e.VPMULLW, e.apply(e.VANDPS, e.constant(2, 0xff00), r), e.shift(e.VPSRLW, 8, acc))
	e.VORPS(even, odd, acc)
}

// multiplyQuads builds 64-bit products from 32-bit ones.
func (e *emitter) multiplyQuads(v value, acc reg.Register) {
	r := e.register(v)
	cross := e.apply(e.VPADDQ,
		e.apply(e.VPMULUDQ, r, e.shift(e.VPSRLQ, 32, acc)),
		e.apply(e.VPMULUDQ, acc, e.shift(e.VPSRLQ, 32, r)))
	e.VPADDQ(e.shift(e.VPSLLQ, 32, cross), e.apply(e.VPMULUDQ, r, acc), acc)
}

func (e *emitter) quadsLess(d spec.DType, a, b reg.Register) reg.Register {
	if !isSigned(d) {
		a, b = e.apply(e.VXORPS, e.constant(8, 1<<63), a), e.apply(e.VXORPS, e.constant(8, 1<<63), b)
	}
	return e.compare(e.VPCMPGTQ, a, b)
}
