package asm

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A value is a vector, in a register or in memory. Operands are in Go's order
// throughout: the one that may be in memory comes first and the result last.
type value = operand.Op

type instruction func(...operand.Op)

// An emitter writes one file of one tier. Its methods hide how the tiers differ.
type emitter struct {
	*build.Context
	tier tier
	pool map[uint64]operand.Mem
	// held has the constants loaded since the last label. It is nil where they
	// are used too few times to be worth a register.
	held map[uint64]reg.Register
}

// maxHeld is how many constants may be in registers at once.
const maxHeld = 5

func newEmitter(t tier) *emitter {
	e := &emitter{Context: build.NewContext(), tier: t, pool: map[uint64]operand.Mem{}}
	e.ConstraintExpr("!purego")
	return e
}

func (e *emitter) label(name string) {
	clear(e.held)
	e.Label(name)
}

// view returns the narrowest part of v that holds the given bytes.
func view(v value, bytes int) reg.Register {
	switch r := v.(reg.Vec); {
	case bytes <= 16:
		return r.AsX()
	case bytes <= 32:
		return r.AsY()
	default:
		return r.AsZ()
	}
}

func (e *emitter) part(bytes int) reg.Register { return view(e.ZMM(), bytes) }
func (e *emitter) vector() reg.Register        { return e.part(e.tier.bytes) }

// alignedLocal reserves bytes on the stack, aligned to a vector.
func (e *emitter) alignedLocal(bytes int) operand.Mem {
	p := e.GP64()
	e.LEAQ(e.AllocLocal(bytes+e.tier.bytes).Offset(e.tier.bytes), p)
	e.ANDQ(operand.I32(-e.tier.bytes), p)
	return operand.Mem{Base: p}
}

// register returns the whole vector v in a register.
func (e *emitter) register(v value) reg.Register {
	if r, ok := v.(reg.Register); ok {
		return r
	}
	return e.convert(e.VMOVUPS, v, e.tier.bytes)
}

// convert emits an instruction with one input and a result of the given bytes.
func (e *emitter) convert(op instruction, v value, bytes int) reg.Register {
	result := e.part(bytes)
	op(v, result)
	return result
}

// apply returns left op right in a new register.
func (e *emitter) apply(op instruction, right value, left reg.Register) reg.Register {
	result := e.part(int(left.Size()))
	if _, ok := right.(reg.Vec); ok {
		right = view(right, int(left.Size()))
	}
	op(right, left, result)
	return result
}

func (e *emitter) shift(op instruction, bits int, v reg.Register) reg.Register {
	if bits == 0 {
		return v
	}
	return e.apply(op, operand.U8(bits), v)
}

// with returns v op a constant, which has bits in each lane of size bytes.
func (e *emitter) with(op instruction, size int, bits uint64, v reg.Register) reg.Register {
	return e.apply(op, e.constant(size, bits), v)
}

// constant returns a vector with bits in each lane of the given bytes.
func (e *emitter) constant(size int, bits uint64) value {
	for ; size < 8; size *= 2 {
		bits |= bits << (8 * size)
	}
	m, ok := e.pool[bits]
	if !ok {
		m = e.StaticGlobal(fmt.Sprintf("x%016x", bits))
		e.DataAttributes(attr.RODATA | attr.NOPTR)
		for range e.tier.bytes / 8 {
			e.AppendDatum(operand.U64(bits))
		}
		e.pool[bits] = m
	}
	if e.held == nil || e.held[bits] == nil && len(e.held) == maxHeld {
		return m
	}
	if e.held[bits] == nil {
		e.held[bits] = e.register(m)
	}
	return e.held[bits]
}

// compare emits a comparison and returns its outcome, for choose.
func (e *emitter) compare(op instruction, inputs ...operand.Op) reg.Register {
	outcome := e.vector()
	if e.tier.masks {
		outcome = e.K()
	}
	op(append(inputs, outcome)...)
	return outcome
}

// choose overwrites the lanes of v in which outcome is true, which have size bytes.
func (e *emitter) choose(size int, outcome reg.Register, with value, v reg.Register) {
	if e.tier.masks {
		bySize(size, e.VPBLENDMB, e.VPBLENDMW, e.VBLENDMPS, e.VBLENDMPD)(with, v, outcome, v)
	} else {
		bySize(size, e.VPBLENDVB, e.VPBLENDVB, e.VBLENDVPS, e.VBLENDVPS)(outcome, with, v, v)
	}
}

func (e *emitter) upperHalf(v reg.Register) reg.Register {
	half := e.part(e.tier.bytes / 2)
	if e.tier.masks {
		e.VEXTRACTI64X4(operand.U8(1), v, half)
	} else {
		e.VEXTRACTI128(operand.U8(1), v, half)
	}
	return half
}

// split returns the lower and the upper half of v.
func (e *emitter) split(v value) [2]value {
	if m, ok := v.(operand.Mem); ok {
		return [2]value{m, m.Offset(e.tier.bytes / 2)}
	}
	return [2]value{view(v, e.tier.bytes/2), e.upperHalf(v.(reg.Register))}
}

func (e *emitter) joinHalves(lower, upper reg.Register) reg.Register {
	whole := view(lower, e.tier.bytes)
	if e.tier.masks {
		e.VINSERTI64X4(operand.U8(1), upper, whole, whole)
	} else {
		e.VINSERTI128(operand.U8(1), upper, whole, whole)
	}
	return whole
}

// bySize picks the instruction for lanes of 1, 2, 4 or 8 bytes.
func bySize[F any](size int, b, w, d, q F) F {
	return map[int]F{1: b, 2: w, 4: d, 8: q}[size]
}
