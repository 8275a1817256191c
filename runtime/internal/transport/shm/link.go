package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// prefetchedBytes is how much of a message that has arrived is prefetched. The CPU's own prefetcher fetches the rest.
const prefetchedBytes = 16 * Line

// Link implements transport.Link between two ranks on one host.
type Link struct {
	out, in queue
	mask    uint64 // The depth of a queue, less 1.
	sent    uint64 // Messages written to out.
	taken   uint64 // Messages released from in.
	freed   uint64 // Messages known to be released from out.

	// This end's ping-pong message k lies in pingPong[k%2], and the peer's in the other buffer.
	pingPong                      [2]buffer
	pingPongsSent, pingPongsTaken uint64

	// Bulk messages go round a ring buffer, so that a line has left its reader's cache before it is
	// written again. These are where the next one starts in each direction, and the last place where one may.
	outBulkStart, inBulkStart, lastBulkStart int
	hasRing                                  bool

	// These describe the message that has been peeked, under the Simple protocol.
	peekedBytes     int
	peekedMulticast bool

	outStores storeChoice
	inStores  storeTrials

	// The lines of an LL128 message are not contiguous, so its data is staged. Each buffer is made when first needed.
	outStaging, inStaging unsafe.Pointer
	unpacked              int // Bytes of the next message that are in inStaging.

	peer     int
	index    int       // The peer's local index.
	doorbell *Doorbell // The peer's.
	links    *Links
	counters *observe.LinkCounters
}

// Capacity implements transport.Link.
func (l *Link) Capacity(m transport.Mode) int { return l.links.layout.Capacity(l.links.channel, m) }

// RepliesInPlace implements transport.InPlaceReplier.
func (*Link) RepliesInPlace() {}

// MulticastPeers implements transport.Multicaster.
func (l *Link) MulticastPeers() int { return len(l.links.endpoint.config.Peers) }

// multicastChunk returns the place of a queue's next multicast message.
func (l *Link) multicastChunk(q *queue) unsafe.Pointer {
	return unsafe.Add(q.multicast, int(q.multicasts&l.mask)*l.links.layout.large[transport.Collectives])
}

// PrefetchHeader implements transport.Prefetcher.
func (l *Link) PrefetchHeader() {
	if i := l.sent & l.mask; i < uint64(len(l.out.slots)) {
		memops.PrefetchForWrite(unsafe.Pointer(l.out.slots[i].header), 1)
	}
}

// PrefetchData implements transport.Prefetcher. It leaves alone a slot that the peer is still reading.
func (l *Link) PrefetchData(bytes int) {
	if l.out.known&(1<<chunksPart) != 0 && l.hasRoom() {
		memops.PrefetchForWrite(l.out.slots[l.sent&l.mask].chunk, bytes)
	}
}

func (l *Link) staging(buffer *unsafe.Pointer) unsafe.Pointer {
	if *buffer == nil {
		*buffer = unsafe.Pointer(&make([]uint64, l.links.layout.small/8)[0])
	}
	return *buffer
}

// hasRoom reads the peer's count of released messages only if the queue seems full.
func (l *Link) hasRoom() bool {
	if l.seemsFull() {
		// The peer's word has only the low 32 bits, but the count is never more than a queue behind sent.
		l.freed = l.sent - uint64(uint32(l.sent)-atomic.LoadUint32(l.out.released))
	}
	return !l.seemsFull()
}

func (l *Link) seemsFull() bool { return l.sent-l.freed > l.mask }

// flag returns the flag of the message that sent has just counted.
func (l *Link) flag() uint64 { return l.taken<<releasedShift | l.sent&sequenceMask }

// isNext reports whether a header's flag is that of the next message to take.
func (l *Link) isNext(flag uint64) bool { return (flag^(l.taken+1))&sequenceMask == 0 }

func (l *Link) usesRing(m transport.Mode) bool {
	return m.Bulk && !m.PingPong && !m.Multicast && m.Protocol == tuning.Simple && l.hasRing
}

// nextBulkStart returns the place in a ring buffer of the message that follows one. Those in flight never
// overlap, since they and the gap at the ring's end are at most a chunk each.
func (l *Link) nextBulkStart(start, bytes int) int {
	start += roundUp(bytes, Line)
	if start > l.lastBulkStart {
		return 0
	}
	return start
}

// Reserve implements transport.Link.
func (l *Link) Reserve(m transport.Mode) (unsafe.Pointer, error) {
	if !l.hasRoom() {
		l.links.waiting = true
		return nil, nil
	}
	i := l.sent & l.mask
	if i >= uint64(len(l.out.slots)) {
		return l.takeAndReserve(m)
	}
	s := &l.out.slots[i]
	b := &s.buffer
	if m.PingPong {
		b = &l.pingPong[l.pingPongsSent&1]
	}
	switch {
	case m.Protocol == tuning.LL:
		return s.inline(), nil
	case m.Protocol == tuning.LL128:
		if b.lines != nil && (!m.PingPong || b.chunk != nil) {
			return l.staging(&l.outStaging), nil
		}
	case m.Multicast:
		if l.out.multicast != nil {
			return l.multicastChunk(&l.out), nil
		}
	case l.usesRing(m):
		if l.out.bulk != nil {
			return unsafe.Add(l.out.bulk, l.outBulkStart), nil
		}
	case b.chunk != nil:
		return b.chunk, nil
	}
	return l.takeAndReserve(m)
}

