package ccl

import "github.com/goccl/goccl/generated/dtype"

// Reducible is the types that an [Op] reduces: integers, floats, complex numbers and bools, and named
// types of those, such as time.Duration. A named 8- or 16-bit integer compiles but gives an error, since it may
// be another package's half-precision float. [Float16] and the other narrow floats of this package are fine.
// Complex numbers have Sum, Prod and Avg. Bools have BitAnd,
// BitOr and BitXor as logical ops, and Min and Max.
//
// Calls that only move data take any type without pointers, and give an error for any other.
type Reducible = dtype.Reducible

// Element is exactly the integers and floats of a fixed size, including the narrow floats.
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
