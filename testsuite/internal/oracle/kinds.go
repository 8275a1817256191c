package oracle

import (
	"math/rand/v2"
	"slices"

	"github.com/goccl/goccl/runtime/ccl"
)

// record is the element of a call with Struct. It has the size of a complex128, whose data it gets.
type record struct {
	Weight float64
	ID     int32
	Tags   [4]uint8
}

// bools describes the type bool.
func bools() element {
	generate := func(r valuesKey) *values {
		v, random, terms := &values{}, r.random(), make([][]uint8, r.n)
		identity := uint8(0)
		if r.op == ccl.BitAnd || r.op == ccl.Min {
			identity = 1
		}
		for rank := range terms {
			terms[rank] = slices.Repeat([]uint8{identity}, period)
			for i := range terms[rank] {
				// Many ranks must not make the result all true or all false.
				if random.IntN(r.n+1) == 0 {
					terms[rank][i] ^= 1
				}
			}
			v.inputs, v.factors = append(v.inputs, terms[rank]), append(v.factors, []byte{1})
		}
		v.prefix = func(ranks int) []byte {
			if ranks == 0 {
				return slices.Repeat([]uint8{identity}, period)
			}
			return reduceInOrder(r.op, terms[:ranks], bitwise[uint8])
		}
		v.reduced = v.prefix(r.n)
		return v
	}
	return element{values: generate, issue: issue[bool], number: func(b []byte) float64 { return float64(b[0]) }}
}

// complexes describes a complex type T whose parts have the type P. Its results are checked part by part.
func complexes[T complex64 | complex128, P float32 | float64]() element {
	// The conversions round each product, as a fused multiply-add would not.
	multiply := func(x, y T) T {
		a, b := complex128(x), complex128(y)
		return T(complex(float64(real(a)*real(b))-float64(imag(a)*imag(b)), float64(real(a)*imag(b))+float64(imag(a)*real(b))))
	}
	generate := func(r valuesKey) *values {
		v, random, terms := &values{}, r.random(), make([][]T, r.n)
		for rank := range terms {
			input, factor := make([]T, period), T(complex(floatFactor(r, random, rank), floatFactor(r, random, rank+1)))
			for i := range input {
				input[i] = T(complexInput(r, random, rank, i))
				terms[rank] = append(terms[rank], input[i])
				if r.scaled {
					terms[rank][i] = multiply(input[i], factor)
				}
			}
			v.inputs, v.factors = append(v.inputs, Raw(input)), append(v.factors, Raw([]T{factor}))
		}
		v.prefix = func(ranks int) []byte {
			if ranks == 0 {
				return Raw(slices.Repeat([]T{T(complex(floatIdentity(r), 0))}, period))
			}
			result := slices.Clone(terms[0])
			for _, term := range terms[1:ranks] {
				for i := range result {
					if r.op == ccl.Prod {
						result[i] = multiply(result[i], term[i])
					} else {
						result[i] += term[i]
					}
				}
			}
			return Raw(result)
		}
		v.reduced = v.prefix(r.n)
		if r.op == ccl.Avg {
			parts := typed[P](v.reduced)
			for i := range parts {
				parts[i] /= P(r.n)
			}
		}
		return v
	}
	return element{values: generate, issue: issue[T]}
}

// complexInput gives an unordered product inputs whose result is exact. Neither of its parts is a zero, whose sign would depend on the order.
func complexInput(r valuesKey, random *rand.Rand, rank, i int) complex128 {
	if r.op != ccl.Prod || r.ordered {
		return complex(floatInput(r, random, rank, i), floatInput(r, random, rank, i))
	}
	unit := []complex128{1, 1i, -1, -1i}[random.IntN(4)]
	switch rank {
	case 0:
		return unit * (3 + 2i)
	case i % r.n:
		return unit * (2 + 1i)
	}
	return unit
}
