package shm

import (
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// Status starts each segment and tells peers where its owner stands, even once
// the owner is stopped or dead. Only the owner writes it, except for the bell.
type Status struct {
	// bell is the futex that the owner sleeps on. The owner sets it to 1 before
	// it sleeps, and whoever wakes the owner sets it to 0.
	bell uint32
	// failed is 1 once the owner may have returned an error to its caller.
	failed atomic.Uint32
	_      [apart - 8]byte

	// call is the call that the owner entered last, with the flag unused.
	call header
	// done is the number of the call that the owner completed last.
	done uint32
	// writing is 1 while the owner may write to its peers' buffers.
	writing atomic.Uint32
	_       [apart - 32]byte
}

// StatusOf returns the status page of a segment.
func StatusOf(segment *Region) *Status { return (*Status)(segment.At(0)) }

// Enter records that the owner has begun a call.
func (s *Status) Enter(sig plan.Signature) { publish(&s.call, sig.Data, sig.Call, 0) }

// Complete records that the owner has sent all that call seq owes to its peers.
func (s *Status) Complete(seq uint32) { storeRelease(&s.done, seq) }

// Entered reports whether the owner has begun call seq.
func (s *Status) Entered(seq uint32) bool {
	return plan.Reached(plan.Signature{Call: atomic.LoadUint64(&s.call.signature.Call)}.Seq(), seq)
}

// Completed reports whether the owner has completed call seq.
func (s *Status) Completed(seq uint32) bool { return plan.Reached(atomic.LoadUint32(&s.done), seq) }

// Current returns the owner's signature if it is inside call seq.
func (s *Status) Current(seq uint32) (plan.Signature, bool) {
	// The loads go against the order of the stores, so if Data belongs to a
	// later call, this one shows as completed.
	var sig plan.Signature
	sig.Call = atomic.LoadUint64(&s.call.signature.Call)
	sig.Data = atomic.LoadUint64(&s.call.signature.Data)
	return sig, sig.Seq() == seq && !s.Completed(seq)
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

// Ring wakes the owner if it sleeps. To save a fence on every message, the load
// may pass the caller's last store and miss an owner that is just lying down;
// that is why a Waiter's first nap is short.
func (s *Status) Ring() {
	if atomic.LoadUint32(&s.bell) != 0 {
		s.wake()
	}
}

//go:noinline
func (s *Status) wake() {
	if atomic.CompareAndSwapUint32(&s.bell, 1, 0) {
		futexWake(&s.bell)
	}
}
