package shm

import (
	"errors"
	"math/bits"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// part is a piece of a queue's memory. The sender takes each from its own pool when a message first needs it,
// so a send never waits for its receiver, and a peer that is sent nothing costs nothing.
type part uint8

const (
	// headerPart has the receiver's two words, and each slot's header with room for an LL message.
	headerPart part = iota
	// LL128 has memory of its own, because another protocol's old data could pass for one of its flags.
	linesPart
	pingPongLinesPart
	// These are for the Simple protocol.
	pingPongChunkPart
	ringPart
	cellsPart
	// multicastPart is the same memory in all the queues of a sender.
	multicastPart
	parts
)

// partSet has a bit for each part.
type partSet uint8

// pingPongParts are taken together, since the peer may reply in either.
const pingPongParts partSet = 1<<pingPongLinesPart | 1<<pingPongChunkPart

func (s partSet) first() part { return part(bits.TrailingZeros8(uint8(s))) }

// directory says where the parts of one queue are. It lies in the segment of the sender, who alone writes it.
type directory [parts]struct {
	offset uint64
	// block is the id of a block of the sender's pool, or 0 until the part is taken.
	// It is stored last, after the part has been cleared and the block exported.
	block atomic.Uint64
}

// queue is one direction of a link. Its pointers are nil until their parts are known.
type queue struct {
	// released counts the messages that the receiver is done with. The receiver writes it.
	released *uint32
	// stream is not 0 while the receiver wants long messages written past the cache. The receiver writes it.
	stream *uint32
	slots  []slot
	// pingPong is written by the two ends in turn, the sender first.
	pingPong buffer
	// These are the starts of their parts.
	ring, cells, multicast unsafe.Pointer
	// ringStart is where the next message in the ring buffer lies, and multicasts counts those in the multicast
	// part. Each end keeps its own, as it commits or releases messages.
	ringStart  int
	multicasts uint64

	known     partSet
	directory *directory
}

// buffer is room for one message's data under LL128 and under Simple.
type buffer struct{ lines, chunk unsafe.Pointer }

// slot holds one message. It is the sender's until the header's flag is set,
// then the receiver's until it is released.
type slot struct {
	header *header
	lines  unsafe.Pointer
}

func (s *slot) inline() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(s.header), headerSize) }

// location is valid under the Simple protocol, whose data is not inline.
func (s *slot) location() *location { return (*location)(s.inline()) }

// place records where a part lies. headerPart comes first.
func (q *queue) place(l *Layout, p part, s Segment) {
	switch p {
	case headerPart:
		q.released, q.stream = (*uint32)(s.at(0)), (*uint32)(s.at(4))
		q.slots = make([]slot, l.depth)
		for i := range q.slots {
			q.slots[i].header = (*header)(s.at(apart + i*l.headerStride()))
		}
	case linesPart:
		for i := range q.slots {
			q.slots[i].lines = s.at(i * l.linesStride())
		}
	case pingPongLinesPart:
		q.pingPong.lines = s.at(0)
	case pingPongChunkPart:
		q.pingPong.chunk = s.at(0)
	case ringPart:
		q.ring = s.at(0)
	case cellsPart:
		q.cells = s.at(0)
	case multicastPart:
		q.multicast = s.at(0)
	}
	q.known |= 1 << p
}

// clearFlags zeroes the words of a newly placed part that are read before they are written.
func (q *queue) clearFlags(p part, s Segment, bytes int) {
	switch p {
	case headerPart:
		*q.released, *q.stream = 0, 0
		for i := range q.slots {
			q.slots[i].header.flag = 0
		}
	case linesPart, pingPongLinesPart:
		s.clear(bytes)
	}
}

// takeParts makes sure that the outgoing queue has some parts. It reports false, and no error, if it is to be called again later.
func (l *Link) takeParts(wanted partSet) (ok bool, _ error) {
	e, c, q := l.links.endpoint, l.links.channel, &l.out
	for missing := wanted &^ q.known; missing != 0; missing = wanted &^ q.known {
		p := missing.first()
		s, err := l.exportedPart(p)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return false, nil // The peer is stopped, and its socket is full. The timeouts decide when to give up on it.
		}
		if err != nil {
			return false, fault.From(err).In("rank %d got no buffers for its messages to rank %d", e.config.Rank, l.peer).Blaming(e.config.Rank)
		}
		q.place(&e.layout, p, s)
		q.clearFlags(p, s, e.layout.partSize(c, p))
		q.directory[p].offset = uint64(s.Offset)
		q.directory[p].block.Store(s.id)
		l.pingPong[0] = q.pingPong
	}
	return true, nil
}

// exportedPart returns memory for a part of the outgoing queue, in a block that the peer has been sent.
func (l *Link) exportedPart(p part) (Segment, error) {
	e, c := l.links.endpoint, l.links.channel
	if e.config.ReservesAll {
		return Segment{e.own.Region, e.own.Offset + e.layout.partAt(c, p, e.self, l.index)}, nil
	}
	if p != multicastPart {
		return e.take(e.layout.partSize(c, p), l.peer)
	}
	var err error
	if l.links.multicast.Region == nil {
		l.links.multicast, err = e.take(e.layout.partSize(c, p), e.config.Peers...)
	}
	return l.links.multicast, err
}

// findParts reports whether the peer has taken some parts of the incoming queue, and this rank has mapped them.
// A block that arrives wakes the rank. It precedes any news of the peer's exit, which takes the same connection.
func (l *Link) findParts(wanted partSet) (ok bool, _ error) {
	e, c, q := l.links.endpoint, l.links.channel, &l.in
	for missing := wanted &^ q.known; missing != 0; missing = wanted &^ q.known {
		p := missing.first()
		block := q.directory[p].block.Load()
		if block == 0 {
			return false, nil
		}
		s, err := e.importPart(l.index, transport.Handle{Block: block, Offset: q.directory[p].offset}, e.layout.partSize(c, p))
		if s.Region == nil {
			return false, err
		}
		q.place(&e.layout, p, s)
		l.pingPong[1] = q.pingPong
	}
	return true, nil
}

// importPart returns some bytes of the pool of the peer with a local index, which stay mapped until Detach.
// The region is nil if the block has not arrived.
func (e *Endpoint) importPart(index int, at transport.Handle, bytes int) (Segment, error) {
	region, err := e.findImport(e.members[index], at, bytes)
	if err != nil {
		return Segment{}, err
	}
	if region != nil {
		e.transport.mu.Lock()
		e.peerBlocks = append(e.peerBlocks, region)
		e.transport.mu.Unlock()
	}
	return Segment{region, int(at.Offset)}, nil
}
