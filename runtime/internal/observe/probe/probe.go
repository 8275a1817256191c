// Package probe has the two functions to which tracers such as bpftrace attach, goccl_call_start and
// goccl_call_end. Their symbols and arguments are promised to users in docs/observing.md.
//
// Each is a NOP and a return. They are in assembly, because a tracer reads arguments from the registers of the
// C calling convention, which Go does not follow. Builds without assembly, and systems other than Linux, have none.
package probe

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
)

// Call describes a call to a tracer.
type Call struct {
	// ID is an address that no other call in progress in this process has.
	ID    unsafe.Pointer
	Kind  tuning.Collective
	Bytes int
	// Peer is the world rank at the other end of a send or receive, or -1.
	Peer int
}

// name returns the call's name as a C string. It is a copy on the caller's stack, because a tracer cannot read
// a constant whose page has not been loaded yet.
func (c Call) name() (name [32]byte) {
	copy(name[:len(name)-1], c.Kind.String())
	return name
}

// Start marks the start of a call. It is needed only if Attached reports true, as is End.
func Start(c Call) {
	name := c.name()
	start(uintptr(c.ID), &name, c.Bytes, c.Peer)
}

// End marks the end of a call.
func End(c Call, failed bool) {
	name, status := c.name(), 0
	if failed {
		status = 1
	}
	end(uintptr(c.ID), &name, c.Bytes, c.Peer, status)
}
