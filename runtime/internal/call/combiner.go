package call

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Combiner is the caller's function of a call whose op is plan.FuncOp.
type Combiner interface {
	// Combine replaces each element of acc with its combination with that of next, which is from a later rank.
	// Both have count of the caller's elements, which are one or more whole operands. It may panic.
	Combine(acc, next unsafe.Pointer, count int)
	// MayExit reports whether Combine runs the caller's Go code, which may call runtime.Goexit.
	MayExit() bool
}

// ElementSize returns the bytes in one of the caller's elements. It counts an element of no size as one byte.
func (a *Args) ElementSize() int { return max(a.Layout.Size(), a.Type.Size()) }

// checkCombiner checks what is particular to a reduction by the caller's function.
func (a *Args) checkCombiner() *fault.Error {
	most := plan.MaxLayoutSize / a.ElementSize()
	switch count := a.Layout.Count(a.Src.Count); {
	case a.Combiner == nil:
		return Invalid("the reduction's function is nil")
	case a.Width < 1 || a.Width > most:
		return Invalid("the width is %d, not between 1 and %d", a.Width, most)
	case count%a.Width != 0:
		return Invalid("src has %d elements, which is not a multiple of the width, %d", count, a.Width)
	}
	return nil
}
