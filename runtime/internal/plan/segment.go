package plan

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// MaxElementSize is the size of the largest element.
	MaxElementSize = 8
	// line is the size of a cache line.
	line = 64
)

// Segment is the part of a call that each step handles at a time.
type Segment struct {
	Start, Length int // in the buffer that is cut, or in each block
	Chunk         int // the most bytes in a chunk
	// Chunks is how many are in use. A step on a later one is left out.
	Chunks int
}

// Segmenter divides a call into segments.
type Segmenter struct {
	bytes, stride int
	chunks, unit  int // chunks is 1 unless the buffer is cut
	lane          int // the chunks in one, if the plan has lanes
}

// Capacity lowers the bytes that one message may carry for a call that goes one
// way, so that its sender and receiver work at once.
func (p *Plan) Capacity(c tuning.Collective, bytes, capacity int) int {
	if p.AllPingPong || p.MessageChunks > 1 || !c.HasRoot() {
		return capacity
	}
	return min(capacity, max(bytes/int(tuning.PipelineSegments.Value())&^(line-1), int(tuning.PipelineChunk.Value())))
}

// Segmenter is for a buffer that is cut, or a longest block, of the given size, and messages of at most capacity bytes.
func (p *Plan) Segmenter(cut bool, bytes, capacity int) Segmenter {
	// Whole lines if possible, so that two ranks seldom write one line of a buffer.
	unit, chunks := line, 1
	if p.MessageChunks > 1 {
		if capacity /= p.MessageChunks; capacity < unit {
			unit = MaxElementSize
		}
		capacity &^= unit - 1
	}
	if cut {
		chunks = p.Chunks
	}
	c := Segmenter{bytes: bytes, stride: capacity * chunks, chunks: chunks, unit: unit}
	if p.HasChannels {
		c.lane = p.MessageChunks
	}
	return c
}

// NumSegments is at least 1, since an empty call still sends all its messages.
func (c *Segmenter) NumSegments() int {
	if c.bytes <= c.stride {
		return 1
	}
	return (c.bytes + c.stride - 1) / c.stride
}

// Segment sets s to segment i.
func (c *Segmenter) Segment(s *Segment, i int) {
	s.Start = i * c.stride
	s.Length = min(c.bytes-s.Start, c.stride)
	s.Chunk, s.Chunks = s.Length, math.MaxInt
	chunks := c.chunks
	if c.lane > 0 {
		least := min(int(tuning.ChannelBytes.Value()), c.stride/c.chunks*c.lane)
		chunks = min(chunks, c.lane*max((s.Length+least-1)/least, 1))
		s.Chunks = chunks
	}
	if chunks > 1 {
		s.Chunk = ((s.Length+chunks-1)/chunks + c.unit - 1) &^ (c.unit - 1)
	}
}
