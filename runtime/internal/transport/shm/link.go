package shm

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Mismatch is a message from a different call.
type Mismatch struct {
	Peer      int
	Got, Want plan.Signature
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("rank %d sent a message of a different call", m.Peer)
}

// Way is how a message travels. Both ends must use the same.
type Way struct {
	Protocol tuning.Protocol
	// Swap puts the data where this end read the peer's last swapped message,
	// whose cache lines it still holds. See plan.Swap for when that is free.
	Swap bool
}

// Link is one rank's end of the path to a peer: a queue of messages each way.
// Both ends know each message's way and length. It is for one goroutine at a time.
type Link struct {
	out, in inbox
	mask    uint64 // depth - 1
	sent    uint64
	taken   uint64 // messages released from in
	freed   uint32 // messages known to be released from out

	// Swapped message k of this end lies in swaps[k%2], and the peer's in the other.
	swaps                 [2]buffer
	swapsSent, swapsTaken uint64

	peer   int
	bell   *Bell // the peer's
	waiter *Waiter
	// LL128 data is staged here, since its lines are not contiguous.
	outStage, inStage unsafe.Pointer
}

// NewLinks joins rank to each peer, on the waiter's channel. The rank's own place is nil.
func NewLinks(l *Layout, segments []Segment, rank int, w *Waiter) []*Link {
	links := make([]*Link, len(segments))
	for peer := range links {
		if peer == rank {
			continue
		}
		stages := make([]uint64, 2*l.small/8)
		out, in := l.inbox(segments[peer], w.channel, peer, rank), l.inbox(segments[rank], w.channel, rank, peer)
		links[peer] = &Link{
			out: out, in: in,
			mask:     uint64(l.depth - 1),
			swaps:    [2]buffer{out.swap, in.swap},
			peer:     peer,
			bell:     segments[peer].Status().Bell(w.channel),
			waiter:   w,
			outStage: unsafe.Pointer(&stages[0]),
			inStage:  unsafe.Pointer(&stages[len(stages)/2]),
		}
	}
	return links
}

// HasRoom reports whether Reserve would return at once.
func (l *Link) HasRoom() bool {
	count := uint32(l.sent - l.mask)
	if !plan.Reached(l.freed, count) {
		l.freed = atomic.LoadUint32(l.out.released)
	}
	return plan.Reached(l.freed, count)
}

// Next returns the signature of the next message, or nil if none has come. It
// is valid until Release.
func (l *Link) Next() *plan.Signature {
	h := l.in.slots[l.taken&l.mask].header
	if uint32(atomic.LoadUint64(&h.flag)) != uint32(l.taken+1) {
		return nil
	}
	return &h.signature
}

// Reserve waits for a free slot, and returns where to write the next message.
func (l *Link) Reserve(w Way) (unsafe.Pointer, error) {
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
		return l.outStage, nil
	case tuning.Simple:
	}
	if w.Swap {
		return l.swaps[l.swapsSent&1].chunk, nil
	}
	return s.chunk, nil
}

// Send hands over the message that was written at Reserve's address.
func (l *Link) Send(sig *plan.Signature, w Way, bytes int) { l.send(sig, w, l.outStage, bytes) }

// Put is Reserve, a copy from src, and Send.
func (l *Link) Put(sig *plan.Signature, w Way, src unsafe.Pointer, bytes int) error {
	dst, err := l.Reserve(w)
	if err != nil {
		return err
	}
	switch {
	case w.Protocol == tuning.LL128:
	case !w.Swap && int64(bytes) >= tuning.OverwriteFrom.Value():
		overwrite(dst, src, bytes)
	default:
		Copy(dst, src, bytes)
	}
	l.send(sig, w, src, bytes)
	return nil
}

func (l *Link) send(sig *plan.Signature, w Way, unpacked unsafe.Pointer, bytes int) {
	s := &l.out.slots[l.sent&l.mask]
	l.sent++
	lines, number := s.lines, l.sent
	if w.Swap && w.Protocol != tuning.LL {
		lines = l.swaps[l.swapsSent&1].lines
		l.swapsSent++
		number = l.swapsSent
	}
	publish(s.header, sig, l.taken<<32|uint64(uint32(l.sent)))
	if w.Protocol == tuning.LL128 {
		pack(lines, unpacked, bytes, number)
	}
	l.bell.Ring()
	l.HasRoom() // if the peer's count must be read, then now, and not before the next message
}

// Peek waits for the next message and returns its data, which is valid until Release.
func (l *Link) Peek(sig *plan.Signature, w Way, bytes int) (unsafe.Pointer, error) {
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
		data, missing = l.inStage, bytes
	case tuning.Simple:
	}
	for turn := 0; ; turn++ {
		if missing > 0 {
			// The lines are fetched beside the header, not after it.
			have := bytes - missing
			missing -= unpack(unsafe.Add(data, have), unsafe.Add(b.lines, have/lineData*Line), missing, number)
		}
		if flag := atomic.LoadUint64(&s.header.flag); uint32(flag) == uint32(l.taken+1) {
			if got := &s.header.signature; got.Data != sig.Data || got.History != sig.History || got.Call != sig.Call {
				return nil, &Mismatch{l.peer, *got, *sig}
			}
			if missing == 0 {
				l.noteFreed(uint32(flag >> 32))
				return data, nil
			}
		}
		if err := l.waiter.Pause(l.peer, turn); err != nil {
			return nil, err
		}
	}
}

// Release gives the peeked message's slot back to the peer.
func (l *Link) Release(w Way) {
	l.taken++
	if w.Swap && w.Protocol != tuning.LL {
		l.swapsTaken++
	}
	storeRelease(l.in.released, uint32(l.taken))
	l.bell.Ring()
}

// noteFreed takes the count from a header, which saves reading the peer's word.
func (l *Link) noteFreed(count uint32) {
	if plan.Reached(count, l.freed) {
		l.freed = count
	}
}
