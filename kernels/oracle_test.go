package kernels

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/dtype"
)

// The oracle computes one element at a time from the definitions. It shares
// neither code nor the spec's constants with the reference implementations.

// A valueSet lists the non-negative values of a narrow float, indexed by their
// bits. The last is where overflow rounds to, as if the exponent went on.
type valueSet struct {
	values   []float64
	sign     uint64
	nan      uint64
	infinite bool // whether the last value stands for infinity, or else for NaN
}

var valueSets = map[dtype.Type]valueSet{
	dtype.F16:    {values: listValues(1024, -24, 0x7c00), sign: 0x8000, nan: 0x7e00, infinite: true},
	dtype.BF16:   {values: listValues(128, -133, 0x7f80), sign: 0x8000, nan: 0x7fc0, infinite: true},
	dtype.F8E4M3: {values: listValues(8, -9, 0x7f), sign: 0x80, nan: 0x7f},
	dtype.F8E5M2: {values: listValues(4, -16, 0x7c), sign: 0x80, nan: 0x7e, infinite: true},
}

// listValues counts up in steps that double with each binade after the first.
func listValues(perBinade, leastExponent, last int) []float64 {
	values, step := []float64{0}, math.Ldexp(1, leastExponent)
	for i := range last {
		if i > perBinade && i%perBinade == 0 {
			step *= 2
		}
		values = append(values, values[i]+step)
	}
	return values
}

