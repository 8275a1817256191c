package oracle

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
)

// period is the number of elements after which the inputs repeat. It is prime,
// so an element that is whole chunks away from its place is still wrong.
const period = 509

// values holds one period of every rank's input and of their reduction.
type values struct {
	inputs, factors [][]byte
	reduced         []byte
	// prefix returns the reduction of so many ranks, from the first on. That of none is the op's identity.
	prefix func(ranks int) []byte
}

// A valuesKey has everything that values depend on.
type valuesKey struct {
	typ             dtype.Type
	op              ccl.Op
	n               int
	scaled, ordered bool
}

var knownValues sync.Map // by valuesKey

func (r valuesKey) values() *values {
	v, ok := knownValues.Load(r)
	if !ok {
		v, _ = knownValues.LoadOrStore(r, sync.OnceValue(func() *values { return elements[r.typ].values(r) }))
	}
	return v.(func() *values)()
}

func (r valuesKey) random() *rand.Rand { return rand.New(rand.NewPCG(uint64(r.typ), uint64(r.op))) }

// element holds the functions that need to know a type.
type element struct {
	values func(valuesKey) *values
	issue  issuer
	// number reads the first element, to show it or to compare it roughly.
	number func([]byte) float64
	// roundoff is the largest relative error of one rounding, and 0 for integers.
	roundoff float64
}

var elements = map[dtype.Type]element{
	dtype.I8: integers[int8](), dtype.I16: integers[int16](), dtype.I32: integers[int32](), dtype.I64: integers[int64](),
	dtype.U8: integers[uint8](), dtype.U16: integers[uint16](), dtype.U32: integers[uint32](), dtype.U64: integers[uint64](),
	dtype.F32:    floats(0x1p-24, keep[float32], keep[float32]),
	dtype.F64:    floats(0x1p-53, keep[float64], keep[float64]),
	dtype.F16:    floats(0x1p-11, Narrow[ccl.Float16], Widen[ccl.Float16]),
	dtype.BF16:   floats(0x1p-8, Narrow[ccl.BFloat16], Widen[ccl.BFloat16]),
	dtype.F8E4M3: floats(0x1p-4, Narrow[ccl.Float8E4M3], Widen[ccl.Float8E4M3]),
	dtype.F8E5M2: floats(0x1p-3, Narrow[ccl.Float8E5M2], Widen[ccl.Float8E5M2]),
	dtype.Bool:   bools(),
	dtype.C64:    complexes[complex64, float32](),
	dtype.C128:   complexes[complex128, float64](),
}

func keep[T any](values ...T) []T { return values }

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func integers[T integer]() element {
	generate := func(r valuesKey) *values {
		v, random, terms := &values{}, r.random(), make([][]T, r.n)
		for rank := range terms {
			input, factor := make([]T, period), T(1)
			if r.scaled {
				factor = T(random.Uint64() | 1)
			}
			for i := range input {
				input[i] = integerInput[T](r, random)
				terms[rank] = append(terms[rank], input[i]*factor)
			}
			v.inputs, v.factors = append(v.inputs, Raw(input)), append(v.factors, Raw([]T{factor}))
		}
		v.prefix = func(ranks int) []byte {
			if ranks == 0 {
				return Raw(slices.Repeat([]T{integerIdentity[T](r.op)}, period))
			}
			return Raw(reduceInOrder(r.op, terms[:ranks], bitwise[T]))
		}
		v.reduced = v.prefix(r.n)
		if r.op == ccl.Avg {
			v.reduced = Raw(exactMeans(terms))
		}
		return v
	}
	return element{values: generate, issue: issue[T], number: func(b []byte) float64 { return float64(typed[T](b)[0]) }}
}

func integerIdentity[T integer](op ccl.Op) T {
	lowest := T(1)
	for lowest > 0 {
		lowest <<= 1
	}
	return map[ccl.Op]T{ccl.Prod: 1, ccl.Max: lowest, ccl.Min: ^lowest, ccl.BitAnd: ^T(0)}[op]
}

func floatIdentity(r valuesKey) float64 {
	highest := math.Inf(1)
	if r.typ == dtype.F8E4M3 {
		highest = 448
	}
	return map[ccl.Op]float64{ccl.Prod: 1, ccl.Max: -highest, ccl.Min: highest}[r.op]
}

func exactMeans[T integer](terms [][]T) []T {
	means := make([]T, period)
	for i := range means {
		sum := new(big.Int)
		for _, term := range terms {
			if term[i] < 0 {
				sum.Add(sum, big.NewInt(int64(term[i])))
			} else {
				sum.Add(sum, new(big.Int).SetUint64(uint64(term[i])))
			}
		}
		sum.Quo(sum, big.NewInt(int64(len(terms))))
		if sum.Sign() < 0 {
			means[i] = T(sum.Int64())
		} else {
			means[i] = T(sum.Uint64())
		}
	}
	return means
}

