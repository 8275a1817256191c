package shm

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// location says where the data of a message lies under the Simple protocol, unless that is a ping-pong message.
// The sender chooses it, and writes it beside the header.
type location struct {
	part     part
	cell     cell
	streamed bool // The data was written with non-temporal stores.
	// writing is what it has cost to write the data, if the message is timed, and otherwise 0.
	writing cost
}

// chunkAt returns the data of a queue's next message, or nil if this end does not know the part that holds it.
// other is the opposite queue.
func (l *Link) chunkAt(at location, q, other *queue) unsafe.Pointer {
	layout := l.links.layout
	base, offset := q.ring, q.ringStart
	switch at.part { //nolint:exhaustive // No message is placed in the others.
	case multicastPart:
		// Every peer gets every multicast message. So when all queues have room, all peers have released the one that last had this chunk.
		base, offset = q.multicast, int(q.multicasts&l.mask)*layout.large[transport.Collectives]
	case cellsPart:
		base, offset = q.cells, at.cell.index()*layout.cell
		if at.cell.isForeign() {
			base = other.cells
		}
	}
	if base == nil {
		return nil
	}
	return unsafe.Add(base, offset)
}

// pass moves a queue on past a message that this end has committed or released.
func (l *Link) pass(at location, q *queue, bytes int) {
	switch at.part { //nolint:exhaustive // A cell is not part of a queue's order.
	case multicastPart:
		q.multicasts++
	case ringPart:
		q.ringStart = l.nextRingStart(q.ringStart, bytes)
	}
}

// nextRingStart returns the place in a ring buffer of the message that follows one. Those in flight never overlap, since each
// takes at most a chunk, and the ring wraps only once there is room for all of them behind its first chunk.
//
// Long messages lie back to back and use all the ring, so that a line has left its reader's cache before it is written again.
// Short ones take a whole chunk, and so reuse a few lines.
func (l *Link) nextRingStart(start, bytes int) int {
	layout := l.links.layout
	chunk := layout.large[l.links.channel]
	stride, last := chunk, layout.depth*chunk-1
	if layout.spareRing > 0 && int64(bytes) >= tuning.PipelineChunk.Value() {
		stride, last = roundUp(bytes, Line), (layout.depth-1)*chunk+layout.spareRing
	}
	if start+stride > last {
		return 0
	}
	return start + stride
}

// cell names a buffer that belongs to whichever end has last received a message in it. That end holds its cache lines, so it can write
// them cheaply. Cells thus speed up traffic in both directions. In one direction they soon run out, and messages go round the ring buffer.
type cell uint8

// foreignCell marks a cell that lies in the memory of the end that does not have it at present.
const foreignCell cell = 1 << 7

func (c cell) isForeign() bool { return c&foreignCell != 0 }
func (c cell) index() int      { return int(c &^ foreignCell) }

// cellStack has the cells that one end has. The one that it has read last is on top.
type cellStack struct {
	cells [2 * tuning.Depth]cell
	count int
	bytes int // The size of each.
}

func (s *cellStack) init(layout *Layout, c transport.Channel) {
	if layout.partSize(c, cellsPart) == 0 {
		return
	}
	s.bytes = layout.cell
	for index := range layout.depth {
		s.push(cell(index))
	}
}

// fits reports whether there is a cell with room for a message.
func (s *cellStack) fits(bytes int) bool { return s.count > 0 && bytes <= s.bytes }

func (s *cellStack) top() cell { return s.cells[s.count-1] }
func (s *cellStack) pop()      { s.count-- }

func (s *cellStack) push(c cell) {
	s.cells[s.count] = c
	s.count++
}
