package shm

import (
	"sync/atomic"
	"time"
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

	cells cellStack
	// These describe the message that has been peeked, if it has a location.
	peeked      location
	peekedBytes int

	outStores storeChoice
	inStores  storeTrial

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
func (l *Link) MulticastPeers() int {
	if l.links.layout.partSize(l.links.channel, multicastPart) == 0 {
		return 0
	}
	return len(l.links.endpoint.config.Peers)
}

// PrefetchHeader implements transport.Prefetcher.
func (l *Link) PrefetchHeader() {
	if i := l.sent & l.mask; i < uint64(len(l.out.slots)) {
		memops.PrefetchForWrite(unsafe.Pointer(l.out.slots[i].header), 1)
	}
}

// PrefetchData implements transport.Prefetcher. It is worth it only for a few lines of the ring buffer that the peer is no longer reading.
func (l *Link) PrefetchData(bytes int) {
	if l.out.ring != nil && bytes <= l.links.layout.small && !l.takesCell(bytes) && l.hasRoom() {
		memops.PrefetchForWrite(unsafe.Add(l.out.ring, l.out.ringStart), bytes)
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
func (l *Link) flag() uint64 { return l.taken<<sequenceBits | l.sent&sequenceMask }

// isNext reports whether a header's flag is that of the next message to take.
func (l *Link) isNext(flag uint64) bool { return (flag^(l.taken+1))&sequenceMask == 0 }

// hasLocation reports whether the sender chooses where a message's data lies.
func hasLocation(m transport.Mode) bool { return m.Protocol == tuning.Simple && !m.PingPong }

// usualLocation is that of a message whose length is not known in advance.
func usualLocation(m transport.Mode) location {
	if m.Multicast {
		return location{part: multicastPart}
	}
	return location{part: ringPart}
}

// Reserve implements transport.Link.
func (l *Link) Reserve(m transport.Mode) (unsafe.Pointer, error) {
	return l.reserve(m, usualLocation(m))
}

func (l *Link) reserve(m transport.Mode, at location) (unsafe.Pointer, error) {
	if !l.hasRoom() {
		l.links.waiting = true
		return nil, nil
	}
	i := l.sent & l.mask
	if i >= uint64(len(l.out.slots)) {
		return l.takeAndReserve(m, at)
	}
	s, pingPong := &l.out.slots[i], &l.pingPong[l.pingPongsSent&1]
	var data unsafe.Pointer
	switch {
	case m.Protocol == tuning.LL:
		data = s.inline()
	case hasLocation(m):
		data = l.chunkAt(at, &l.out, &l.in)
	case m.Protocol == tuning.Simple:
		data = pingPong.chunk
	case m.PingPong && pingPong.lines != nil && pingPong.chunk != nil, !m.PingPong && s.lines != nil:
		data = l.staging(&l.outStaging)
	}
	if data == nil {
		return l.takeAndReserve(m, at)
	}
	return data, nil
}

// takeAndReserve is reserve for a message that needs parts which this end lacks. Every other ping-pong message lies in the peer's.
func (l *Link) takeAndReserve(m transport.Mode, at location) (unsafe.Pointer, error) {
	ok, err := l.takeParts(partsFor(m, at))
	if ok && m.PingPong && m.Protocol != tuning.LL && l.pingPongsSent&1 == 1 {
		ok, err = l.findParts(partsFor(m, at))
	}
	if !ok {
		l.links.waiting = true
		return nil, err
	}
	return l.reserve(m, at)
}

// partsFor returns the parts of its queue that a message needs.
func partsFor(m transport.Mode, at location) partSet {
	switch {
	case m.Protocol == tuning.LL:
		return 1 << headerPart
	case m.PingPong:
		return 1<<headerPart | pingPongParts
	case m.Protocol == tuning.LL128:
		return 1<<headerPart | 1<<linesPart
	case at.part == cellsPart && at.cell.isForeign():
		return 1 << headerPart
	}
	return 1<<headerPart | 1<<at.part
}

// Commit implements transport.Link.
func (l *Link) Commit(sig *plan.Signature, m transport.Mode, bytes int) {
	l.commit(sig, m, usualLocation(m), l.outStaging, bytes)
}

// Send implements transport.Link. It is sendAny, written out for a short message that has room.
func (l *Link) Send(sig *plan.Signature, m transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	i := l.sent & l.mask
	if m.Protocol == tuning.LL128 || !isShort(bytes) || l.seemsFull() || i >= uint64(len(l.out.slots)) {
		return l.sendAny(sig, m, src, bytes)
	}
	s := &l.out.slots[i]
	switch pingPong := l.pingPong[l.pingPongsSent&1].chunk; {
	case m.Protocol == tuning.LL:
		memops.Move(s.inline(), src, bytes)
	case m.PingPong && pingPong != nil:
		l.pingPongsSent++
		memops.Move(pingPong, src, bytes)
	case !m.PingPong && !m.Multicast && l.out.ring != nil:
		memops.Move(unsafe.Add(l.out.ring, l.out.ringStart), src, bytes)
		l.out.ringStart = l.nextRingStart(l.out.ringStart, bytes)
		*s.location() = location{part: ringPart}
	default:
		return l.sendAny(sig, m, src, bytes)
	}
	l.sent++
	publish(s.header, sig, l.flag())
	l.counters.AddSHMBytes(bytes)
	l.doorbell.Wake()
	l.hasRoom()
	return true, nil
}

func isShort(bytes int) bool { return int64(bytes) < tuning.SlotStringMoveFrom.Value() }

// takesCell reports whether a message goes in a cell. A short one does not,
// since its receiver can fetch the ring buffer's lines without waiting for the header.
func (l *Link) takesCell(bytes int) bool { return !isShort(bytes) && l.cells.fits(bytes) }

func (l *Link) sendAny(sig *plan.Signature, m transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	at := usualLocation(m)
	isLong := int64(bytes) >= tuning.StreamCellsFrom.Value()
	if hasLocation(m) && l.takesCell(bytes) && (!isLong || !l.outStores.needsRing()) {
		at = location{part: cellsPart, cell: l.cells.top()}
	}
	dst, err := l.reserve(m, at)
	switch {
	case dst == nil:
		return false, err
	case m.Protocol == tuning.LL128:
		// commit packs the lines straight from src.
	case adaptsStores(m, at, bytes):
		l.writeAdaptively(&at, dst, src, bytes)
	case m.PingPong || at.part == cellsPart || isShort(bytes):
		l.links.leader.Copy(memops.Copy, dst, src, bytes)
	default:
		l.links.leader.Copy(memops.Overwrite, dst, src, bytes)
	}
	l.commit(sig, m, at, src, bytes)
	if at.part == cellsPart {
		l.cells.pop()
	}
	if adaptsStores(m, at, bytes) || at.part == cellsPart && isLong {
		l.outStores.count(l.out.stream)
	}
	return true, nil
}

// writeAdaptively copies a message with the kind of store that is due, and completes its location.
func (l *Link) writeAdaptively(at *location, dst, src unsafe.Pointer, bytes int) {
	streamed, timed := l.outStores.next()
	write := memops.Overwrite
	if streamed {
		write, at.streamed = memops.Stream, true
	}
	var began time.Duration
	if timed {
		began = observe.Now()
	}
	l.links.leader.Copy(write, dst, src, bytes)
	if timed {
		at.writing = costSince(began, bytes)
	}
}

// commit publishes the next message. Under LL128 it packs the data from ll128Data; under the other protocols the data is in place.
func (l *Link) commit(sig *plan.Signature, m transport.Mode, at location, ll128Data unsafe.Pointer, bytes int) {
	s := &l.out.slots[l.sent&l.mask]
	l.sent++
	lines, number := s.lines, l.sent
	switch {
	case hasLocation(m):
		l.pass(at, &l.out, bytes)
		*s.location() = at
	case m.PingPong && m.Protocol != tuning.LL:
		lines = l.pingPong[l.pingPongsSent&1].lines
		l.pingPongsSent++
		number = l.pingPongsSent
	}
	publish(s.header, sig, l.flag())
	if m.Protocol == tuning.LL128 {
		pack(lines, ll128Data, bytes, number)
	}
	l.doorbell.Wake()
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
			data = l.fetch(s, m, bytes)
		}
		if data == nil {
			return l.findAndPeek(partsFor(m, l.peeked), sig, m, bytes)
		}
		if complete {
			// The flag carries the peer's count of released messages, which saves reading its word.
			l.freed = max(l.freed, flag>>sequenceBits)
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
func (l *Link) fetch(s *slot, m transport.Mode, bytes int) unsafe.Pointer {
	data := l.pingPong[(l.pingPongsTaken+1)&1].chunk
	if !m.PingPong {
		l.peeked, l.peekedBytes = *s.location(), bytes
		data = l.chunkAt(l.peeked, &l.in, &l.out)
	}
	if data == nil {
		return nil
	}
	if !m.PingPong && l.peeked.writing > 0 {
		l.inStores.record(l.peeked, costOfReading(data, bytes), l.in.stream)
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
	case !hasLocation(m):
	case l.peeked.part == cellsPart:
		l.cells.push(l.peeked.cell ^ foreignCell)
	default:
		l.pass(l.peeked, &l.in, l.peekedBytes)
	}
	l.unpacked = 0
	l.taken++
	memops.StoreRelease(l.in.released, uint32(l.taken))
	l.doorbell.Wake()
}
