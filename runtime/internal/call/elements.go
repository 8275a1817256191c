package call

import (
	"math"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// SetElements sets the call's type and layout. If there is a layout, it converts the buffers' counts from elements to bytes.
func (a *Args) SetElements(t dtype.Type, l plan.Layout) {
	a.Type, a.Layout = t, l
	if l != 0 {
		a.Dst.Count *= l.Size()
		a.Src.Count *= l.Size()
	}
}

// RefuseType makes Check return err. It also sets a Type that no checked call has, so that no fast path takes the call for an earlier one.
func (a *Args) RefuseType(err *fault.Error) {
	a.Type, a.BadType = math.MaxUint8, err
}

// ByteCounts holds the lists of counts that CountsToBytes has given a call.
type ByteCounts struct{ dst, src []int }

var byteCounts = sync.Pool{New: func() any { return new(ByteCounts) }}

// CountsToBytes replaces the lists of a v-variant that has a layout with lists in bytes, and leaves the caller's own alone.
// The new lists last until Release.
func (a *Args) CountsToBytes() *ByteCounts {
	b := byteCounts.Get().(*ByteCounts)
	dstName, srcName := "counts", "counts"
	if a.Collective == tuning.AllToAll {
		dstName, srcName = "dstCounts", "srcCounts"
	}
	b.dst = a.appendScaled(b.dst[:0], dstName, a.DstCounts)
	b.src = a.appendScaled(b.src[:0], srcName, a.SrcCounts)
	a.DstCounts, a.SrcCounts = b.dst, b.src
	return b
}

// Release lets another call use the lists.
func (b *ByteCounts) Release() { byteCounts.Put(b) }

// appendScaled refuses the call if a count's bytes overflow, so that a bad count cannot wrap round to a good one.
func (a *Args) appendScaled(list []int, name string, counts []int) []int {
	size := a.Layout.Size()
	limit := math.MaxInt / max(size, 1)
	for rank, count := range counts {
		if (count < -limit || count > limit) && a.BadType == nil {
			a.RefuseType(Invalid("%s[%d] is %d, which cannot be the length of a block", name, rank, count))
		}
		list = append(list, count*size)
	}
	return list
}
