package neon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A vector is the number of a vector register.
type vector int

const (
	vectorBytes = 16
	registers   = 32
)

// An emitter writes one routine. Operands are in Arm's order throughout, with the result first.
// Temporary registers are taken from V0 up. Fixed ones keep one value for the whole routine, and are taken from V31 down.
type emitter struct {
	setup, body strings.Builder // setup fills the fixed registers, and runs once before body
	live        []vector        // the temporary registers in use
	temporaries int             // the most that were in use at once
	fixed       int             // how many fixed registers are in use
	constants   map[constant]vector
	err         error // the first failure
}

// A constant has bits in each lane of size bytes.
type constant struct {
	size int
	bits uint64
}

func (e *emitter) line(format string, args ...any) { fmt.Fprintf(&e.body, "\t"+format+"\n", args...) }
func (e *emitter) label(name string)               { e.body.WriteString(name + ":\n") }

func (e *emitter) setupLine(format string, args ...any) {
	fmt.Fprintf(&e.setup, "\t"+format+"\n", args...)
}

// temporary returns a free register, which is the caller's until the next call of keepOnly.
func (e *emitter) temporary() vector {
	var v vector
	for slices.Contains(e.live, v) {
		v++
	}
	e.live = append(e.live, v)
	e.temporaries = max(e.temporaries, len(e.live))
	return v
}

// keepOnly frees every temporary register but the given ones.
func (e *emitter) keepOnly(vs ...vector) { e.live = slices.Clone(vs) }

func (e *emitter) newFixed() vector {
	e.fixed++
	return vector(registers - e.fixed)
}

// text returns the finished routine.
func (e *emitter) text(symbol string) (string, error) {
	if needed := e.temporaries + e.fixed; needed > registers {
		return "", fmt.Errorf("it needs %d vector registers, and there are %d", needed, registers)
	}
	return fmt.Sprintf("\nTEXT ·%s(SB), NOSPLIT, $0-24\n\tENTER\n%s%s", symbol, &e.setup, &e.body), e.err
}

// instruction returns the line for an instruction on lanes of size bytes.
func (e *emitter) instruction(mnemonic string, size int, operands ...vector) string {
	text, err := encode(mnemonic, size, operands...)
	e.err = cmp.Or(e.err, err)
	return text
}

func (e *emitter) emit(mnemonic string, size int, operands ...vector) {
	e.line("%s", e.instruction(mnemonic, size, operands...))
}

// apply returns the result of an instruction in a new register.
func (e *emitter) apply(mnemonic string, size int, inputs ...vector) vector {
	result := e.temporary()
	e.emit(mnemonic, size, append([]vector{result}, inputs...)...)
	return result
}

// update replaces v with the result of an instruction whose first input is v.
func (e *emitter) update(mnemonic string, size int, v vector, others ...vector) {
	e.emit(mnemonic, size, append([]vector{v, v}, others...)...)
}

// arrangement is how Go's assembler writes a whole vector of lanes of size bytes.
func arrangement(size int) string { return fmt.Sprint(laneLetter(size), vectorBytes/size) }

// constant returns a fixed register with bits in each lane of size bytes.
func (e *emitter) constant(size int, bits uint64) vector {
	v, ok := e.constants[constant{size, bits}]
	if !ok {
		v = e.newFixed()
		e.constants[constant{size, bits}] = v
		e.setupLine("MOVD $%#x, N", bits)
		e.setupLine("VDUP N, V%d.%s", v, arrangement(size))
	}
	return v
}

// integerArgument returns a fixed register whose 8-byte lanes hold the integer that macro leaves in N.
func (e *emitter) integerArgument(macro string) vector {
	v := e.newFixed()
	e.setupLine("%s", macro)
	e.setupLine("VDUP N, V%d.D2", v)
	return v
}

// floatArgument is like integerArgument, but the lanes hold floats of size bytes.
func (e *emitter) floatArgument(size int, macro string) vector {
	v := e.newFixed()
	e.setupLine("%s", macro)
	e.setupLine("SCVTF%s N, F%d", laneLetter(size), v)
	e.setupLine("VDUP V%d.%s[0], V%[1]d.%[3]s", v, laneLetter(size), arrangement(size))
	return v
}
