package shm

import (
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

const (
	// Line is the size of a cache line.
	Line = memops.Line
	// apart separates words with different writers: CPUs fetch lines in pairs.
	apart      = 2 * Line
	pageSize   = 4096
	statusSize = int(unsafe.Sizeof(Status{}))
	headerSize = int(unsafe.Sizeof(header{}))
	// directorySize is that of one queue's directory.
	directorySize = int(unsafe.Sizeof(directory{}))
	// lineData is what an LL128 line holds before its 8-byte flag.
	lineData = Line - 8
	// sequenceBits tell a slot's message from the last, which is a queue's depth older.
	sequenceBits = 8
	sequenceMask = 1<<sequenceBits - 1
)

// header starts each slot. The sender writes it, flag last. Every protocol uses
// it, so ranks that disagree about the protocol still see each other's signature.
type header struct {
	// flag has the count of messages sent in its low sequenceBits. Above them is the count that
	// the sender has released from the opposite direction, which may be read long afterwards
	// and therefore must not wrap.
	flag      uint64
	signature plan.Signature
}

// Layout has the sizes of a communicator's segments and queues. A segment holds the status page, a word for
// each rank to say that it has detached, and the directory of the queue to each peer on each channel.
type Layout struct {
	ranks, depth int
	// Capacities: under LL and LL128, under Simple on each channel, and for ping-pong messages.
	small    int
	large    [transport.Channels]int
	pingPong int
	// spareRing is what a ring buffer has beyond a chunk for each slot: 0, or more than one chunk.
	spareRing int
	cell      int // The size of a cell, or 0 if there are none.
	multicast int // The size of that part, or 0 if there is none.
}

// NewLayout gives the largest chunks, up to the spec's, that fit in limit bytes.
// ranks is the size of the largest group of local peers. If that is 1, chunks take
// no memory, and are those of TCP.
func NewLayout(ranks int, limit int64) (Layout, error) {
	l := Layout{ranks: ranks, depth: int(tuning.Depth.Value())}
	chunk := tuning.SHM.Chunk()
	if ranks == 1 {
		chunk = tuning.TCP.Chunk()
	}
	pingPong := max(roundUp(int(tuning.PingPongBytes.Value())/max(ranks-1, 1), pageSize), chunk)
	for halvings := 0; ; halvings++ {
		// The two channels are halved in turn.
		shift := halvings / 2
		l.large = [transport.Channels]int{transport.Collectives: roundUp(chunk>>shift, Line), transport.PointToPoint: roundUp(chunk>>(halvings-shift), Line)}
		l.small = min(int(tuning.LowLatencyChunk.Value()), l.large[transport.PointToPoint])
		l.pingPong = roundUp(pingPong>>shift, Line)
		switch {
		case int64(l.Size()) <= limit:
			l.useSpareMemory(limit)
			return l, nil
		case l.large[transport.Collectives] == Line:
			return Layout{}, fault.New(errcode.InvalidArgument, "%s is %d bytes, but %d ranks need at least %d", param.BuffSize, limit, ranks, l.Size())
		}
	}
}

// useSpareMemory adds what only makes messages faster. Cells and longer ring buffers must leave the pool room for a second communicator.
func (l *Layout) useSpareMemory(limit int64) {
	multicast := l.depth * l.large[transport.Collectives]
	if l.ranks > 2 && int64(l.Size()+roundUp(multicast, pageSize)) <= limit {
		l.multicast = multicast
	}
	peers, chunk := int64(max(l.ranks-1, 1)), l.large[transport.PointToPoint]
	spareForEach := func() int64 { return max(limit/2-int64(l.Size()), 0) / peers }
	l.cell = int(min(spareForEach()/int64(l.depth), int64(chunk))) &^ (pageSize - 1)

	spare := min(spareForEach()/int64(transport.Channels), tuning.RingBufferBytes.Value()/peers-int64(l.depth*chunk)) &^ (pageSize - 1)
	if spare > int64(l.large[transport.Collectives]) {
		l.spareRing = int(spare)
	}
}

// Size is the length of a segment and of all the parts of its queues, in whole pages.
func (l *Layout) Size() int {
	return roundUp(l.multicastAt()+l.partSize(transport.Collectives, multicastPart), pageSize)
}

// Capacity is the most bytes that one message carries. It is never less for a ping-pong message.
func (l *Layout) Capacity(c transport.Channel, w transport.Mode) int {
	switch {
	case w.Protocol != tuning.Simple:
		return l.small
	case w.PingPong:
		return l.pingPong
	}
	return l.large[c]
}

func (l *Layout) headerStride() int { return roundUp(headerSize+l.small, apart) }
func (l *Layout) linesStride() int  { return roundUp((l.small+lineData-1)/lineData*Line, apart) }

// partSize is 0 for a part that the channel's queues do not have.
func (l *Layout) partSize(c transport.Channel, p part) int {
	switch {
	case p == headerPart:
		return apart + l.depth*l.headerStride()
	case p == linesPart:
		return l.depth * l.linesStride()
	case p == pingPongLinesPart:
		return l.linesStride()
	case p == ringPart:
		return l.depth*l.large[c] + l.spareRing
	case p == pingPongChunkPart:
		return l.pingPong
	case p == cellsPart && c == transport.PointToPoint:
		return l.depth * l.cell
	case p == multicastPart && c == transport.Collectives:
		return l.multicast
	}
	return 0
}

// peerNumber numbers the peers of a sender from 0. Both arguments are local indexes.
func peerNumber(sender, receiver int) int {
	if receiver > sender {
		return receiver - 1
	}
	return receiver
}

func (l *Layout) directoriesAt() int { return statusSize + roundUp(4*l.ranks, apart) }

func (l *Layout) segmentSize() int {
	return l.directoriesAt() + roundUp((l.ranks-1)*int(transport.Channels)*directorySize, apart)
}

// directory finds the directory of the queue to receiver in sender's segment.
func (l *Layout) directory(s Segment, c transport.Channel, sender, receiver int) *directory {
	return (*directory)(s.at(l.directoriesAt() + (peerNumber(sender, receiver)*int(transport.Channels)+int(c))*directorySize))
}

// An endpoint that reserves all its memory at once has the parts after its segment: first
// those with flags, queue by queue, then the chunks, peer by peer, and last the multicast part.

func (l *Layout) flagsSize() int {
	return apart + l.depth*l.headerStride() + (l.depth+1)*l.linesStride()
}

func (l *Layout) chunksAt() int {
	return roundUp(l.segmentSize()+(l.ranks-1)*int(transport.Channels)*l.flagsSize(), min(l.large[transport.PointToPoint], pageSize))
}

func (l *Layout) chunksSize() int {
	return l.pingPong + l.partSize(transport.Collectives, ringPart) + l.partSize(transport.PointToPoint, ringPart) + l.partSize(transport.PointToPoint, cellsPart)
}

func (l *Layout) multicastAt() int { return l.chunksAt() + (l.ranks-1)*l.chunksSize() }

// partAt returns the distance of a part from the start of such an endpoint's segment.
// The channels share the place of the ping-pong chunk, which only Collectives uses.
func (l *Layout) partAt(c transport.Channel, p part, sender, receiver int) int {
	peer := peerNumber(sender, receiver)
	chunks := l.chunksAt() + peer*l.chunksSize()
	switch p {
	case pingPongChunkPart:
		return chunks
	case ringPart:
		return chunks + l.pingPong + int(c)*l.partSize(transport.Collectives, ringPart)
	case cellsPart:
		return chunks + l.chunksSize() - l.partSize(c, cellsPart)
	case multicastPart:
		return l.multicastAt()
	}
	at := l.segmentSize() + (peer*int(transport.Channels)+int(c))*l.flagsSize()
	for earlier := range p {
		at += l.partSize(c, earlier)
	}
	return at
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
