package neon

import "github.com/goccl/goccl/gen/internal/spec"

// complexProduct returns the codec and the reducer that multiply complex numbers. The routine counts
// in parts, of which it takes an even number. An accumulator holds one number as two doubles.
func (e *emitter) complexProduct(part spec.DType) (codec, reducer) {
	secondSign := e.newFixed()
	e.setupLine("%s", e.instruction("zip1", 8, secondSign, e.constant(1, 0), e.constant(8, 1<<63)))
	// multiply turns (a, b) in acc and (c, d) in v into (ac - bd, ad + bc).
	multiply := func(acc, v vector) {
		straight := e.apply("fmul", 8, acc, v)
		e.update("eor", 1, straight, secondSign)
		e.line("VEXT $8, V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", v)
		e.update("fmul", 8, v, acc)
		e.emit("faddp", 8, acc, straight, v)
	}
	if part.Size == 8 {
		return nativeCodec(part), reducer{add: multiply}
	}
	c := codec{
		size:   4,
		lane:   8,
		widen:  func(packed []vector, count int) []vector { return e.lengthen("fcvtl", 4, packed, count) },
		narrow: func(accs []vector) []vector { return e.shorten("fcvtn", 4, accs) },
	}
	return c, reducer{add: func(acc, v vector) {
		multiply(acc, v)
		e.update("fcvtn", 4, acc) // each step rounds to the type
		e.update("fcvtl", 4, acc)
	}}
}
