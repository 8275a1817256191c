package call

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the calls on separate blocks, in which each rank's block of a buffer has an address of its own.

// BlockList is the blocks of one buffer, by rank. In a call with Separate set, the Data of
// a buffer that has a block for each rank points to one, and its Count is their total.
type BlockList []Buffer

// BlockLists holds the lists that SetBlocks has given a call.
type BlockLists struct{ dst, src listedBuffer }

// listedBuffer is the memory for the lists of one buffer.
type listedBuffer struct {
	blocks BlockList
	counts []int
}

var blockLists = sync.Pool{New: func() any { return new(BlockLists) }}

// SetBlocks sets the buffers of a collective that has a v-variant, once its type, layout and root are set. Each list has the
// blocks that its buffer has on this rank, with counts in the caller's elements. That of a buffer which the rank lacks is ignored.
// The call gets copies of the lists, which last until Release.
//
// The call becomes the plain collective if all ranks know that the blocks are equal, and otherwise the v-variant.
func (a *Args) SetBlocks(dst, src []Buffer, rank, ranks int) *BlockLists {
	l := blockLists.Get().(*BlockLists)
	dstBlocks, srcBlocks := a.Collective.DstBlocks(a.Root == rank), a.Collective.SrcBlocks(a.Root == rank)
	a.Dst, a.DstCounts = l.dst.fill(a, "dst", dst, dstBlocks, ranks)
	a.Src, a.SrcCounts = l.src.fill(a, "src", src, srcBlocks, ranks)
	a.Separate = dstBlocks == tuning.BlockPerRank || srcBlocks == tuning.BlockPerRank
	if a.DstCounts == nil {
		a.DstCounts = a.SrcCounts
	}
	if a.SrcCounts == nil {
		a.SrcCounts = a.DstCounts
	}
	a.VVariant = plan.HasPairCounts(a.Collective) || !areEqual(a.SrcCounts)
	if !a.VVariant {
		a.DstCounts, a.SrcCounts = nil, nil
	}
	return l
}

func areEqual(counts []int) bool {
	return !slices.ContainsFunc(counts, func(count int) bool { return count != counts[0] })
}

// fill returns a buffer of the call and, if that has a block for each rank, their counts in the caller's elements.
// It refuses the call if the blocks are not those of such a buffer.
func (l *listedBuffer) fill(a *Args, name string, blocks []Buffer, kind tuning.Blocks, ranks int) (Buffer, []int) {
	if kind == tuning.NoBlock {
		return Buffer{}, nil
	}
	if wanted := kind.Elements(1, ranks); len(blocks) != wanted {
		a.RefuseType(Invalid("%s has %d blocks, not %d", name, len(blocks), wanted))
		return Buffer{}, nil
	}
	total := 0
	for i, b := range blocks {
		if b.Count < 0 {
			a.RefuseType(Invalid("block %d of %s has %d elements", i, name, b.Count))
		}
		l.counts = append(l.counts, b.Count)
		if a.Layout != 0 {
			b.Count *= a.Layout.Size()
		}
		l.blocks = append(l.blocks, b)
		total += b.Count
	}
	if kind == tuning.OneBlock {
		return l.blocks[0], nil
	}
	return Buffer{Data: unsafe.Pointer(&l.blocks), Count: total}, l.counts
}

// Release lets go of the blocks, and lets another call use the lists.
func (l *BlockLists) Release() {
	l.dst.reset()
	l.src.reset()
	blockLists.Put(l)
}

func (l *listedBuffer) reset() {
	clear(l.blocks)
	l.blocks, l.counts = l.blocks[:0], l.counts[:0]
}

// DstBlocks returns the memory of Dst, which is in one piece unless the call has separate blocks there.
func (a *Args) DstBlocks() BlockList {
	if a.Separate && a.Collective.DstBlocks(true) == tuning.BlockPerRank {
		return *(*BlockList)(a.Dst.Data)
	}
	return unsafe.Slice(&a.Dst, 1)
}

// SrcBlocks is DstBlocks for Src.
func (a *Args) SrcBlocks() BlockList {
	if a.Separate && a.Collective.SrcBlocks(true) == tuning.BlockPerRank {
		return *(*BlockList)(a.Src.Data)
	}
	return unsafe.Slice(&a.Src, 1)
}

// cloneBlockLists gives a call on separate blocks lists that outlast their Release.
func (a *Args) cloneBlockLists() {
	clone := func(list unsafe.Pointer) unsafe.Pointer {
		blocks := slices.Clone(*(*BlockList)(list))
		return unsafe.Pointer(&blocks)
	}
	dstIsSingle, srcIsSingle := SingleBlock(a.Collective)
	if !dstIsSingle {
		a.Dst.Data = clone(a.Dst.Data)
	}
	if !srcIsSingle {
		a.Src.Data = clone(a.Src.Data)
	}
}

// checkSeparate is Check for a call on separate blocks.
func (a *Args) checkSeparate(rank, ranks int) *fault.Error {
	// Apart from their addresses, the rules are those for two contiguous buffers that do not overlap.
	if err := a.CheckAt(rank, ranks, 0, uintptr(a.Dst.Count*a.Type.Size())); err != nil {
		return err
	}
	return a.checkBlockOverlaps(rank)
}

var blockOverlaps = sync.Pool{New: func() any { return new(OverlapFinder) }}

// checkBlockOverlaps refuses a block of dst that overlaps any other block, except
// that a buffer of one block may be the rank's own block of the other buffer.
func (a *Args) checkBlockOverlaps(rank int) *fault.Error {
	dst, src, size := a.DstBlocks(), a.SrcBlocks(), a.Type.Size()
	dstIsSingle, srcIsSingle := SingleBlock(a.Collective)
	inPlace := -1 // The block of src that may also be written.
	switch {
	case dstIsSingle && dst[0] == src[rank]:
		inPlace = rank
	case srcIsSingle && src[0] == dst[rank]:
		inPlace = 0
	}

	f := blockOverlaps.Get().(*OverlapFinder)
	defer blockOverlaps.Put(f)
	f.Reset()
	for i, b := range dst {
		f.Add(i, Span{}, b.Span(size), false)
	}
	for i, b := range src {
		if i != inPlace {
			f.Add(len(dst)+i, b.Span(size), Span{}, false)
		}
	}
	writer, other, found := f.Find()
	switch {
	case !found:
		return nil
	case other < len(dst):
		return Invalid("blocks %d and %d of dst overlap", min(writer, other), max(writer, other))
	}
	return Invalid("%s overlaps %s", blockName("dst", writer, dstIsSingle), blockName("src", other-len(dst), srcIsSingle))
}

func blockName(buffer string, block int, isSingle bool) string {
	if isSingle {
		return buffer
	}
	return fmt.Sprintf("block %d of %s", block, buffer)
}

// addBlocks is Add for a collective on separate blocks.
func (f *OverlapFinder) addBlocks(call int, a *Args) {
	size := a.Type.Size()
	for _, b := range a.DstBlocks() {
		f.Add(call, Span{}, b.Span(size), true)
	}
	for _, b := range a.SrcBlocks() {
		f.Add(call, b.Span(size), Span{}, true)
	}
}
