package engine

import (
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// fillIdentity sets each element of dst, which is not empty, to the value that op leaves any other unchanged by.
// That is not known for the caller's function, which gets zeros.
func fillIdentity(dst []byte, t dtype.Type, op dtype.Op) {
	if op == plan.FuncOp {
		clear(dst)
		return
	}
	first := unsafe.Pointer(&dst[0])
	switch t {
	case dtype.I8:
		*(*int8)(first) = identity[int8](op, math.MinInt8, math.MaxInt8)
	case dtype.I16:
		*(*int16)(first) = identity[int16](op, math.MinInt16, math.MaxInt16)
	case dtype.I32:
		*(*int32)(first) = identity[int32](op, math.MinInt32, math.MaxInt32)
	case dtype.I64:
		*(*int64)(first) = identity[int64](op, math.MinInt64, math.MaxInt64)
	case dtype.U8:
		*(*uint8)(first) = identity[uint8](op, 0, math.MaxUint8)
	case dtype.U16:
		*(*uint16)(first) = identity[uint16](op, 0, math.MaxUint16)
	case dtype.U32:
		*(*uint32)(first) = identity[uint32](op, 0, math.MaxUint32)
	case dtype.U64:
		*(*uint64)(first) = identity[uint64](op, 0, math.MaxUint64)
	case dtype.Bool:
		*(*uint8)(first) = identity[uint8](op, 0, 1) & 1
	case dtype.C64:
		*(*complex64)(first) = complex(identity[float32](op, 0, 0), 0)
	case dtype.C128:
		*(*complex128)(first) = complex(identity[float64](op, 0, 0), 0)
	case dtype.F64:
		*(*float64)(first) = identity(op, math.Inf(-1), math.Inf(1))
	case dtype.F32, dtype.F16, dtype.BF16, dtype.F8E4M3, dtype.F8E5M2:
		highest := float32(math.Inf(1))
		if t == dtype.F8E4M3 {
			highest = largestF8E4M3
		}
		compress.Narrow(first, []float32{identity(op, -highest, highest)}, t)
	}
	repeat(dst, t.Size())
}

// largestF8E4M3 is the highest value of the one float type that has no infinities.
const largestF8E4M3 = 448

func identity[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64](op dtype.Op, lowest, highest T) T {
	var zero T
	switch op {
	case dtype.Prod:
		return 1
	case dtype.Min:
		return highest
	case dtype.Max:
		return lowest
	case dtype.BitAnd:
		return zero - 1
	case dtype.Sum, dtype.Avg, dtype.BitOr, dtype.BitXor:
	}
	return zero
}
