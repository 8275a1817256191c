package call

import (
	"math"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// ErrNilContext is the error of any call whose context is nil.
var ErrNilContext = Invalid("the context is nil")

// Invalid formats the error of a bad argument.
func Invalid(format string, args ...any) *fault.Error {
	return fault.New(errcode.InvalidArgument, format, args...)
}

// Check returns what is wrong with the call, as far as one rank of so many can tell.
func (a *Args) Check(rank, ranks int) *fault.Error {
	if a.BadType != nil {
		return a.BadType
	}
	if a.IsPointToPoint() {
		return a.checkPeerAndTag(ranks)
	}
	dst, src := uintptr(a.Dst.Data), uintptr(a.Src.Data)
	// The fast path accepts a good all-reduce, and leaves every other verdict to CheckAt.
	if a.Collective == tuning.AllReduce && a.Dst.Count == a.Src.Count && a.Op.Accepts(a.Type) {
		bytes := uintptr(a.Src.Count * a.Type.Size())
		if dst == src || dst+bytes <= src || src+bytes <= dst {
			return nil
		}
	}
	if a.Separate {
		return a.checkSeparate(rank, ranks)
	}
	return a.CheckAt(rank, ranks, dst, src)
}

// CheckAt is Check for buffers that start at dst and src, whatever their Data is.
// It serves device memory, whose addresses a Go pointer must not hold.
func (a *Args) CheckAt(rank, ranks int, dst, src uintptr) *fault.Error {
	if a.Op == plan.FuncOp {
		if err := a.checkCombiner(); err != nil {
			return err
		}
	} else if a.Collective.Reduces() && !a.Op.Accepts(a.Type) {
		return a.badOp()
	}
	if a.Collective.IsScan() && a.Op == dtype.Avg {
		return Invalid("%v is not an op for a scan: scan with %v, and divide", a.Op, dtype.Sum)
	}
	if a.Collective.HasRoot() && (a.Root < 0 || a.Root >= ranks) {
		return Invalid("the root is %d, not between 0 and %d", a.Root, ranks-1)
	}
	if a.IsPointToPoint() {
		return a.checkPeerAndTag(ranks)
	}
	// BroadcastFrom passes two buffers on every rank, so a broadcast is checked as on its root.
	atRoot := a.Root == rank || a.Collective == tuning.Broadcast
	dstBlocks, srcBlocks := a.Collective.DstBlocks(atRoot), a.Collective.SrcBlocks(atRoot)
	switch {
	case dstBlocks == tuning.NoBlock || srcBlocks == tuning.NoBlock:
		return nil
	case dstBlocks != srcBlocks:
		return a.checkOwnBlock(rank, ranks, dst, src)
	case a.VVariant:
		return a.checkAllToAllV(rank, ranks, dst, src)
	case dstBlocks == tuning.BlockPerRank && a.Layout.Count(a.Src.Count)%ranks != 0:
		return Invalid("src has %d elements, which %d ranks cannot share equally", a.Layout.Count(a.Src.Count), ranks)
	case a.Dst.Count != a.Src.Count:
		return Invalid("dst has %d elements and src has %d, but their lengths must be equal", a.Layout.Count(a.Dst.Count), a.Layout.Count(a.Src.Count))
	case dst != src && a.overlapAt(dst, src):
		return Invalid("dst overlaps src without being the same buffer")
	}
	return nil
}

func (a *Args) badOp() *fault.Error {
	ops := slices.DeleteFunc(dtype.Ops(), func(op dtype.Op) bool { return !op.Accepts(a.Type) })
	return Invalid("%v is not an op for %v, whose ops are %v", a.Op, a.Type, ops)
}

func (a *Args) checkAllToAllV(rank, ranks int, dst, src uintptr) *fault.Error {
	if err := a.checkCounts("dstCounts", a.DstCounts, "dst", a.Dst, ranks); err != nil {
		return err
	}
	if err := a.checkCounts("srcCounts", a.SrcCounts, "src", a.Src, ranks); err != nil {
		return err
	}
	switch {
	case a.DstCounts[rank] != a.SrcCounts[rank]:
		return Invalid("the rank sends itself %d elements and expects %d", a.Layout.Count(a.SrcCounts[rank]), a.Layout.Count(a.DstCounts[rank]))
	case a.overlapAt(dst, src) && (dst != src || !slices.Equal(a.DstCounts, a.SrcCounts)):
		return Invalid("dst overlaps src without being the same buffer with the same counts")
	}
	return nil
}

// checkOwnBlock checks a call that has the rank's own block in one buffer, and all ranks' blocks in the other.
func (a *Args) checkOwnBlock(rank, ranks int, dst, src uintptr) *fault.Error {
	own, ownAt, ownName := a.Src, src, "src"
	all, allAt, allName := a.Dst, dst, "dst"
	if dstIsOwn, _ := SingleBlock(a.Collective); dstIsOwn {
		own, all = all, own
		ownAt, allAt = allAt, ownAt
		ownName, allName = allName, ownName
	}
	before := rank * own.Count // the elements of the lower ranks
	if a.VVariant {
		if err := a.checkCounts("counts", a.SrcCounts, allName, all, ranks); err != nil {
			return err
		}
		if own.Count != a.SrcCounts[rank] {
			return Invalid("%s has %d elements and counts[%d] is %d", ownName, a.Layout.Count(own.Count), rank, a.Layout.Count(a.SrcCounts[rank]))
		}
		before = 0
		for _, count := range a.SrcCounts[:rank] {
			before += count
		}
	} else if all.Count != ranks*own.Count {
		return Invalid("%s has %d elements, not %d ranks × the %d of %s", allName, a.Layout.Count(all.Count), ranks, a.Layout.Count(own.Count), ownName)
	}
	if a.overlapAt(dst, src) && ownAt != allAt+uintptr(before*a.Type.Size()) {
		return Invalid("dst overlaps src, and %s is not the rank's own block of %s", ownName, allName)
	}
	return nil
}

// checkCounts checks that counts has an entry for each rank, and that the entries fill the buffer exactly.
func (a *Args) checkCounts(name string, counts []int, bufferName string, b Buffer, ranks int) *fault.Error {
	if len(counts) != ranks {
		return Invalid("%s has %d entries for %d ranks", name, len(counts), ranks)
	}
	total := 0
	for rank, count := range counts {
		if count < 0 || count > b.Count {
			return Invalid("%s[%d] is %d, and %s has %d elements", name, rank, a.Layout.Count(count), bufferName, a.Layout.Count(b.Count))
		}
		total += count
	}
	if total != b.Count {
		return Invalid("%s has %d elements, and %s add up to %d", bufferName, a.Layout.Count(b.Count), name, a.Layout.Count(total))
	}
	return nil
}

func (a *Args) checkPeerAndTag(ranks int) *fault.Error {
	receives := a.Collective == tuning.Recv
	anySource := receives && a.Peer == AnySource
	anyTag := receives && a.Tag == AnyTag
	switch {
	case (a.Peer < 0 || a.Peer >= ranks) && !anySource && a.Peer != NoPeer:
		return Invalid("the peer is %d, not between 0 and %d", a.Peer, ranks-1)
	case (a.Tag < 0 || a.Tag > math.MaxInt32) && !anyTag:
		return Invalid("the tag is %d, not between 0 and %d", a.Tag, math.MaxInt32)
	}
	return nil
}