// takeAndReserve is Reserve for a message that needs parts which this end lacks. Every other ping-pong message lies in the peer's.
func (l *Link) takeAndReserve(m transport.Mode) (unsafe.Pointer, error) {
	ok, err := l.takeParts(l.partsFor(m))
	if ok && m.PingPong && m.Protocol != tuning.LL && l.pingPongsSent&1 == 1 {
		ok, err = l.findParts(l.partsFor(m))
	}
	if !ok {
		l.links.waiting = true
		return nil, err
	}
	return l.Reserve(m)
}

// partsFor returns the parts of a queue that its messages of one mode need.
func (l *Link) partsFor(m transport.Mode) partSet {
	switch {
	case m.Protocol == tuning.LL:
		return 1 << headerPart
	case m.PingPong:
		return 1<<headerPart | pingPongParts
	case m.Protocol == tuning.LL128:
		return 1<<headerPart | 1<<linesPart
	case m.Multicast:
		return 1<<headerPart | 1<<multicastPart
	case l.usesRing(m):
		return 1<<headerPart | 1<<bulkPart
	}
	return 1<<headerPart | 1<<chunksPart
}

// Commit implements transport.Link.
func (l *Link) Commit(sig *plan.Signature, m transport.Mode, bytes int) {
	l.commit(sig, m, l.outStaging, bytes, 0)
}

// Send implements transport.Link. It is sendAny, written out for a short message that has room.
func (l *Link) Send(sig *plan.Signature, m transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	i := l.sent & l.mask
	if m.Protocol == tuning.LL128 || int64(bytes) >= tuning.SlotStringMoveFrom.Value() || m.Bulk || m.Multicast || l.seemsFull() || i >= uint64(len(l.out.slots)) {
		return l.sendAny(sig, m, src, bytes)
	}
	s := &l.out.slots[i]
	h, dst := s.header, s.chunk
	switch {
	case m.Protocol == tuning.LL:
		dst = s.inline()
	case m.PingPong && l.pingPong[l.pingPongsSent&1].chunk != nil:
		dst = l.pingPong[l.pingPongsSent&1].chunk
		l.pingPongsSent++
	case m.PingPong || dst == nil:
		return l.sendAny(sig, m, src, bytes)
	}
	l.sent++
	l.counters.AddSHMBytes(bytes)
	memops.Move(dst, src, bytes)
	publish(h, sig, l.flag())
	l.doorbell.Wake()
	l.hasRoom()
	return true, nil
}

func (l *Link) sendAny(sig *plan.Signature, m transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	dst, err := l.Reserve(m)
	var bits uint64
	switch {
	case dst == nil:
		return false, err
	case m.Protocol == tuning.LL128:
		// commit packs the lines straight from src.
	case adaptsStores(m, bytes) && l.outStores.streamsNext(l.out.stream):
		bits = streamedBit
		l.links.leader.Copy(memops.Stream, dst, src, bytes)
	case !m.PingPong && int64(bytes) >= tuning.SlotStringMoveFrom.Value():
		l.links.leader.Copy(memops.Overwrite, dst, src, bytes)
	default:
		l.links.leader.Copy(memops.Copy, dst, src, bytes)
	}
	l.commit(sig, m, src, bytes, bits)
	return true, nil
}

// commit publishes the next message, with some more bits in its flag. Under LL128 it packs the data from ll128Data; under the other protocols the data is in place.
func (l *Link) commit(sig *plan.Signature, m transport.Mode, ll128Data unsafe.Pointer, bytes int, bits uint64) {
	s := &l.out.slots[l.sent&l.mask]
	l.sent++
	lines, number := s.lines, l.sent
	if m.PingPong && m.Protocol != tuning.LL {
		lines = l.pingPong[l.pingPongsSent&1].lines
		l.pingPongsSent++
		number = l.pingPongsSent
	}
	if m.Multicast {
		bits |= multicastBit
		l.out.multicasts++
	}
	publish(s.header, sig, l.flag()|bits)
	if m.Protocol == tuning.LL128 {
		pack(lines, ll128Data, bytes, number)
	}
	l.doorbell.Wake()
	if l.usesRing(m) {
		l.outBulkStart = l.nextBulkStart(l.outBulkStart, bytes)
	}
	l.counters.AddSHMBytes(bytes)
	// If the peer's count must be read, it costs less now than in front of the next message.
	l.hasRoom()
}