// integerInput draws a value such that the result of many ranks does not tend to 0 or to all ones.
func integerInput[T integer](r valuesKey, random *rand.Rand) T {
	v := T(random.Uint64())
	if r.op == ccl.Prod {
		return v | 1
	}
	for range r.n / 3 {
		if r.op == ccl.BitAnd {
			v |= T(random.Uint64())
		}
		if r.op == ccl.BitOr {
			v &= T(random.Uint64())
		}
	}
	return v
}

// floats describes a type T that accumulates in W.
func floats[T ccl.Element, W float32 | float64](roundoff float64, narrow func(...W) []T, widen func(...T) []W) element {
	generate := func(r valuesKey) *values {
		v, random, terms := &values{}, r.random(), make([][]W, r.n)
		for rank := range terms {
			wide, factor := make([]W, period), W(floatFactor(r, random, rank))
			for i := range wide {
				wide[i] = W(floatInput(r, random, rank, i))
			}
			input, factors := narrow(wide...), narrow(factor)
			products, factor := slices.Clone(widen(input...)), widen(factors...)[0]
			for i := range products {
				products[i] *= factor
			}
			terms[rank] = products
			if r.typ == dtype.BF16 { // the other narrow floats keep their products in float32
				terms[rank] = widen(narrow(products...)...)
			}
			v.inputs, v.factors = append(v.inputs, Raw(input)), append(v.factors, Raw(factors))
		}
		v.prefix = func(ranks int) []byte {
			if ranks == 0 {
				return Raw(narrow(slices.Repeat([]W{W(floatIdentity(r))}, period)...))
			}
			return Raw(narrow(reduceInOrder(r.op, terms[:ranks], arithmetic[W])...))
		}
		v.reduced = v.prefix(r.n)
		return v
	}
	number := func(b []byte) float64 { return float64(widen(typed[T](b)[0])[0]) }
	return element{values: generate, issue: issue[T], number: number, roundoff: roundoff}
}

func floatFactor(r valuesKey, random *rand.Rand, rank int) float64 {
	switch {
	case !r.scaled:
		return 1
	case r.ordered:
		return random.Float64() + 0.5
	}
	return []float64{2, -1, 1}[rank%3]
}

// inexact reports whether the result depends on the order of the reduction. That is so
// only for an unordered mean, whose inputs are below maxInexactInput in magnitude.
func (r valuesKey) inexact() bool {
	return r.op == ccl.Avg && !r.ordered && r.typ.Size() > 1 && elements[r.typ.Part()].roundoff > 0
}

const maxInexactInput = 1.5

// floatInput gives an unordered sum or product inputs whose every partial
// result is exact, for up to 9 ranks.
func floatInput(r valuesKey, random *rand.Rand, rank, i int) float64 {
	sign := float64(1 - 2*random.IntN(2))
	first, second := rank == i%r.n, rank == i/3%r.n
	switch {
	case r.ordered || r.op == ccl.Min || r.op == ccl.Max || r.op == ccl.Avg && r.typ.Size() > 1:
		return sign * (maxInexactInput - random.Float64())
	case r.op == ccl.Avg:
		return float64(i%7 + 1) // with so few bits, an error bound would allow anything
	case r.op == ccl.Prod && first:
		return 3 * sign
	case r.op == ccl.Prod && second:
		return 2 * sign
	case r.op == ccl.Prod:
		return sign
	case r.typ.Size() > 1:
		return sign * float64(1+random.IntN(12))
	case first || second:
		return sign * float64(1+random.IntN(2))
	}
	return 0
}

// reduceInOrder combines the terms in rank order.
func reduceInOrder[T integer | float32 | float64](op ccl.Op, terms [][]T, combine func(op ccl.Op, a, b T) T) []T {
	result := slices.Clone(terms[0])
	for i := range result {
		for _, term := range terms[1:] {
			result[i] = combine(op, result[i], term[i])
		}
		if op == ccl.Avg {
			result[i] /= T(len(terms))
		}
	}
	return result
}

func bitwise[T integer](op ccl.Op, a, b T) T {
	switch op {
	case ccl.BitAnd:
		return a & b
	case ccl.BitOr:
		return a | b
	case ccl.BitXor:
		return a ^ b
	case ccl.Sum, ccl.Prod, ccl.Min, ccl.Max, ccl.Avg:
	}
	return arithmetic(op, a, b)
}

func arithmetic[T integer | float32 | float64](op ccl.Op, a, b T) T {
	switch op {
	case ccl.Prod:
		return a * b
	case ccl.Min:
		return min(a, b)
	case ccl.Max:
		return max(a, b)
	case ccl.Sum, ccl.Avg, ccl.BitAnd, ccl.BitOr, ccl.BitXor:
	}
	return a + b
}
