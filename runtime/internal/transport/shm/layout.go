package shm

import (
	"sync/atomic"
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

// Layout is the shape of every segment of a communicator: the status page, a
// word for each rank to say that it has detached, and an inbox for each peer on each
// channel. All their headers and flags come before the first Simple chunk.
// LL128 has memory of its own, because another protocol's old data could pass
// for one of its flags.
type Layout struct {
	ranks, depth int
	// Capacities: under LL and LL128, under Simple on each channel, and for ping-pong messages.
	small    int
	large    [transport.Channels]int
	pingPong int
	bulk     int // The size of the circular buffer for bulk messages: 0, or more than depth chunks.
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
			// The bulk buffer comes last, and leaves the pool room for a second communicator.
			l.bulk = int(tuning.BulkBufferBytes.Value()) / max(ranks-1, 1) &^ (pageSize - 1)
			if halvings > 0 || l.bulk <= l.depth*chunk+chunk || 2*int64(l.Size()) > limit {
				l.bulk = 0
			}
			return l, nil
		case l.large[transport.Collectives] == Line:
			return Layout{}, fault.New(errcode.InvalidArgument, "%s is %d bytes, but %d ranks need at least %d", param.BuffSize, limit, ranks, l.Size())
		}
	}
}

// Size is the length of a segment, in whole pages.
func (l *Layout) Size() int { return roundUp(l.chunksAt()+(l.ranks-1)*l.chunksSize(), pageSize) }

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

// The sizes of the flagged part of an inbox and of a segment, and of one peer's chunks.
func (l *Layout) inboxSize() int {
	return apart + l.depth*l.headerStride() + (l.depth+1)*l.linesStride()
}
func (l *Layout) inboxesAt() int { return statusSize + roundUp(4*l.ranks, apart) }
func (l *Layout) flagsSize() int {
	return l.inboxesAt() + (l.ranks-1)*int(transport.Channels)*l.inboxSize()
}
func (l *Layout) chunksAt() int {
	return roundUp(l.flagsSize(), min(l.large[transport.PointToPoint], pageSize))
}
func (l *Layout) chunksSize() int {
	return l.depth*(l.large[transport.Collectives]+l.large[transport.PointToPoint]) + l.pingPong + l.bulk
}

// inbox is one direction of a link. It lies in the receiver's segment.
type inbox struct {
	// released counts the messages that the receiver is done with. The receiver writes it.
	released *uint32
	// stream is 1 while the receiver wants bulk messages written past the cache. The receiver writes it.
	stream *uint32
	slots  []slot
	// pingPong is written by the two ends in turn, the sender first.
	pingPong buffer
	bulk     unsafe.Pointer // nil if there is none
}

// buffer is room for one message's data under LL128 and under Simple.
type buffer struct{ lines, chunk unsafe.Pointer }

// slot holds one message. It is the sender's until the header's flag is set,
// then the receiver's until it is released.
type slot struct {
	header *header
	buffer
}

func (s *slot) inline() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(s.header), headerSize) }

// inbox finds the inbox for sender in receiver's segment. Only Collectives uses the ping-pong and bulk buffers.
func (l *Layout) inbox(s Segment, c transport.Channel, receiver, sender int) inbox {
	if sender > receiver {
		sender--
	}
	start := l.inboxesAt() + (sender*int(transport.Channels)+int(c))*l.inboxSize()
	headers := start + apart
	lines := headers + l.depth*l.headerStride()
	pingPong := l.chunksAt() + sender*l.chunksSize()
	chunks := pingPong + l.pingPong + int(c)*l.depth*l.large[transport.Collectives]
	in := inbox{
		released: (*uint32)(s.at(start)),
		stream:   (*uint32)(s.at(start + 4)),
		slots:    make([]slot, l.depth),
		pingPong: buffer{s.at(lines + l.depth*l.linesStride()), s.at(pingPong)},
	}
	if c == transport.Collectives && l.bulk > 0 {
		in.bulk = s.at(pingPong + l.chunksSize() - l.bulk)
	}
	for i := range in.slots {
		in.slots[i] = slot{
			(*header)(s.at(headers + i*l.headerStride())),
			buffer{s.at(lines + i*l.linesStride()), s.at(chunks + i*l.large[c])},
		}
	}
	return in
}

// prefault maps the pages that a rank's first small messages would touch if all segments lay at offset in their blocks, whether or not
// the loss of a peer has lowered its local index by then. It only reads, so those pages may be in any use. self indexes segments.
func (l *Layout) prefault(segments []Segment, self, offset int) {
	touch := func(receiver, sender int) {
		s := Segment{segments[receiver].Region, offset}
		if sender >= 0 && sender != receiver && offset+l.Size() <= s.Size() {
			in := l.inbox(s, transport.Collectives, receiver, sender)
			for _, p := range [...]unsafe.Pointer{s.at(0), unsafe.Pointer(in.released), unsafe.Pointer(in.slots[1].header), in.pingPong.chunk} {
				atomic.LoadUint32((*uint32)(p))
			}
		}
	}
	for peer := range segments {
		if peer != self {
			touch(peer, self)
			touch(peer, self-1)
			touch(self, peer)
		}
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