// Next implements transport.Link.
func (l *Link) Next() (*plan.Signature, error) {
	i := l.taken & l.mask
	if i >= uint64(len(l.in.slots)) {
		if ok, err := l.findParts(1 << headerPart); !ok {
			l.links.waiting = true
			return nil, err
		}
		return l.Next()
	}
	h := l.in.slots[i].header
	if !l.isNext(atomic.LoadUint64(&h.flag)) {
		l.links.waiting = true
		return nil, nil
	}
	return &h.signature, nil
}

// IsFull implements transport.BoundedQueue.
func (l *Link) IsFull() bool {
	if len(l.in.slots) == 0 {
		// An error comes again when the link is read.
		if found, _ := l.findParts(1 << headerPart); !found {
			return false
		}
	}
	last := l.in.slots[(l.taken+l.mask)&l.mask].header
	return l.isNext(atomic.LoadUint64(&last.flag) - l.mask)
}

// Peek implements transport.Link.
func (l *Link) Peek(sig *plan.Signature, m transport.Mode, bytes int) (unsafe.Pointer, error) {
	i := l.taken & l.mask
	if i >= uint64(len(l.in.slots)) {
		return l.findAndPeek(1<<headerPart, sig, m, bytes)
	}
	s := &l.in.slots[i]
	data, complete := s.inline(), true
	if m.Protocol == tuning.LL128 {
		// Its lines are fetched beside the header, not after it.
		data, complete = l.gather(s, m, bytes)
	}
	flag := atomic.LoadUint64(&s.header.flag)
	if l.isNext(flag) {
		got := &s.header.signature
		if got.Data != sig.Data || got.History != sig.History || got.Call != sig.Call {
			return nil, &transport.Mismatch{Peer: l.peer, Got: *got, Want: *sig}
		}
		if m.Protocol == tuning.Simple {
			m.Multicast = flag&multicastBit != 0
			data = l.fetch(s, m, bytes, flag&streamedBit != 0)
		}
		if data == nil {
			return l.findAndPeek(l.partsFor(m), sig, m, bytes)
		}
		if complete {
			// The flag carries the peer's count of released messages, which saves reading its word.
			l.freed = max(l.freed, flag>>releasedShift)
			l.counters.AddSHMBytes(bytes)
			return data, nil
		}
	}
	l.links.waiting = true
	return nil, nil
}

// findAndPeek is Peek for a message in parts that this end has yet to find.
func (l *Link) findAndPeek(wanted partSet, sig *plan.Signature, m transport.Mode, bytes int) (unsafe.Pointer, error) {
	known := l.in.known
	if ok, err := l.findParts(wanted); !ok || l.in.known == known {
		l.links.waiting = true
		return nil, err
	}
	return l.Peek(sig, m, bytes)
}

// fetch returns the data of a message that has arrived under the Simple protocol, or nil if this end has not
// found the part that holds it. Its first lines then travel while the caller gets ready to read them.
func (l *Link) fetch(s *slot, m transport.Mode, bytes int, streamed bool) (data unsafe.Pointer) {
	switch {
	case m.PingPong:
		data = l.pingPong[(l.pingPongsTaken+1)&1].chunk
	case m.Multicast:
		if l.in.multicast != nil {
			data = l.multicastChunk(&l.in)
		}
	case !l.usesRing(m):
		data = s.chunk
	case l.in.bulk != nil:
		data = unsafe.Add(l.in.bulk, l.inBulkStart)
	}
	if data == nil {
		return nil
	}
	l.peekedBytes, l.peekedMulticast = bytes, m.Multicast
	if adaptsStores(m, bytes) && streamed != l.inStores.wasStreamed {
		l.inStores.record(streamed, timeReading(data), l.in.stream)
	}
	memops.Prefetch(data, min(bytes, prefetchedBytes))
	return data
}

// gather unpacks what has come of the next message under LL128. data is nil if this end has not found the part that holds its lines.
func (l *Link) gather(s *slot, m transport.Mode, bytes int) (data unsafe.Pointer, complete bool) {
	lines, number := s.lines, l.taken+1
	if m.PingPong {
		number = l.pingPongsTaken + 1
		lines = l.pingPong[number&1].lines
	}
	if lines == nil {
		return nil, false
	}
	data = l.staging(&l.inStaging)
	if l.unpacked < bytes {
		lines = unsafe.Add(lines, l.unpacked/lineData*Line)
		l.unpacked += unpack(unsafe.Add(data, l.unpacked), lines, bytes-l.unpacked, number)
	}
	return data, l.unpacked >= bytes
}

// Release implements transport.Link.
func (l *Link) Release(m transport.Mode) {
	switch {
	case m.PingPong && m.Protocol != tuning.LL:
		l.pingPongsTaken++
	case l.peekedMulticast:
		l.peekedMulticast = false
		l.in.multicasts++
	case l.usesRing(m):
		l.inBulkStart = l.nextBulkStart(l.inBulkStart, l.peekedBytes)
	}
	l.unpacked = 0
	l.taken++
	memops.StoreRelease(l.in.released, uint32(l.taken))
	l.doorbell.Wake()
}
