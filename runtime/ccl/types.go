package ccl

import "github.com/goccl/goccl/generated/dtype"

// Element lists the types that collectives take. It names them exactly, so that
// another package's half-precision type cannot be summed as integers.
type Element = dtype.Element

// The narrow floats are bit patterns. Package kernels converts them to and from float32.
type (
	Float16    = dtype.Float16
	BFloat16   = dtype.BFloat16
	Float8E4M3 = dtype.Float8E4M3
	Float8E5M2 = dtype.Float8E5M2
)

// Op is a reduction.
type Op = dtype.Op

// The reductions. Package dtype describes each.
const (
	Sum    = dtype.Sum
	Prod   = dtype.Prod
	Min    = dtype.Min
	Max    = dtype.Max
	Avg    = dtype.Avg
	BitAnd = dtype.BitAnd
	BitOr  = dtype.BitOr
	BitXor = dtype.BitXor
)
