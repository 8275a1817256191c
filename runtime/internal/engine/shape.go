package engine

import (
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Shape is all that the compiler must know of a checked call. The call's buffers are in place or do not overlap.
type Shape struct {
	Collective tuning.Collective
	Type       dtype.Type
	Op         dtype.Op
	Protocol   tuning.Protocol
	Dst, Src   Layout
	// Bytes is the size of a partitioned buffer, or else of the longest block.
	Bytes int
	// Partitioned says that the buffers are divided into chunks, and not made of blocks. See package plan.
	Partitioned bool
	// PerPair says that only a block's sender and its receiver know its length.
	PerPair bool
	// BlockProtocols is nil unless the call is PerPair and has a root. It then chooses each block's protocol, in place of Protocol.
	BlockProtocols interface {
		Protocol(c tuning.Collective, bytes int64) tuning.Protocol
	}
	// DiscardsResult says that this rank's dst must not be touched, as on all but the root of a reduce.
	DiscardsResult bool

	// Scaled says that the input is multiplied by a factor.
	Scaled bool
	// SharesFactors says that a scaled call's inputs travel as they are, and the rank that adds them multiplies them.
	// The type must be a narrow float, and the plan must reduce each element in one step, in rank order.
	SharesFactors bool
	// Stream says to write dst with non-temporal stores.
	Stream bool
	// Widens says that the reduction runs in the type of plan.Widening.
	Widens bool
	// Compress says that the plan's Compressed messages carry elements of type Wire.
	Compress bool
	Wire     dtype.Type

	// These are 0 unless Op is plan.FuncOp. They are then the bytes in one of the caller's
	// elements, and in a run of those that the caller's function must get in one piece.
	ElementSize, OperandSize int
	// SplitsOperands says that no message can carry so many bytes. The plan must then have one chunk, and reduce only into Output.
	SplitsOperands bool
}

// Layout says where the blocks lie in one of the caller's buffers.
type Layout struct {
	// Single marks a buffer that holds one block, and not one for each rank.
	Single bool
	// Separate marks a buffer whose blocks each have an address of their own. Edges then gives only their lengths.
	Separate bool
	// Edges is nil if all blocks that this rank knows of have the same length. Otherwise it has where each
	// block starts, in bytes, and where the last one ends.
	Edges []int
}

// reducesBools reports whether the call's results must be valid bools, whatever bytes its inputs have.
func (s *Shape) reducesBools() bool {
	return s.Type == dtype.Bool && s.Collective.Reduces() && s.Op != plan.FuncOp
}

// layoutOf returns the layout that a place's data has.
func (s *Shape) layoutOf(place plan.Place) *Layout {
	if place == plan.Input || place == plan.PeerInput {
		return &s.Src
	}
	return &s.Dst
}

// blockBytes returns the length of a whole block of a buffer.
func (s *Shape) blockBytes(l *Layout, block int32) int {
	if l.Edges == nil {
		return s.Bytes
	}
	return l.Edges[block+1] - l.Edges[block]
}

// piece returns where count chunks of a segment lie in a buffer, or in their own block if that is separate.
// count may exceed 1 only if the buffer is partitioned.
func (s *Shape) piece(segment *plan.Segment, l *Layout, chunk, count int) (offset, bytes int) {
	switch {
	case s.Partitioned:
		offset = chunk * segment.Chunk
		bytes = min(count*segment.Chunk, segment.Length-offset)
	case l.Edges != nil:
		offset = l.Edges[chunk]
		bytes = min(segment.Length, l.Edges[chunk+1]-offset-segment.Start)
	default:
		offset, bytes = chunk*s.Bytes, segment.Length
	}
	switch {
	case bytes <= 0:
		return 0, 0 // A pointer may not leave its buffer.
	case l.Single || l.Separate:
		return segment.Start, bytes
	}
	return segment.Start + offset, bytes
}
