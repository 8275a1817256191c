package shm

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// ErrMismatch reports a message from a different call.
var ErrMismatch = errors.New("a message belongs to a different call")

// Link is one rank's end of the path to a peer: a queue of messages each way.
// Both ends know each message's protocol and length. It is for one goroutine.
type Link struct {
	out, in inbox
	mask    uint64 // depth - 1
	sent    uint64
	taken   uint64 // messages released from in
	freed   uint32 // messages known to be released from out
	peer    int
	status  *Status // the peer's
	waiter  *Waiter
	// LL128 data is staged here, since its lines are not contiguous.
	outStage, inStage unsafe.Pointer
}

// NewLink joins rank to peer. segments holds every rank's segment.
func NewLink(l Layout, segments []*Region, rank, peer int, w *Waiter) *Link {
	stages := make([]uint64, 2*l.small/8)
	return &Link{
		out:      l.inbox(segments[peer], peer, rank),
		in:       l.inbox(segments[rank], rank, peer),
		mask:     uint64(l.depth - 1),
		peer:     peer,
		status:   StatusOf(segments[peer]),
		waiter:   w,
		outStage: unsafe.Pointer(&stages[0]),
		inStage:  unsafe.Pointer(&stages[len(stages)/2]),
	}
}

// Reserve waits for a free slot, and returns where to write the next message.
func (l *Link) Reserve(p tuning.Protocol) (unsafe.Pointer, error) {
	if err := l.awaitFreed(uint32(l.sent - l.mask)); err != nil {
		return nil, err
	}
	s := &l.out.slots[l.sent&l.mask]
	switch p {
	case tuning.LL:
		return s.inline(), nil
	case tuning.LL128:
		return l.outStage, nil
	case tuning.Simple:
	}
	return s.chunk, nil
}

// Send hands over the message that was written at Reserve's address.
func (l *Link) Send(sig plan.Signature, p tuning.Protocol, bytes int) {
	l.send(sig, p, l.outStage, bytes)
}

// Put is Reserve, a copy from src, and Send.
func (l *Link) Put(sig plan.Signature, p tuning.Protocol, src unsafe.Pointer, bytes int) error {
	dst, err := l.Reserve(p)
	if err != nil {
		return err
	}
	if p != tuning.LL128 {
		copy(unsafe.Slice((*byte)(dst), bytes), unsafe.Slice((*byte)(src), bytes))
	}
	l.send(sig, p, src, bytes)
	return nil
}

func (l *Link) send(sig plan.Signature, p tuning.Protocol, unpacked unsafe.Pointer, bytes int) {
	s := &l.out.slots[l.sent&l.mask]
	l.sent++
	publish(s.header, sig.Data, sig.Call, l.taken<<32|uint64(uint32(l.sent)))
	if p == tuning.LL128 {
		pack(s.lines, unpacked, bytes, l.sent)
	}
	l.status.Ring()
}

// Peek waits for the next message and returns its data, which is valid until
// Release. Under Simple the caller may overwrite it with a reply.
func (l *Link) Peek(sig plan.Signature, p tuning.Protocol, bytes int) (unsafe.Pointer, error) {
	s := &l.in.slots[l.taken&l.mask]
	number := l.taken + 1
	missing := 0 // bytes of LL128 lines
	if p == tuning.LL128 {
		missing = bytes
	}
	for turn := 0; ; turn++ {
		if missing > 0 {
			// The lines are fetched beside the header, not after it.
			have := bytes - missing
			missing -= unpack(unsafe.Add(l.inStage, have), unsafe.Add(s.lines, have/lineData*Line), missing, number)
		}
		if flag := atomic.LoadUint64(&s.header.flag); uint32(flag) == uint32(number) {
			if s.header.signature != sig {
				return nil, ErrMismatch
			}
			if missing == 0 {
				l.noteFreed(uint32(flag >> 32))
				break
			}
		}
		if err := l.waiter.Pause(l.peer, turn); err != nil {
			return nil, err
		}
	}
	switch p {
	case tuning.LL:
		return s.inline(), nil
	case tuning.LL128:
		return l.inStage, nil
	case tuning.Simple:
	}
	return s.chunk, nil
}

// Release gives the peeked message's slot back to the peer.
func (l *Link) Release() {
	l.taken++
	storeRelease(l.in.released, uint32(l.taken))
	l.status.Ring()
}

// Reply waits until the peer has released the last message sent under Simple,
// and returns what it left in the slot. That is valid until the next Send.
// The peer releases only a message whose signature it has matched.
func (l *Link) Reply() (unsafe.Pointer, error) {
	if err := l.awaitFreed(uint32(l.sent)); err != nil {
		return nil, err
	}
	return l.out.slots[(l.sent-1)&l.mask].chunk, nil
}

// awaitFreed reads the peer's word only if its headers have not told enough.
func (l *Link) awaitFreed(count uint32) error {
	if plan.Reached(l.freed, count) {
		return nil
	}
	return l.pollFreed(count)
}

func (l *Link) pollFreed(count uint32) error {
	for turn := 0; ; turn++ {
		if l.freed = atomic.LoadUint32(l.out.released); plan.Reached(l.freed, count) {
			return nil
		}
		if err := l.waiter.Pause(l.peer, turn); err != nil {
			return err
		}
	}
}

func (l *Link) noteFreed(count uint32) {
	if plan.Reached(count, l.freed) {
		l.freed = count
	}
}
