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

// Link implements transport.Link between neighbours.
type Link struct {
	out, in inbox
	mask    uint64 // depth - 1
	sent    uint64
	taken   uint64 // messages released from in
	freed   uint64 // messages known to be released from out

	// Swapped message k of this end lies in swaps[k%2], and the peer's in the other.
	swaps                 [2]buffer
	swapsSent, swapsTaken uint64

	// Where the next long message starts in each ring, and the last place where one may.
	outAt, inAt, lastAt int
	peeked              int // the length of a long message
	steering            memops.AdaptiveStores

	peer   int
	bell   *Doorbell // the peer's
	waiter *Waiter
	// LL128 data is staged here, since its lines are not contiguous. Each is made when first needed.
	outStage, inStage unsafe.Pointer
	small             int
}

// NewLinks joins rank to each neighbour, on the waiter's channel. segments is by
// rank, and has no region for a rank that is not one. Its link is nil, as is the rank's own.
func NewLinks(l *Layout, segments []Segment, rank int, w *Waiter) []*Link {
	links, seats := make([]*Link, len(segments)), Seats(segments)
	for peer := range links {
		if peer == rank || seats[peer] < 0 {
			continue
		}
		out, in := l.inbox(segments[peer], w.channel, seats[peer], seats[rank]), l.inbox(segments[rank], w.channel, seats[rank], seats[peer])
		links[peer] = &Link{
			out: out, in: in,
			mask:   uint64(l.depth - 1),
			swaps:  [2]buffer{out.swap, in.swap},
			lastAt: l.ring - l.large[w.channel],
			peer:   peer,
			bell:   segments[peer].Status().Doorbell(w.channel),
			waiter: w,
			small:  l.small,
		}
	}
	return links
}

func (l *Link) staging(stage *unsafe.Pointer) unsafe.Pointer {
	if *stage == nil {
		*stage = unsafe.Pointer(&make([]uint64, l.small/8)[0])
	}
	return *stage
}

// HasRoom implements transport.Link.
func (l *Link) HasRoom() bool {
	if l.isFull() {
		// The peer's word has only the low 32 bits, but the count is never more than a queue behind sent.
		l.freed = l.sent - uint64(uint32(l.sent)-atomic.LoadUint32(l.out.released))
	}
	return !l.isFull()
}

func (l *Link) isFull() bool { return l.sent-l.freed > l.mask }

// flag is for the header of the message that sent has just counted.
func (l *Link) flag() uint64 { return l.taken<<sequenceBits | l.sent&sequenceMask }

// isNext reports whether a header's flag is that of the next message to take.
func (l *Link) isNext(flag uint64) bool { return (flag^(l.taken+1))&sequenceMask == 0 }

// Claim starts to fetch the header of the next message, which Send would otherwise wait for.
func (l *Link) Claim() { memops.PrefetchForWrite(unsafe.Pointer(l.out.slots[l.sent&l.mask].header), 1) }

// ClaimChunk does the same for the data of a message that is not swapped, under Simple, if its slot is free.
func (l *Link) ClaimChunk(bytes int) {
	if l.HasRoom() {
		memops.PrefetchForWrite(l.out.slots[l.sent&l.mask].chunk, bytes)
	}
}

// Next implements transport.Link.
func (l *Link) Next() *plan.Signature {
	h := l.in.slots[l.taken&l.mask].header
	if !l.isNext(atomic.LoadUint64(&h.flag)) {
		return nil
	}
	return &h.signature
}

// Reserve implements transport.Link.
func (l *Link) Reserve(w transport.Mode) (unsafe.Pointer, error) {
	for turn := 0; !l.HasRoom(); turn++ {
		if err := l.waiter.Pause(l.peer, turn); err != nil {
			return nil, err
		}
	}
	s := &l.out.slots[l.sent&l.mask]
	switch w.Protocol {
	case tuning.LL:
		return s.inline(), nil
	case tuning.LL128:
		return l.staging(&l.outStage), nil
	case tuning.Simple:
	}
	if w.Swap {
		return l.swaps[l.swapsSent&1].chunk, nil
	}
	if l.rings(w) {
		return unsafe.Add(l.out.ring, l.outAt), nil
	}
	return s.chunk, nil
}

func isLong(w transport.Mode) bool { return w.Long && !w.Swap && w.Protocol == tuning.Simple }

func (l *Link) rings(w transport.Mode) bool { return isLong(w) && l.in.ring != nil }

func steered(bytes int) bool { return int64(bytes) >= tuning.PipelineChunk.Value() }

// after returns the place in a ring of the message that follows one. Those in flight never
// meet, since they and the gap at the ring's end are at most a chunk each.
func (l *Link) after(at, bytes int) int {
	if at += roundUp(bytes, Line); at > l.lastAt {
		return 0
	}
	return at
}

