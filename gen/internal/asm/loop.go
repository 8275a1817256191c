package asm

import (
	"go/token"
	"go/types"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// wordBytes is the size of the smallest messages that are common. A load of
// exactly that size takes its data from a store that is still in flight, where
// a masked load waits for it and may touch the next cache line.
const wordBytes = 8

// A loop writes one routine as a series of steps, each of which takes fewer
// elements than the one before. A step reads all sources, then writes all
// destinations.
type loop struct {
	*emitter
	in, out codec
	reducer *reducer // nil takes the first source alone

	args, index, left reg.Register
	srcs, srcCount    reg.Register
	dsts, dstCount    reg.Register
}

// A step takes whole vectors, or a part of one: so many elements, or those that
// a mask selects.
type step struct {
	name     string
	vectors  int
	elements int
	mask     reg.Register
	streams  bool
}

// signature is that of the type routine in package kernels.
func signature() *gotypes.Signature {
	pkg := types.NewPackage("kernels", "kernels")
	args := types.NewNamed(types.NewTypeName(token.NoPos, pkg, "Args", nil), types.NewStruct(nil, nil), nil)
	params := types.NewTuple(
		types.NewParam(token.NoPos, pkg, "a", types.NewPointer(args)),
		types.NewParam(token.NoPos, pkg, "from", types.Typ[types.Int]),
		types.NewParam(token.NoPos, pkg, "to", types.Typ[types.Int]),
	)
	return gotypes.NewSignature(pkg, types.NewSignatureType(nil, nil, nil, params, nil, false))
}

// field addresses a field of Args by the name that go_asm.h gives it.
func (l *loop) field(name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: "Args_" + name}, Base: l.args}
}

func (l *loop) word(v operand.Op) reg.Register {
	r := l.GP64()
	l.MOVQ(v, r)
	return r
}

func (l *loop) slice(name string) (data, length reg.Register) {
	return l.word(l.field(name)), l.word(l.field(name).Offset(8))
}

// positive returns a field of Args, or otherwise if it is not above zero.
func (l *loop) positive(name string, otherwise reg.Register) reg.Register {
	r := l.word(l.field(name))
	l.TESTQ(r, r)
	l.CMOVQLE(otherwise, r)
	return r
}

func (e *emitter) routine(r *routine, name string) (err error) {
	e.Function(name)
	e.Attributes(attr.NOSPLIT)
	e.Signature(signature())
	l := &loop{emitter: e}
	if l.in, l.out, err = e.codecs(r); err != nil {
		return err
	}
	l.args = e.Load(e.Param("a"), e.GP64())
	l.index = e.Load(e.Param("from"), e.GP64())
	l.left = e.Load(e.Param("to"), e.GP64())
	e.SUBQ(l.index, l.left)
	l.dsts, l.dstCount = l.slice("Dsts")
	if r.combines() {
		l.srcs, l.srcCount = l.slice("Srcs")
		if l.reducer, err = l.newReducer(r); err != nil {
			return err
		}
	} else {
		l.srcs = l.word(l.field("Srcs"))
	}
	l.steps(r)
	return nil
}

func (l *loop) steps(r *routine) {
	lanes, unroll := l.in.lanes, r.unroll()
	l.jumpIfFewer(lanes, "tail")
	if r.hasPairLoop() {
		l.pairs()
	}
	if binary := l.newBinaryReducer(r); binary != nil {
		l.binaryLoop(r, binary)
		l.jumpIfFewer(unroll*lanes, "fence")
	} else if unroll > 1 {
		l.jumpIfFewer(unroll*lanes, "vector")
	}
	l.repeat(step{name: "block", vectors: unroll, streams: true}, l.step)
	l.label("fence")
	l.CMPQ(l.field("Stream"), operand.U8(0))
	l.JLE(operand.LabelRef("fenced"))
	l.SFENCE()
	l.label("fenced")
	if unroll > 1 {
		l.jumpIfFewer(lanes, "tail")
		l.repeat(step{name: "vector", vectors: 1}, l.step)
	}

	l.label("tail")
	var exact []step
	least := 1
	if r.isComplex() {
		least = 2
	}
	if n := wordBytes / l.in.size; n > least && n < lanes && l.in.size == l.out.size {
		exact = append(exact, step{name: "word", vectors: 1, elements: n})
	}
	exact = append(exact, step{name: "element", vectors: 1, elements: least})
	switch {
	case !l.tier.masks:
		l.exactTail(exact)
	case r.hot():
		l.maskedTail(exact)
	default:
		l.maskedTail(nil)
	}
}

func (l *loop) exactTail(steps []step) {
	for _, s := range steps {
		l.jumpIfFewer(s.elements, s.name+"_end")
		l.repeat(s, l.step)
		l.label(s.name + "_end")
	}
	l.leave()
}

