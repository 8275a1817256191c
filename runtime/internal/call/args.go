// Package call holds what happens to a call before any data moves: its arguments, their
// checks, the recording of groups, and the rule that a communicator has one caller at a
// time. The communicators on host memory and on device memory share it.
package call

import (
	"strconv"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Buffer is a slice without its element type.
type Buffer struct {
	Data  unsafe.Pointer
	Count int // the number of elements
}

// Bytes returns the buffer's memory, given the size of an element.
func (b Buffer) Bytes(elementSize int) []byte {
	return unsafe.Slice((*byte)(b.Data), b.Count*elementSize)
}

// Span returns the buffer's addresses, given the size of an element.
func (b Buffer) Span(elementSize int) Span { return b.spanAt(uintptr(b.Data), elementSize) }

func (b Buffer) spanAt(address uintptr, elementSize int) Span {
	return Span{address, address + uintptr(b.Count*elementSize)}
}

// Span is the addresses from From up to, but not including, To.
type Span struct{ From, To uintptr }

// Len returns the number of bytes.
func (s Span) Len() int { return int(s.To - s.From) }

// Overlaps reports whether the two spans have an address in common.
func (s Span) Overlaps(other Span) bool {
	return max(s.From, other.From) < min(s.To, other.To)
}

// Args is a collective, a send or a receive as its caller made it.
//
// A blocking call keeps its Args on the caller's stack. Code on that path must not store
// the pointer or convert it to an interface, because every call would then allocate.
type Args struct {
	Collective tuning.Collective
	Type       dtype.Type
	Op         dtype.Op
	// VVariant says that each rank's block has its own count, in DstCounts and SrcCounts.
	VVariant bool
	// Scaled says that the input is multiplied by Factor.
	Scaled bool
	// Split marks an all-reduce that the communicator makes as part of a split, and signs as a split.
	Split bool
	// Match says which messages a receive takes.
	Match Match
	// Replaced marks a send whose buffer is also that of the receive that follows it.
	Replaced bool
	Factor   plan.Factor
	// Layout is 0 for the spec's own types. For any other, Type is uint8 and all counts are bytes.
	Layout plan.Layout
	// BadType, unless it is nil, says why the call cannot take its caller's element type. RefuseType sets it.
	BadType *fault.Error

	// Combiner and Width belong to a call whose op is plan.FuncOp. Each run of Width of the caller's elements is one operand.
	Combiner Combiner
	Width    int

	// A call with one buffer has it in both Dst and Src.
	Dst, Src Buffer
	Root     int
	// Only an all-to-all has two different lists. A gather or a scatter has none, except on its root.
	DstCounts, SrcCounts []int

	// Peer and Tag belong to a send or a receive.
	Peer, Tag int
	// From and Status, unless they are nil, are where a receive reports which message it has matched.
	From   *Envelope
	Status *MessageStatus

	// Separate says that a buffer with a block for each rank is a BlockList. SetBlocks sets it. The memory
	// of such a call is given by DstBlocks and SrcBlocks, and not by Bytes, Span, BuffersOverlap or Accesses.
	Separate bool
	// Fused is the number of all-reduces that the communicator has joined into this one, or 0.
	Fused int32
	// Detail is a digest of anything else that the ranks must agree on in this call.
	Detail uint64
	// SignedAs, unless it is nil, gives a barrier the Data and Call words of another collective, without a sequence
	// number. The barrier then succeeds only if all ranks have made that collective, whose data moves by other means.
	SignedAs *plan.Signature
}

// IsPointToPoint reports whether the call is a send or a receive.
func (a *Args) IsPointToPoint() bool { return a.Collective.IsPointToPoint() }

// Name returns what errors call the call, such as "all-reduce" or "send to rank 3 with tag 7".
func (a *Args) Name() string {
	var name string
	switch {
	case !a.IsPointToPoint():
		return a.Collective.String()
	case a.Collective == tuning.Send:
		name = "send to rank " + strconv.Itoa(a.Peer)
	case a.Peer == AnySource:
		name = a.Match.verb() + " from any rank"
	default:
		name = a.Match.verb() + " from rank " + strconv.Itoa(a.Peer)
	}
	if a.Tag > 0 {
		name += " with tag " + strconv.Itoa(a.Tag)
	}
	return name
}

// BuffersOverlap reports whether Dst and Src have a byte in common.
func (a *Args) BuffersOverlap() bool { return a.overlapAt(uintptr(a.Dst.Data), uintptr(a.Src.Data)) }

// overlapAt is BuffersOverlap for buffers that start at dst and src.
func (a *Args) overlapAt(dst, src uintptr) bool {
	size := a.Type.Size()
	return a.Dst.spanAt(dst, size).Overlaps(a.Src.spanAt(src, size))
}

// Accesses returns the memory that the call reads and writes on a rank, if its buffers start
// at dst and src. The span of a buffer that the rank does not use is empty.
func (a *Args) Accesses(rank int, dst, src uintptr) (read, written Span) {
	atRoot, size := a.Root == rank, a.Type.Size()
	if a.Collective.SrcBlocks(atRoot) != tuning.NoBlock && !a.Replaced {
		read = a.Src.spanAt(src, size)
	}
	onlyReads := a.Collective == tuning.Broadcast && atRoot && dst == src
	if a.Collective.DstBlocks(atRoot) != tuning.NoBlock && !onlyReads {
		written = a.Dst.spanAt(dst, size)
	}
	return read, written
}

// SingleBlock reports which buffer of a collective holds one block while the other holds
// a block for each rank. Both results are false if the two buffers have the same length.
func SingleBlock(c tuning.Collective) (dst, src bool) {
	dstBlocks, srcBlocks := c.DstBlocks(true), c.SrcBlocks(true)
	dst = dstBlocks == tuning.OneBlock && srcBlocks == tuning.BlockPerRank
	src = srcBlocks == tuning.OneBlock && dstBlocks == tuning.BlockPerRank
	return dst, src
}
