package shm

import (
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

const (
	// Line is the size of a cache line. Chunks are whole lines.
	Line = 64
	// apart separates words with different writers: CPUs fetch lines in pairs.
	apart      = 2 * Line
	pageSize   = 4096
	statusSize = int(unsafe.Sizeof(Status{}))
	headerSize = int(unsafe.Sizeof(header{}))
	// lineData is what an LL128 line holds before its 8-byte flag.
	lineData = Line - 8
)

// header starts each slot. The sender writes it, flag last. Every protocol uses
// it, so ranks that disagree about the protocol still see each other's signature.
type header struct {
	// flag is the count of messages sent, and in its upper half the count that
	// the sender has released from the opposite direction.
	flag      uint64
	signature plan.Signature
}

// Layout is the shape of every segment of a communicator. An inbox is its
// acknowledgement word, then for each slot a header with room for LL data, then
// the LL128 lines and the Simple chunk of each slot and of one swap buffer.
// LL128 has memory of its own, because another protocol's old data could pass
// for one of its flags.
type Layout struct {
	ranks, depth int
	// Capacities: under LL and LL128, under Simple, and under Simple when swapped.
	small, large, swap int
}

// NewLayout gives the largest chunks, up to the spec's, that fit in limit bytes.
func NewLayout(ranks int, limit int64) (Layout, error) {
	l := Layout{ranks: ranks, depth: int(tuning.Depth.Value()), small: int(tuning.LowLatencyChunk.Value()), large: tuning.SHM.Chunk()}
	l.swap = max(roundUp(int(tuning.SwapSpan.Value())/max(ranks-1, 1), pageSize), l.large)
	for int64(l.Size()) > limit && l.large > apart {
		l.large, l.swap = roundUp(l.large/2, apart), roundUp(l.swap/2, apart)
		l.small = min(l.small, l.large)
	}
	if int64(l.Size()) > limit {
		return Layout{}, fault.New(errcode.InvalidArgument, "%s is %d bytes, but %d ranks need at least %d", param.BuffSize, limit, ranks, l.Size())
	}
	return l, nil
}

// Size is the length of a segment.
func (l Layout) Size() int { return statusSize + (l.ranks-1)*l.inboxSize() }

// Capacity is the most bytes that one message carries. Swapping never lowers it.
func (l Layout) Capacity(w Way) int {
	switch {
	case w.Protocol != tuning.Simple:
		return l.small
	case w.Swap:
		return l.swap
	}
	return l.large
}

func (l Layout) headerStride() int { return roundUp(headerSize+l.small, apart) }
func (l Layout) linesStride() int  { return roundUp((l.small+lineData-1)/lineData*Line, apart) }
func (l Layout) inboxSize() int {
	return apart + l.depth*(l.headerStride()+l.large) + (l.depth+1)*l.linesStride() + l.swap
}

// inbox is one direction of a link. It lies in the receiver's segment.
type inbox struct {
	// released counts the messages that the receiver is done with. The receiver writes it.
	released *uint32
	slots    []slot
	// swap is written by the two ends in turn, the sender first.
	swap buffer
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

// inbox finds the inbox for sender in receiver's segment.
func (l Layout) inbox(segment *Region, receiver, sender int) inbox {
	if sender > receiver {
		sender--
	}
	start := statusSize + sender*l.inboxSize()
	headers := start + apart
	lines := headers + l.depth*l.headerStride()
	chunks := lines + (l.depth+1)*l.linesStride()
	bufferAt := func(i int) buffer {
		return buffer{segment.At(lines + i*l.linesStride()), segment.At(chunks + i*l.large)}
	}
	in := inbox{released: (*uint32)(segment.At(start)), slots: make([]slot, l.depth), swap: bufferAt(l.depth)}
	for i := range in.slots {
		in.slots[i] = slot{(*header)(segment.At(headers + i*l.headerStride())), bufferAt(i)}
	}
	return in
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
