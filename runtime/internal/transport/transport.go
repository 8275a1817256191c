// Package transport is what the ways of moving data between two ranks have in
// common. Neighbours, which share memory, use package shm, and all others tcp.
package transport

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Channel is a set of links with a waiter of its own, so that two goroutines can
// use one communicator without holding each other up.
type Channel int

// The channels, and how many there are.
const (
	Collectives  Channel = iota
	PointToPoint         // sends and receives
	Channels
)

// Mode is how a message travels through shared memory. Both ends must use the same.
type Mode struct {
	Protocol tuning.Protocol
	// Swap puts the data where this end read the peer's last swapped message,
	// whose cache lines it still holds. See plan.Swap for when that is free.
	Swap bool
	// Long has data that is not swapped go round a ring, if there is one. A line is then
	// written again only after it has left its reader's cache, which saves asking for it.
	// Its stores are also steered.
	Long bool
}

// Link is one rank's end of the path to a peer: a queue of messages each way.
// Both ends know each message's way and length. It is for one goroutine at a time.
type Link interface {
	// HasRoom reports whether Reserve and Put would return at once.
	HasRoom() bool
	// Reserve waits for room, and returns where to write the next message.
	Reserve(w Mode) (unsafe.Pointer, error)
	// Send hands over the message that was written at Reserve's address.
	Send(sig *plan.Signature, w Mode, bytes int)
	// Put is Reserve, a copy from src, and Send.
	Put(sig *plan.Signature, w Mode, src unsafe.Pointer, bytes int) error

	// Next returns the signature of the next message, or nil if none has come. It
	// is valid until Release.
	Next() *plan.Signature
	// Peek waits for the next message and returns its data, which is valid until Release.
	Peek(sig *plan.Signature, w Mode, bytes int) (unsafe.Pointer, error)
	// Release ends the use of the peeked message.
	Release(w Mode)
}

// Mismatch is a message from a different call.
type Mismatch struct {
	Peer      int
	Got, Want plan.Signature
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("rank %d sent a message of a different call", m.Peer)
}

// Lost is a link that has ended, or could not be made. Only the control path knows why.
type Lost struct {
	Peer  int
	Cause error
}

func (l *Lost) Error() string { return fmt.Sprintf("the connection to rank %d: %v", l.Peer, l.Cause) }
func (l *Lost) Unwrap() error { return l.Cause }
