package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Buffer is one of the caller's buffers.
type Buffer struct {
	Base unsafe.Pointer
	// Single marks a buffer that holds one block, not one for each rank.
	Single bool
	// Edges, for uneven blocks, has where each starts in bytes, and the last ends.
	Edges []int
}

// Call is a checked call. Its buffers are in place or do not overlap.
type Call struct {
	Signature plan.Signature
	Protocol  tuning.Protocol
	Dst, Src  Buffer
	// Bytes is the size of a buffer that is cut, or else of the longest block.
	Bytes int
	Cut   bool
	// PerPair marks blocks whose length only their sender and receiver know.
	PerPair bool
	Long    bool // see transport.Mode
	Stream  bool // write Dst past the cache

	Type   dtype.Type
	Size   int // of an element
	Op     dtype.Op
	Reduce kernels.Kernel // for Type and Op
	// Compress marks a call whose Lossy messages are of type Wire.
	Compress bool
	Wire     dtype.Type
	// Widens marks a reduction that runs in the type of plan.Widening.
	Widens bool
	// Factor, if not nil, is an element by which the input is multiplied.
	Factor unsafe.Pointer
}

func (c *Call) way(place plan.Place) transport.Mode {
	return transport.Mode{Protocol: c.Protocol, Swap: place == plan.PingPong, Long: c.Long}
}

// side returns the buffer whose shape a place has.
func (c *Call) side(place plan.Place) *Buffer {
	if place == plan.Input || place == plan.PeerInput {
		return &c.Src
	}
	return &c.Dst
}

type segment struct {
	plan.Segment
	// refills says that there is a next segment, and that steps may begin it.
	refills bool
	next    plan.Segment
}

// piece returns where count chunks lie in a buffer. Only in one that is cut may count exceed 1.
func (s *segment) piece(c *Call, b *Buffer, chunk, count int) (offset, bytes int) {
	switch {
	case c.Cut:
		offset, bytes = chunk*s.Chunk, min(count*s.Chunk, s.Length-chunk*s.Chunk)
	case b.Edges != nil:
		offset, bytes = b.Edges[chunk], min(s.Length, b.Edges[chunk+1]-b.Edges[chunk]-s.Start)
	default:
		offset, bytes = chunk*c.Bytes, s.Length
	}
	switch {
	case bytes <= 0:
		return 0, 0 // a pointer may not leave its buffer
	case b.Single:
		return s.Start, bytes
	}
	return s.Start + offset, bytes
}
