package asm

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/spec"
)

// specialCodes returns the largest magnitude that is not NaN, and the positive quiet NaN.
func specialCodes(f spec.Format) (largest, nan uint64) {
	sign := uint64(1) << (f.ExponentBits + f.MantissaBits)
	if !f.Infinities {
		return sign - 2, sign - 1
	}
	infinity := sign - 1<<f.MantissaBits
	return infinity, infinity | 1<<(f.MantissaBits-1)
}

// keyCodec turns narrow floats into signed integers of the same size, whose minimum or maximum is
// that of the floats. Inverting the magnitudes of negative floats puts them in order, with NaNs at
// both ends. Adding an offset then wraps the NaNs at the losing end round to the winning one.
func (e *emitter) keyCodec(d spec.DType, op spec.Op) codec {
	size, all := d.Size, uint64(1)<<(8*d.Size)-1
	largest, nan := specialCodes(*d.Format)
	add, subtract := bySize(size, e.VPADDB, e.VPADDW, nil, nil), bySize(size, e.VPSUBB, e.VPSUBW, nil, nil)
	greater := bySize(size, e.VPCMPGTB, e.VPCMPGTW, nil, nil)
	invertNegatives := func(v reg.Register) reg.Register {
		e.choose(size, e.compare(greater, v, e.register(e.constant(size, 0))), e.with(e.VXORPS, size, all>>1, v), v)
		return v
	}
	offset := all>>1 - largest // the number of NaNs of each sign
	if op.Name == "max" {
		offset = -offset & all
	}
	return codec{
		size:  size,
		lanes: e.tier.bytes / size,
		widen: func(packed value) []value {
			return []value{e.with(add, size, offset, invertNegatives(e.register(packed)))}
		},
		narrow: func(accs []reg.Register) reg.Register {
			var isNaN reg.Register
			if op.Name == "max" {
				isNaN = e.compare(greater, e.constant(size, (largest+offset)&all), accs[0])
			} else {
				isNaN = e.compare(greater, accs[0], e.register(e.constant(size, (^largest+offset)&all)))
			}
			result := invertNegatives(e.with(subtract, size, offset, accs[0]))
			e.choose(size, isNaN, e.constant(size, nan), result)
			return result
		},
	}
}
