package comm

import (
	"math"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/p2p"
)

// Envelope says which message a receive took.
type Envelope = p2p.Envelope

// The wildcards of a receive.
const (
	AnySource = p2p.AnySource
	AnyTag    = p2p.AnyTag
)

// Buffer is a slice without its type.
type Buffer struct {
	Data  unsafe.Pointer
	Count int
}

// Request is a call as its caller made it. A call with one buffer has it in both Dst and Src.
type Request struct {
	Collective tuning.Collective
	Type       dtype.Type
	Op         dtype.Op
	// Uneven calls have counts. All-gather and reduce-scatter have the same in both.
	Uneven bool
	// Scaled calls have an element in the first bytes of Factor.
	Scaled               bool
	Factor               uint64
	Dst, Src             Buffer
	Root                 int // or the peer of a send or receive
	DstCounts, SrcCounts []int

	Tag  int
	From *Envelope

	fused  int    // how many all-reduces it stands for, if several
	splits bool   // it is an all-reduce within a split, and signed as that
	detail uint64 // a digest of what else the ranks must agree on
}

func (r *Request) isTransfer() bool {
	return r.Collective.IsPointToPoint()
}

// singles reports which buffers hold one block, where the other holds one for each rank.
func singles(c tuning.Collective) (dst, src bool) {
	dstBlocks, srcBlocks := c.DstBlocks(true), c.SrcBlocks(true)
	return dstBlocks == tuning.OneBlock && srcBlocks == tuning.BlockPerRank,
		srcBlocks == tuning.OneBlock && dstBlocks == tuning.BlockPerRank
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(errcode.InvalidArgument, format, args...)
}

// check returns what is wrong with a request, as far as one rank can tell.
func (c *Comm) check(r *Request) *fault.Error {
	if r.Collective.Reduces() && !r.Op.Accepts(r.Type) {
		return invalid("%v is not an op for %v", r.Op, r.Type)
	}
	if r.Collective.HasRoot() && (r.Root < 0 || r.Root >= c.size) {
		return invalid("the root is %d, not between 0 and %d", r.Root, c.size-1)
	}
	if r.isTransfer() {
		return c.checkTransfer(r)
	}
	atRoot := r.Root == c.rank
	dst, src := r.Collective.DstBlocks(atRoot), r.Collective.SrcBlocks(atRoot)
	switch {
	case r.Collective == tuning.Broadcast: // BroadcastFrom's buffers are compared on every rank.
		return checkAlike(r)
	case dst == tuning.NoBlock || src == tuning.NoBlock:
		return nil
	case dst != src:
		return c.checkBlocks(r)
	case dst == tuning.BlockPerRank:
		return c.checkAllToAll(r)
	}
	return checkAlike(r)
}

func checkAlike(r *Request) *fault.Error {
	switch {
	case r.Dst.Count != r.Src.Count:
		return invalid("dst has %d elements and src has %d", r.Dst.Count, r.Src.Count)
	case r.Dst.Data != r.Src.Data && r.overlaps():
		return invalid("dst overlaps src without being the same buffer")
	}
	return nil
}

func (r *Request) overlaps() bool {
	dst, src := spanOf(r.Dst, r.Type.Size()), spanOf(r.Src, r.Type.Size())
	return r.Dst.Count > 0 && r.Src.Count > 0 && dst.from < src.to && src.from < dst.to
}

func (c *Comm) checkAllToAll(r *Request) *fault.Error {
	if !r.Uneven {
		if r.Src.Count%c.size != 0 {
			return invalid("src has %d elements, which %d ranks cannot share equally", r.Src.Count, c.size)
		}
		return checkAlike(r)
	}
	if err := c.checkCounts("dstCounts", r.DstCounts, "dst", r.Dst); err != nil {
		return err
	}
	if err := c.checkCounts("srcCounts", r.SrcCounts, "src", r.Src); err != nil {
		return err
	}
	switch {
	case r.DstCounts[c.rank] != r.SrcCounts[c.rank]:
		return invalid("the rank sends itself %d elements and expects %d", r.SrcCounts[c.rank], r.DstCounts[c.rank])
	case r.overlaps() && (r.Dst.Data != r.Src.Data || !slices.Equal(r.DstCounts, r.SrcCounts)):
		return invalid("dst overlaps src without being the same buffer with the same counts")
	}
	return nil
}

// checkBlocks is for a call with one block in one buffer, and all ranks' in the other.
func (c *Comm) checkBlocks(r *Request) *fault.Error {
	one, all, oneName, allName := r.Src, r.Dst, "src", "dst"
	if dst, _ := singles(r.Collective); dst {
		one, all, oneName, allName = all, one, allName, oneName
	}
	before := c.rank * one.Count
	if r.Uneven {
		if err := c.checkCounts("counts", r.SrcCounts, allName, all); err != nil {
			return err
		}
		if one.Count != r.SrcCounts[c.rank] {
			return invalid("%s has %d elements and counts[%d] is %d", oneName, one.Count, c.rank, r.SrcCounts[c.rank])
		}
		before = 0
		for _, count := range r.SrcCounts[:c.rank] {
			before += count
		}
	} else if all.Count != c.size*one.Count {
		return invalid("%s has %d elements, not %d ranks × the %d of %s", allName, all.Count, c.size, one.Count, oneName)
	}
	if r.overlaps() && uintptr(one.Data) != uintptr(all.Data)+uintptr(before*r.Type.Size()) {
		return invalid("dst overlaps src, and %s is not the rank's own block of %s", oneName, allName)
	}
	return nil
}

func (c *Comm) checkCounts(name string, counts []int, bufferName string, b Buffer) *fault.Error {
	if len(counts) != c.size {
		return invalid("%s has %d entries for %d ranks", name, len(counts), c.size)
	}
	total := 0
	for rank, count := range counts {
		if count < 0 || count > b.Count {
			return invalid("%s[%d] is %d, and %s has %d elements", name, rank, count, bufferName, b.Count)
		}
		total += count
	}
	if total != b.Count {
		return invalid("%s has %d elements, and %s add up to %d", bufferName, b.Count, name, total)
	}
	return nil
}

func (c *Comm) checkTransfer(r *Request) *fault.Error {
	receives := r.Collective == tuning.Recv
	switch {
	case (r.Root < 0 || r.Root >= c.size) && (!receives || r.Root != AnySource):
		return invalid("the peer is %d, not between 0 and %d", r.Root, c.size-1)
	case (r.Tag < 0 || r.Tag > math.MaxInt32) && (!receives || r.Tag != AnyTag):
		return invalid("the tag is %d, not between 0 and %d", r.Tag, math.MaxInt32)
	}
	return nil
}

// asOp writes a checked send or receive to op.
func (r *Request) asOp(op *p2p.Op) {
	op.Send, op.Peer, op.Tag, op.From = r.Collective == tuning.Send, r.Root, r.Tag, r.From
	op.Type, op.Data, op.Count = r.Type, r.Src.Data, r.Src.Count
}
