package plan

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// MaxRealSize is the size in bytes of the largest integer or float, and the least that a chunk may have.
	MaxRealSize = 8
	// MaxElementSize is that of the largest complex number. Chunks are multiples of it if messages have room for that.
	MaxElementSize = 2 * MaxRealSize

	cacheLine = 64
)

// Segment is the part of a call that one run of the steps handles.
type Segment struct {
	// Start and Length are in bytes, within the partitioned buffer or within each block.
	Start, Length int
	// Chunk is the size of a full chunk in bytes. The last chunks may be shorter, or empty.
	Chunk int
	// Chunks is the number of chunks in use. A step on a later chunk is skipped.
	Chunks int
}

// Segmenter divides a call into segments.
type Segmenter struct {
	bytes         int // in the whole call
	stride        int // the bytes in a full segment
	chunks        int // that share a segment's bytes; 1 unless the plan is partitioned
	alignment     int // of a chunk's size
	channelChunks int // in one channel; 0 if the plan has none
}

// Capacity returns the most bytes that one message of a call should carry, given
// the most that a link can. A call that sends one way gets shorter messages
// so that its sender and its receiver work at the same time.
// remotePair says that there are two ranks, which share no memory. Their packets have that effect already, and each message costs a system call.
func (p *Plan) Capacity(c tuning.Collective, bytes, capacity int, remotePair bool) int {
	if remotePair || p.AllPingPong || p.MessageChunks > 1 || !c.IsOneWay() {
		return capacity
	}
	share := alignDown(bytes/int(tuning.PipelineSegments.Value()), cacheLine)
	return min(capacity, max(share, int(tuning.PipelineChunk.Value())))
}

// Segmenter returns the segmenter for a call whose messages carry at most capacity
// bytes. bytes is the size of the buffer if that is partitioned, and otherwise of the longest block.
func (p *Plan) Segmenter(partitioned bool, bytes, capacity int) Segmenter {
	// Chunks are whole cache lines if possible, so that two ranks seldom write the same line of a buffer.
	g := Segmenter{bytes: bytes, chunks: 1, alignment: cacheLine}
	chunkBytes := capacity
	if p.MessageChunks > 1 {
		chunkBytes /= p.MessageChunks
		if chunkBytes < MaxElementSize {
			g.alignment = MaxRealSize
		} else if chunkBytes < cacheLine {
			g.alignment = MaxElementSize
		}
		chunkBytes = alignDown(chunkBytes, g.alignment)
	}
	if partitioned {
		g.chunks = p.Chunks
	}
	g.stride = chunkBytes * g.chunks
	if p.HasChannels {
		g.channelChunks = p.MessageChunks
	}
	return g
}

// KeepWhole makes every chunk a whole number of elements of any size. A full chunk must have room for one.
func (g *Segmenter) KeepWhole(elementSize int) {
	if g.alignment%elementSize != 0 {
		g.alignment = elementSize
	}
	g.stride -= g.stride % (g.alignment * g.chunks)
}

// NumSegments returns at least 1, since an empty call still sends all its messages.
func (g *Segmenter) NumSegments() int {
	if g.bytes <= g.stride {
		return 1
	}
	return divideUp(g.bytes, g.stride)
}

// Segment sets s to segment i.
func (g *Segmenter) Segment(s *Segment, i int) {
	s.Start = i * g.stride
	s.Length = min(g.bytes-s.Start, g.stride)
	s.Chunk = s.Length
	s.Chunks = math.MaxInt
	chunks := g.chunks
	if g.channelChunks > 0 {
		// A segment uses one channel for each channelBytes that it has.
		fullChannel := g.stride / g.chunks * g.channelChunks
		channelBytes := min(int(tuning.ChannelBytes.Value()), fullChannel)
		channels := max(divideUp(s.Length, channelBytes), 1)
		chunks = min(chunks, channels*g.channelChunks)
		s.Chunks = chunks
	}
	if chunks > 1 {
		s.Chunk = divideUp(s.Length, chunks*g.alignment) * g.alignment
	}
}

func divideUp(n, divisor int) int { return (n + divisor - 1) / divisor }

// alignDown rounds n down to a multiple of alignment, which is a power of two.
func alignDown(n, alignment int) int { return n &^ (alignment - 1) }
