package neon

import (
	"fmt"
	"math/bits"
	"strings"
)

// An encoding describes a vector instruction. Go's assembler lacks most of those for floats, so the
// arithmetic is written as WORDs, with Arm's syntax in a comment.
type encoding struct {
	opcode uint32
	// sizeField encodes the bytes in a lane. If the operands' lanes differ, it takes the narrower.
	sizeField func(size int) uint32
	// operands has a letter for each register, with the result first: v for a vector of such lanes,
	// l for the lower half of one, w for a vector of lanes twice as wide, and b for a vector of bytes.
	operands string
}

func log2(n int) int { return bits.TrailingZeros(uint(n)) }

func noSize(int) uint32             { return 0 }
func integerSize(size int) uint32   { return uint32(log2(size)) << 22 }
func floatSize(size int) uint32     { return uint32(size/8) << 22 }
func convertedSize(size int) uint32 { return uint32(size/4) << 22 }
func extendedSize(size int) uint32  { return uint32(size) << 19 }

var encodings = map[string]encoding{
	"and": {0x4e201c00, noSize, "bbb"},
	"bic": {0x4e601c00, noSize, "bbb"},
	"orr": {0x4ea01c00, noSize, "bbb"},
	"eor": {0x6e201c00, noSize, "bbb"},
	"bit": {0x6ea01c00, noSize, "bbb"}, // copies the bits of the first input that are set in the second

	"add":   {0x4e208400, integerSize, "vvv"},
	"sub":   {0x6e208400, integerSize, "vvv"},
	"mul":   {0x4e209c00, integerSize, "vvv"},
	"mls":   {0x6e209400, integerSize, "vvv"},
	"smax":  {0x4e206400, integerSize, "vvv"},
	"umax":  {0x6e206400, integerSize, "vvv"},
	"smin":  {0x4e206c00, integerSize, "vvv"},
	"umin":  {0x6e206c00, integerSize, "vvv"},
	"sshl":  {0x4e204400, integerSize, "vvv"}, // shifts right for a negative count
	"cmeq":  {0x6e208c00, integerSize, "vvv"},
	"cmgt":  {0x4e203400, integerSize, "vvv"},
	"cmhi":  {0x6e203400, integerSize, "vvv"},
	"cmtst": {0x4e208c00, integerSize, "vvv"},
	"zip1":  {0x4e003800, integerSize, "vvv"},
	"zip2":  {0x4e007800, integerSize, "vvv"},
	"uzp1":  {0x4e001800, integerSize, "vvv"},
	"uzp2":  {0x4e005800, integerSize, "vvv"},
	"rev64": {0x4e200800, integerSize, "vv"},

	"sxtl":   {0x0f00a400, extendedSize, "wl"},
	"sxtl2":  {0x4f00a400, extendedSize, "wv"},
	"uxtl":   {0x2f00a400, extendedSize, "wl"},
	"uxtl2":  {0x6f00a400, extendedSize, "wv"},
	"uaddlp": {0x6e202800, integerSize, "wv"},
	"umlal":  {0x2e208000, integerSize, "wll"},
	"xtn":    {0x0e212800, integerSize, "lw"},
	"addhn":  {0x0e204000, integerSize, "lww"},
	"addhn2": {0x4e204000, integerSize, "vww"},

	"fadd":   {0x4e20d400, floatSize, "vvv"},
	"faddp":  {0x6e20d400, floatSize, "vvv"},
	"fmul":   {0x6e20dc00, floatSize, "vvv"},
	"fdiv":   {0x6e20fc00, floatSize, "vvv"},
	"fmax":   {0x4e20f400, floatSize, "vvv"},
	"fmin":   {0x4ea0f400, floatSize, "vvv"},
	"fmaxnm": {0x4e20c400, floatSize, "vvv"},
	"scvtf":  {0x4e21d800, floatSize, "vv"},
	"fcvtzs": {0x4ea1b800, floatSize, "vv"},

	"fcvtl":  {0x0e217800, convertedSize, "wl"},
	"fcvtl2": {0x4e217800, convertedSize, "wv"},
	"fcvtn":  {0x0e216800, convertedSize, "lw"},
	"fcvtn2": {0x4e216800, convertedSize, "vw"},
}

// laneLetter is how both assemblers write the size of a lane.
func laneLetter(size int) string { return []string{"B", "H", "S", "D"}[log2(size)] }

// encode returns the line of Go assembly for an instruction.
func encode(mnemonic string, size int, registers ...vector) (string, error) {
	enc, ok := encodings[mnemonic]
	if !ok || len(registers) != len(enc.operands) {
		return "", fmt.Errorf("there is no encoding of %s with %d operands", mnemonic, len(registers))
	}
	word := enc.opcode | enc.sizeField(size)
	var operands []string
	for i, r := range registers {
		word |= uint32(r) << []int{0, 5, 16}[i]
		lane, bytes := size, vectorBytes
		switch enc.operands[i] {
		case 'l':
			bytes /= 2
		case 'w':
			lane *= 2
		case 'b':
			lane = 1
		}
		operands = append(operands, fmt.Sprintf("v%d.%d%s", r, bytes/lane, strings.ToLower(laneLetter(lane))))
	}
	return fmt.Sprintf("WORD $0x%08x // %s %s", word, mnemonic, strings.Join(operands, ", ")), nil
}
