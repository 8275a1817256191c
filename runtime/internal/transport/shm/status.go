package shm

import (
	"context"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Status starts each segment and implements transport.OwnStatus. Peers can read it even once
// its owner is stopped or dead. Only the owner writes it, except for the doorbells.
type Status struct {
	doorbells [transport.Channels]Doorbell
	// failed is 1 once the owner may have returned an error to its caller.
	failed atomic.Uint32
	// writing is 1 while the owner may write to its peers' buffers.
	writing atomic.Uint32
	// done is the number of the call that the owner completed last.
	done uint32
	_    [apart - 12]byte
	// calls holds the calls that the owner entered last, by number. The flags are unused.
	calls [transport.RememberedCalls]header
}

// Doorbell returns the doorbell of a channel.
func (s *Status) Doorbell(c transport.Channel) *Doorbell { return &s.doorbells[c] }

// wakeAll wakes the owner on every channel.
func (s *Status) wakeAll() {
	for c := range s.doorbells {
		s.doorbells[c].Wake()
	}
}

// Enter records that the owner has begun a call.
func (s *Status) Enter(_ context.Context, sig *plan.Signature) {
	publish(&s.calls[sig.Seq()%transport.RememberedCalls], sig, 0)
}

// Complete records that the owner has sent all that call seq owes to its peers.
func (s *Status) Complete(seq uint32) { memops.StoreRelease(&s.done, seq) }

// Done returns the number of the call that the owner completed last.
func (s *Status) Done() uint32 { return atomic.LoadUint32(&s.done) }

// Completed reports whether the owner has completed call seq.
func (s *Status) Completed(seq uint32) bool { return plan.Reached(s.Done(), seq) }

// Call returns the owner's signature of call seq, if it has begun that call and still remembers it.
func (s *Status) Call(seq uint32) (plan.Signature, bool) {
	// The loads go against the order of the stores, so a word of a later call
	// shows in done.
	kept := &s.calls[seq%transport.RememberedCalls].signature
	var sig plan.Signature
	sig.Call = atomic.LoadUint64(&kept.Call)
	sig.History = atomic.LoadUint64(&kept.History)
	sig.Data = atomic.LoadUint64(&kept.Data)
	return sig, sig.Call != 0 && sig.Seq() == seq && !s.Completed(seq+transport.RememberedCalls-1)
}

// SetFailed and SetWriting are sequentially consistent. A rank that fails and
// then sees no peer writing knows that every later writer will see its failure.
func (s *Status) SetFailed() { s.failed.Store(1) }

// Failed reports whether the owner's buffers may be back with its caller.
func (s *Status) Failed() bool { return s.failed.Load() != 0 }

// SetWriting brackets the owner's writes to its peers' buffers.
func (s *Status) SetWriting(on bool) {
	if on {
		s.writing.Store(1)
	} else {
		s.writing.Store(0)
	}
}

// Writing reports whether the owner may be writing to its peers' buffers.
func (s *Status) Writing() bool { return s.writing.Load() != 0 }

// Doorbell is the futex that a rank sleeps on. Its owner sets it to 1 before it
// sleeps, and whoever wakes the owner sets it to 0.
type Doorbell struct {
	armed uint32
	_     [apart - 4]byte
}

// Wake wakes the owner if it sleeps. To save a fence on every message, the load
// may pass the caller's last store and miss an owner that is about to sleep.
// That is why a rank's first sleep after arming is short.
func (b *Doorbell) Wake() {
	if atomic.LoadUint32(&b.armed) != 0 {
		b.wake()
	}
}

//go:noinline
func (b *Doorbell) wake() {
	if atomic.CompareAndSwapUint32(&b.armed, 1, 0) {
		futexWake(&b.armed)
	}
}