// Send implements transport.Link.
func (l *Link) Send(sig *plan.Signature, w transport.Mode, bytes int) {
	l.send(sig, w, l.outStage, bytes)
}

// Put implements transport.Link. It is put, written out for a short message that has room.
func (l *Link) Put(sig *plan.Signature, w transport.Mode, src unsafe.Pointer, bytes int) error {
	if w.Protocol == tuning.LL128 || int64(bytes) >= tuning.SlotStringMoveFrom.Value() || w.Long || l.isFull() {
		return l.put(sig, w, src, bytes)
	}
	s := &l.out.slots[l.sent&l.mask]
	h, dst := s.header, s.chunk
	if w.Protocol == tuning.LL {
		dst = s.inline()
	} else if w.Swap {
		dst = l.swaps[l.swapsSent&1].chunk
		l.swapsSent++
	}
	l.sent++
	l.waiter.Tally.AddSHMBytes(bytes)
	memops.Move(dst, src, bytes)
	publish(h, sig, l.flag())
	l.bell.Wake()
	l.HasRoom()
	return nil
}

func (l *Link) put(sig *plan.Signature, w transport.Mode, src unsafe.Pointer, bytes int) error {
	dst, err := l.Reserve(w)
	if err != nil {
		return err
	}
	switch {
	case w.Protocol == tuning.LL128:
	case isLong(w) && steered(bytes) && atomic.LoadUint32(l.out.stream) != 0:
		memops.Stream(dst, src, bytes)
	case !w.Swap && int64(bytes) >= tuning.SlotStringMoveFrom.Value():
		memops.Overwrite(dst, src, bytes)
	default:
		memops.Copy(dst, src, bytes)
	}
	l.send(sig, w, src, bytes)
	return nil
}

func (l *Link) send(sig *plan.Signature, w transport.Mode, unpacked unsafe.Pointer, bytes int) {
	s := &l.out.slots[l.sent&l.mask]
	l.sent++
	lines, number := s.lines, l.sent
	if w.Swap && w.Protocol != tuning.LL {
		lines = l.swaps[l.swapsSent&1].lines
		l.swapsSent++
		number = l.swapsSent
	}
	publish(s.header, sig, l.flag())
	if w.Protocol == tuning.LL128 {
		pack(lines, unpacked, bytes, number)
	}
	l.bell.Wake()
	if l.rings(w) {
		l.outAt = l.after(l.outAt, bytes)
	}
	l.waiter.Tally.AddSHMBytes(bytes)
	l.HasRoom() // if the peer's count must be read, then now, and not before the next message
}

// Peek implements transport.Link.
func (l *Link) Peek(sig *plan.Signature, w transport.Mode, bytes int) (unsafe.Pointer, error) {
	s := &l.in.slots[l.taken&l.mask]
	b, number := &s.buffer, l.taken+1
	if w.Swap {
		number = l.swapsTaken + 1
		b = &l.swaps[number&1]
	}
	data, missing := b.chunk, 0 // missing is the bytes of LL128 lines yet to come
	switch w.Protocol {
	case tuning.LL:
		data = s.inline()
	case tuning.LL128:
		data, missing = l.staging(&l.inStage), bytes
	case tuning.Simple:
		if l.peeked = bytes; l.rings(w) {
			data = unsafe.Add(l.in.ring, l.inAt)
		}
	}
	for turn := 0; ; turn++ {
		if missing > 0 {
			// The lines are fetched beside the header, not after it.
			have := bytes - missing
			missing -= unpack(unsafe.Add(data, have), unsafe.Add(b.lines, have/lineData*Line), missing, number)
		}
		if flag := atomic.LoadUint64(&s.header.flag); l.isNext(flag) {
			if got := &s.header.signature; got.Data != sig.Data || got.History != sig.History || got.Call != sig.Call {
				return nil, &transport.Mismatch{Peer: l.peer, Got: *got, Want: *sig}
			}
			if missing == 0 {
				l.freed = max(l.freed, flag>>sequenceBits) // this saves reading the peer's word
				l.waiter.Tally.AddSHMBytes(bytes)
				return data, nil
			}
		}
		if err := l.waiter.Pause(l.peer, turn); err != nil {
			return nil, err
		}
	}
}

// Release gives the peeked message's slot back to the peer.
func (l *Link) Release(w transport.Mode) {
	if w.Swap && w.Protocol != tuning.LL {
		l.swapsTaken++
	} else if isLong(w) {
		l.releaseLong()
	}
	l.taken++
	memops.StoreRelease(l.in.released, uint32(l.taken))
	l.bell.Wake()
}

func (l *Link) releaseLong() {
	if l.inAt = l.after(l.inAt, l.peeked); !steered(l.peeked) {
		return
	}
	var stream uint32
	if l.steering.Record(l.in.slots[l.taken&l.mask].header.signature.History, l.peeked, observe.Now) {
		stream = 1
	}
	memops.StoreRelease(l.in.stream, stream)
}
