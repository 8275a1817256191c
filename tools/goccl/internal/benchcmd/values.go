package benchcmd

import (
	"math"
	"math/big"
	"math/rand/v2"

	"github.com/goccl/goccl/generated/dtype"
)

// random returns bits that depend only on a rank and an index, so each rank
// can work out every other's input, and from those the result.
func random(rank, i int) uint64 {
	return rand.NewPCG(uint64(rank), uint64(i)).Uint64()
}

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

func integerPattern[T integer](o operation, rank, ranks, terms int) *pattern {
	op := o.Op
	factor := func(rank int) T {
		if o.scaled {
			return T(2*rank + 3) // odd, so that no bit of the input is lost
		}
		return 1
	}
	input, want := make([]T, period), make([]T, period)
	for i := range period {
		input[i] = integerInput[T](op, rank, i)
		result := integerInput[T](op, 0, i) * factor(0)
		for r := 1; r < terms; r++ {
			result = reduceInteger(op, result, integerInput[T](op, r, i)*factor(r))
		}
		if op == dtype.Avg {
			result = integerMean[T](ranks, i)
		}
		want[i] = result
	}
	return newPattern(input, want, factor(rank))
}

// integerMean returns the exact mean of the ranks' inputs to Avg, rounded toward zero.
func integerMean[T integer](ranks, i int) T {
	var sum, term big.Int
	for rank := range ranks {
		x := integerInput[T](dtype.Avg, rank, i)
		if x < 0 {
			sum.Add(&sum, term.SetInt64(int64(x)))
		} else {
			sum.Add(&sum, term.SetUint64(uint64(x)))
		}
	}
	sum.Quo(&sum, term.SetInt64(int64(ranks)))
	if sum.Sign() < 0 {
		return T(sum.Int64())
	}
	return T(sum.Uint64())
}

// integerInput covers T's whole range, but keeps the result from settling on
// all zeros or all ones as ranks are added.
func integerInput[T integer](op dtype.Op, rank, i int) T {
	x := random(rank, i)
	bit := T(1) << (x % uint64(8*dtype.Of[T]().Size()))
	switch op {
	case dtype.Prod:
		return T(x | 1)
	case dtype.BitAnd:
		return ^bit
	case dtype.BitOr:
		return bit
	case dtype.Sum, dtype.Max, dtype.Min, dtype.Avg, dtype.BitXor:
	}
	return T(x)
}

func reduceInteger[T integer](op dtype.Op, a, b T) T {
	switch op {
	case dtype.BitAnd:
		return a & b
	case dtype.BitOr:
		return a | b
	case dtype.BitXor:
		return a ^ b
	case dtype.Sum, dtype.Prod, dtype.Max, dtype.Min, dtype.Avg:
	}
	return reduceNumber(op, a, b)
}

// floatFormat converts between a float type and float64.
type floatFormat[T dtype.Element] struct {
	narrow func(float64) T
	widen  func(T) float64
}

// exactLimit returns the power of two up to which T holds every integer.
func (f floatFormat[T]) exactLimit() int64 {
	limit := int64(1)
	for int64(f.widen(f.narrow(float64(limit+1)))) == limit+1 {
		limit *= 2
	}
	return limit
}

func (f floatFormat[T]) pattern(o operation, rank, ranks, terms int) *pattern {
	op, limit, factor := o.Op, f.exactLimit(), 1.0
	if o.scaled {
		factor = []float64{2, -0.5, -2, 0.5}[rank%4] // powers of two, so that products are exact
	}
	input, want := make([]T, period), make([]T, period)
	exact, largest := make([]float64, period), make([]float64, period)
	for i := range period {
		for r := range ranks {
			x := floatInput(op, r, ranks, i, limit)
			if r == rank {
				input[i] = f.narrow(x / factor)
			}
			if r >= terms {
				continue
			}
			largest[i] = max(largest[i], math.Abs(x))
			if r > 0 {
				x = reduceNumber(op, exact[i], x)
			}
			exact[i] = x
		}
		if op == dtype.Avg {
			exact[i] /= float64(ranks)
		}
		want[i] = f.narrow(exact[i])
	}
	p := newPattern(input, want, f.narrow(factor))
	if op == dtype.Avg {
		// A mean may be rounded at each hop: once to T, and thrice in the type that
		// it accumulates in. Hop k has a weight of k/ranks in the result.
		rounding := 1/float64(limit) + 3*min(1/float64(limit), 0x1p-24)
		tolerance := rounding * float64(ranks+1) / 2
		p.near = func(i int, got []byte) bool {
			return math.Abs(f.widen(view[T](got)[0])-exact[i]) <= tolerance*largest[i]
		}
	}
	return p
}

// floatInput returns values whose every partial result is exact in a type that
// holds the integers up to limit, so the order of the reduction does not matter.
func floatInput(op dtype.Op, rank, ranks, i int, limit int64) float64 {
	x := random(rank, i)
	within := func(bound int64) float64 { return float64(int64(x%uint64(2*bound+1)) - bound) }
	turn := int64((rank + i) % ranks)
	switch {
	case op == dtype.Max || op == dtype.Min:
		return within(limit)
	case op == dtype.Prod:
		sign := 1 - 2*float64(x&1)
		if turn < 2 {
			return sign * float64(3-turn)
		}
		return sign
	case turn >= limit: // With more ranks than limit, they take turns to contribute.
		return 0
	}
	return within(max(limit/int64(ranks), 1))
}

func reduceNumber[T integer | float64](op dtype.Op, a, b T) T {
	switch op {
	case dtype.Prod:
		return a * b
	case dtype.Max:
		return max(a, b)
	case dtype.Min:
		return min(a, b)
	case dtype.Sum, dtype.Avg, dtype.BitAnd, dtype.BitOr, dtype.BitXor:
	}
	return a + b
}
