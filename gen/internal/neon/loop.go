package neon

import (
	"slices"

	"github.com/goccl/goccl/gen/internal/asm"
)

// A loop writes one routine as a series of steps. A step reads all sources, then writes all destinations.
type loop struct {
	emitter
	in, out codec
	reducer reducer // without add, the routine reads only the first source
	isFloat bool
}

// A step fills so many accumulators. A step with only one is the tail, which may fill a part of it.
type step struct {
	name string
	accs int
}

func (s step) isTail() bool { return s.accs == 1 }

// function returns the text of r.
func function(r asm.Routine) (string, error) {
	l := &loop{emitter: emitter{constants: map[constant]vector{}}, isFloat: r.In.IsFloat()}
	if err := l.chooseArithmetic(r); err != nil {
		return "", err
	}
	block := step{name: "block", accs: 4}
	isLong := r.Hot && (!l.isFloat || r.In.Size > 1) // 8-bit floats are too much work to gain from it
	if isLong {
		block.accs = 8
	}
	l.line("JUMP_IF_FEWER($%d, tail)", l.elements(block))
	if isLong && l.isFloat {
		l.pair(block)
	}
	l.label(block.name)
	l.step(block)
	l.line("REPEAT($%d, %s)", l.elements(block), block.name)

	tail := step{name: "tail", accs: 1}
	l.label(tail.name)
	l.line("EACH_PIECE(%d)", l.elements(tail))
	l.step(tail)
	l.line("END_PIECE")
	return l.text(r.Symbol)
}

func (l *loop) chooseArithmetic(r asm.Routine) (err error) {
	switch {
	case r.Complex:
		l.in, l.reducer = l.complexProduct(r.In)
		l.out = l.in
		return nil
	case r.Op.Name == "avg" && r.In.IsInteger():
		l.in, l.reducer = l.integerMean(r.In)
		l.out = l.in
		return nil
	}
	if l.in, err = l.codec(r.In); err != nil {
		return err
	}
	if l.out, err = l.codec(r.Out); err != nil {
		return err
	}
	if r.Weighted {
		l.reducer = l.weightedMean()
	} else if r.Op.Name != "" {
		l.reducer, err = l.newReducer(r.Op, r.In, l.in.lane)
	}
	return err
}

func (l *loop) elements(s step) int { return s.accs * vectorBytes / l.in.lane }

func (l *loop) step(s step) {
	l.keepOnly()
	l.line("FIRST_SOURCE(%d)", log2(l.in.size))
	accs := l.load(s)
	l.keepOnly(accs...)
	if l.reducer.beginSource != nil {
		l.reducer.beginSource()
	}
	if l.reducer.start != nil {
		each(accs, l.reducer.start)
	} else if l.in.keepsSignaling {
		l.quietAll(accs) // in case there is no other source, whose arithmetic would make signaling NaNs quiet
	}
	if l.reducer.add != nil {
		l.line("EACH_SOURCE(%d, %[2]s_source, %[2]s_reduced)", log2(l.in.size), s.name)
		if l.reducer.beginSource != nil {
			l.reducer.beginSource()
		}
		l.accumulate(s, accs)
		l.line("END_SOURCE(%[1]s_source, %[1]s_reduced)", s.name)
	}
	each(accs, l.reducer.finish)
	results := l.results(accs)
	l.line("EACH_DESTINATION(%d, %s_destination)", log2(l.out.size), s.name)
	l.store(s, results)
	l.line("END_DESTINATION(%s_destination)", s.name)
}

// pair is a fast path for the sum of two sources to one or two destinations, the shape of most calls.
// It takes every whole block, of which there must be one, and goes to the tail. Other shapes go to the block.
func (l *loop) pair(block step) {
	address := func(buffer string) { l.line("ADDRESS(%d, %s)", log2(l.in.size), buffer) }
	l.line("LOAD_PAIR(%s)", block.name)
	l.label("pair")
	address("SRC0")
	accs := l.load(block)
	l.keepOnly(accs...)
	address("SRC1")
	l.accumulate(block, accs)
	results := l.results(accs)
	address("DST0")
	l.store(block, results)
	l.line("JUMP_IF_ONE_DESTINATION(pair_stored)")
	address("DST1")
	l.store(block, results)
	l.label("pair_stored")
	l.line("REPEAT($%d, pair)", l.elements(block))
	l.line("B tail")
}

func each(accs []vector, do func(vector)) {
	if do == nil {
		return
	}
	for _, acc := range accs {
		do(acc)
	}
}

// accumulate combines the source at PTR into accs.
func (l *loop) accumulate(s step, accs []vector) {
	for i, v := range l.load(s) {
		l.reducer.add(accs[i], v)
	}
	l.keepOnly(accs...)
}

// results returns the packed vectors to store. No lane of accs may be a signaling NaN.
func (l *loop) results(accs []vector) []vector {
	l.keepOnly(accs...)
	if l.isFloat {
		l.quietAll(accs)
	}
	return l.out.narrow(accs)
}

func (l *loop) quietAll(accs []vector) {
	for _, acc := range accs {
		l.quiet(l.in.lane, acc)
	}
}

// load returns the elements at PTR, widened.
func (l *loop) load(s step) []vector {
	packed := make([]vector, max(1, s.accs*l.in.size/l.in.lane))
	for i := range packed {
		packed[i] = l.temporary()
	}
	switch {
	case s.isTail():
		l.line("LOAD_PIECE(%d, F%[2]d, V%[2]d)", log2(l.in.size), packed[0])
	case len(packed) == 1:
		l.line("FMOVQ (PTR), F%d", packed[0])
	default:
		l.twoAtATime("FLDPQ %[1]d(PTR), (F%[2]d, F%[3]d)", packed)
	}
	return l.in.widen(packed, s.accs)
}

// store writes packed vectors at PTR.
func (l *loop) store(s step, packed []vector) {
	switch {
	case s.isTail():
		l.line("STORE_PIECE(%d, F%[2]d, V%[2]d)", log2(l.out.size), packed[0])
	case len(packed) == 1:
		l.line("FMOVQ F%d, (PTR)", packed[0])
	default:
		l.twoAtATime("FSTPQ (F%[2]d, F%[3]d), %[1]d(PTR)", packed)
	}
}

// twoAtATime writes a line for each two of vs. The format takes their offset in bytes, and their numbers.
func (l *loop) twoAtATime(format string, vs []vector) {
	offset := 0
	for pair := range slices.Chunk(vs, 2) {
		l.line(format, offset, pair[0], pair[1])
		offset += 2 * vectorBytes
	}
}
