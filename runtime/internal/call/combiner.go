package call

import (
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// OperandSize returns the bytes that a checked call's Combiner must get in one piece. It is at least 1.
func (a *Args) OperandSize() int { return a.Width * a.callersElementSize() }

// callersElementSize counts an element of no size as one byte.
func (a *Args) callersElementSize() int { return max(a.Layout.Size(), a.Type.Size()) }

// checkCombiner checks what is particular to a reduction by the caller's function.
func (a *Args) checkCombiner() *fault.Error {
	most := plan.MaxLayoutSize / a.callersElementSize()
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