// maskedTail does what is left in one step: one of exact if it fits.
func (l *loop) maskedTail(exact []step) {
	for _, s := range exact {
		l.CMPQ(l.left, operand.U8(s.elements))
		l.JNE(operand.LabelRef(s.name + "_end"))
		l.step(s)
		l.leave()
		l.label(s.name + "_end")
	}
	l.jumpIfFewer(1, "done")
	bits, mask := l.word(operand.I32(-1)), l.K()
	l.BZHIQ(l.left, bits, bits)
	l.KMOVQ(bits, mask)
	l.step(step{name: "masked", vectors: 1, mask: mask})
	l.label("done")
	l.leave()
}

func (l *loop) leave() {
	l.VZEROUPPER()
	l.RET()
}

func (l *loop) jumpIfFewer(elements int, label string) {
	l.CMPQ(l.left, operand.I32(elements))
	l.JLT(operand.LabelRef(label))
}

// repeat takes s once, and again while enough elements are left.
func (l *loop) repeat(s step, body func(step)) {
	n := operand.I32(s.elements)
	if n == 0 {
		n = operand.I32(s.vectors * l.in.lanes)
	}
	l.label(s.name)
	if s.vectors >= 4 {
		l.held = map[uint64]reg.Register{}
	}
	body(s)
	l.held = nil
	l.ADDQ(n, l.index)
	l.SUBQ(n, l.left)
	l.CMPQ(l.left, n)
	l.JGE(operand.LabelRef(s.name))
}

func (l *loop) step(s step) {
	accs := make([][]reg.Register, s.vectors)
	first := l.position(s, l.in, operand.Mem{Base: l.srcs})
	l.prefetchIfAsked(s, "first", first)
	for i := range accs {
		accs[i] = l.accumulators(l.load(s, first.Offset(i*l.in.bytes())))
	}
	if l.reducer != nil {
		l.reduceSources(s, accs)
	}
	results := make([]reg.Register, s.vectors)
	for i, acc := range accs {
		results[i] = l.out.narrow(acc)
	}
	l.storeAll(s, results)
}

// accumulators widens a packed vector of the first source into registers.
func (l *loop) accumulators(packed value) (accs []reg.Register) {
	for _, v := range l.in.widen(packed) {
		accs = append(accs, l.register(v))
	}
	return accs
}

func (l *loop) accumulate(add combiner, packed value, accs []reg.Register) {
	for i, v := range l.in.widen(packed) {
		add(v, accs[i])
	}
}

func (l *loop) reduceSources(s step, accs [][]reg.Register) {
	if l.reducer.beginSource != nil {
		l.reducer.beginSource(l.word(operand.U32(0)))
	}
	if l.reducer.start != nil {
		onEach(l.reducer.start)(slices.Concat(accs...))
	}
	j := l.word(operand.U32(1))
	l.CMPQ(j, l.srcCount)
	l.JGE(operand.LabelRef(s.name + "_reduced"))
	l.label(s.name + "_source")
	src := l.position(s, l.in, operand.Mem{Base: l.srcs, Index: j, Scale: 8})
	l.prefetchIfAsked(s, "source", src)
	if l.reducer.beginSource != nil {
		l.reducer.beginSource(j)
	}
	for i, group := range accs {
		l.accumulate(l.reducer.add, l.load(s, src.Offset(i*l.in.bytes())), group)
	}
	l.next(j, l.srcCount, s.name+"_source")
	l.label(s.name + "_reduced")
	if l.reducer.skipFinish != nil {
		l.reducer.skipFinish(s.name + "_finished")
		defer l.label(s.name + "_finished")
	}
	if l.reducer.finish != nil {
		for _, group := range accs {
			l.reducer.finish(group)
		}
	}
}

func (l *loop) storeAll(s step, results []reg.Register) {
	j := l.GP64()
	l.MOVL(operand.U32(0), j.As32())
	l.label(s.name + "_destination")
	dst := l.position(s, l.out, operand.Mem{Base: l.dsts, Index: j, Scale: 8})
	if s.streams {
		l.CMPQ(j, l.field("Stream"))
		l.JGE(operand.LabelRef(s.name + "_cached"))
		l.TESTQ(operand.U32(l.out.bytes()-1), dst.Base)
		l.JNE(operand.LabelRef(s.name + "_cached"))
		for i, result := range results {
			l.stream(result, dst.Offset(i*l.out.bytes()))
		}
		l.JMP(operand.LabelRef(s.name + "_stored"))
		l.label(s.name + "_cached")
	}
	for i, result := range results {
		l.store(s, result, dst.Offset(i*l.out.bytes()))
	}
	l.label(s.name + "_stored")
	l.next(j, l.dstCount, s.name+"_destination")
}

func (l *loop) next(j, count reg.Register, label string) {
	l.INCQ(j)
	l.CMPQ(j, count)
	l.JLT(operand.LabelRef(label))
}

// position addresses the current element in the buffer that slot points to. For
// a step that streams, the address is a register alone.
func (l *loop) position(s step, c codec, slot operand.Mem) operand.Mem {
	p := l.word(slot)
	m := operand.Mem{Base: p, Index: l.index, Scale: uint8(c.size)}
	if !s.streams {
		return m
	}
	l.LEAQ(m, p)
	return operand.Mem{Base: p}
}