func decodeFloat(t dtype.Type, bits uint64) float64 {
	switch t {
	case dtype.F64:
		return math.Float64frombits(bits)
	case dtype.F32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	set := valueSets[t]
	x := math.NaN()
	if i, last := int(bits&^set.sign), len(set.values)-1; i < last {
		x = set.values[i]
	} else if i == last && set.infinite {
		x = math.Inf(1)
	}
	if bits&set.sign != 0 {
		return -x
	}
	return x
}

func encodeFloat(t dtype.Type, x float64) uint64 {
	set := valueSets[t]
	switch {
	case t == dtype.F64 && math.IsNaN(x):
		return 0x7ff8000000000000
	case t == dtype.F64:
		return math.Float64bits(x)
	case t == dtype.F32 && math.IsNaN(x):
		return 0x7fc00000
	case t == dtype.F32:
		return uint64(math.Float32bits(float32(x)))
	case math.IsNaN(x):
		return set.nan
	}
	last := len(set.values) - 1
	i, _ := slices.BinarySearch(set.values[:last], math.Abs(x))
	if i > 0 {
		if middle := (set.values[i-1] + set.values[i]) / 2; math.Abs(x) < middle || math.Abs(x) == middle && i%2 == 1 {
			i--
		}
	}
	if i == last && !set.infinite {
		return set.nan
	}
	if math.Signbit(x) {
		return set.sign | uint64(i)
	}
	return uint64(i)
}

func oracle(t dtype.Type, op dtype.Op, inputs []uint64, weight, divisor int) uint64 {
	if weight == 0 {
		weight = 1
	}
	if divisor == 0 {
		divisor = len(inputs)
	}
	if t.IsFloat() {
		return floatOracle(t, op, inputs, weight, divisor)
	}
	if t == dtype.Bool {
		return boolOracle(op, inputs)
	}
	return integerOracle(t, op, inputs)
}

func boolOracle(op dtype.Op, inputs []uint64) uint64 {
	trues := len(slices.DeleteFunc(slices.Clone(inputs), func(bits uint64) bool { return bits == 0 }))
	all, some, odd := trues == len(inputs), trues > 0, trues%2 == 1
	if map[dtype.Op]bool{dtype.BitAnd: all, dtype.Min: all, dtype.BitOr: some, dtype.Max: some, dtype.BitXor: odd}[op] {
		return 1
	}
	return 0
}

// complexProduct takes and returns the bits of real and imaginary parts.
func complexProduct(part dtype.Type, reals, imaginaries []uint64) [2]uint64 {
	acc := [2]uint64{encodeFloat(part, decodeFloat(part, reals[0])), encodeFloat(part, decodeFloat(part, imaginaries[0]))}
	for i := 1; i < len(reals); i++ {
		a, b := decodeFloat(part, acc[0]), decodeFloat(part, acc[1])
		c, d := decodeFloat(part, reals[i]), decodeFloat(part, imaginaries[i])
		acc = [2]uint64{encodeFloat(part, float64(a*c)-float64(b*d)), encodeFloat(part, float64(a*d)+float64(b*c))}
	}
	return acc
}

// floatOracle gets float32 arithmetic from float64, which has so many more bits
// that rounding twice gives the same as rounding once.
func floatOracle(t dtype.Type, op dtype.Op, inputs []uint64, weight, divisor int) uint64 {
	round := func(x float64) float64 { return float64(float32(x)) }
	w, d := float64(float32(weight)), float64(float32(divisor))
	if t == dtype.F64 {
		round = func(x float64) float64 { return x }
		w, d = float64(weight), float64(divisor)
	}
	acc := decodeFloat(t, inputs[0])
	if op == dtype.Avg {
		acc = round(float64(acc * w))
	}
	for _, bits := range inputs[1:] {
		switch x := decodeFloat(t, bits); {
		case math.IsNaN(x) || math.IsNaN(acc):
			acc = math.NaN()
		case op == dtype.Sum || op == dtype.Avg:
			acc = round(acc + x)
		case op == dtype.Prod:
			acc = round(acc * x)
		case op == dtype.Max && (x > acc || x == acc && !math.Signbit(x)),
			op == dtype.Min && (x < acc || x == acc && math.Signbit(x)):
			acc = x
		}
	}
	if op == dtype.Avg {
		acc = round(acc / d)
	}
	return encodeFloat(t, acc)
}

func integerOracle(t dtype.Type, op dtype.Op, inputs []uint64) uint64 {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*t.Size()))
	wrap := func(x *big.Int) *big.Int {
		x.Mod(x, modulus)
		if strings.HasPrefix(t.String(), "int") && x.BitLen() == 8*t.Size() {
			x.Sub(x, modulus)
		}
		return x
	}
	acc := wrap(new(big.Int).SetUint64(inputs[0]))
	for _, bits := range inputs[1:] {
		switch x := wrap(new(big.Int).SetUint64(bits)); {
		case op == dtype.Sum || op == dtype.Avg:
			acc.Add(acc, x)
		case op == dtype.Prod:
			acc.Mul(acc, x)
		case op == dtype.BitAnd:
			acc.And(acc, x)
		case op == dtype.BitOr:
			acc.Or(acc, x)
		case op == dtype.BitXor:
			acc.Xor(acc, x)
		case op == dtype.Max && x.Cmp(acc) > 0, op == dtype.Min && x.Cmp(acc) < 0:
			acc = x
		}
	}
	if op == dtype.Avg {
		acc.Quo(acc, big.NewInt(int64(len(inputs))))
	}
	return acc.Mod(acc, modulus).Uint64()
}

// bitsAt returns element i of a buffer whose elements have size bytes.
func bitsAt(buf []byte, size, i int) uint64 {
	switch b := buf[i*size:]; size {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.NativeEndian.Uint16(b))
	case 4:
		return uint64(binary.NativeEndian.Uint32(b))
	default:
		return binary.NativeEndian.Uint64(b)
	}
}

func setBits(buf []byte, size, i int, bits uint64) {
	switch b := buf[i*size:]; size {
	case 1:
		b[0] = byte(bits)
	case 2:
		binary.NativeEndian.PutUint16(b, uint16(bits))
	case 4:
		binary.NativeEndian.PutUint32(b, uint32(bits))
	default:
		binary.NativeEndian.PutUint64(b, bits)
	}
}
