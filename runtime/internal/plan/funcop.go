package plan

import "github.com/goccl/goccl/generated/dtype"

// FuncOp is the op of a reduction by the caller's own function. It is far above the spec's ops.
const FuncOp dtype.Op = 254

// OpName is the call's op as errors and reports show it.
func (s *Signature) OpName() string {
	if s.Op() == FuncOp {
		return "func"
	}
	return s.Op().String()
}
