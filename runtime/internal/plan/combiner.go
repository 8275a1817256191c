package plan

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
)

// FuncOp is the op of a reduction by the caller's own function. It is far above the spec's ops.
const FuncOp dtype.Op = 254

// Combiner is the caller's function of a call whose op is FuncOp.
type Combiner interface {
	// Combine replaces each element of acc with its combination with that of next, which is from a later rank.
	// Both have count of the caller's elements, which are one or more whole operands. It may panic.
	Combine(acc, next unsafe.Pointer, count int)
}

// OpName is the call's op as errors and reports show it.
func (s *Signature) OpName() string {
	if s.Op() == FuncOp {
		return "func"
	}
	return s.Op().String()
}
