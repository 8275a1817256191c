package transport

import (
	"errors"
	"unsafe"
)

// Handle names a buffer that its owner has exported. The zero value names none. It has no
// pointers, so it can travel in a message.
type Handle struct{ Block, Offset uint64 }

// ErrNotImported marks an exported buffer that this process could not map, for lack of
// descriptors or of address space. The call can still succeed by sending messages.
var ErrNotImported = errors.New("the peer's buffer could not be imported")

// PeerMemory is an optional ability of a communicator's endpoint: ranks read and write each other's
// buffers where they lie. Its methods are for the goroutine that advances a collective.
type PeerMemory interface {
	// Export makes a buffer available to all peers until Release.
	// It returns the zero Handle for memory that the transport cannot share.
	Export(buffer unsafe.Pointer, bytes int) Handle
	// Import returns the address of a peer's exported buffer, which is valid until Release. It returns
	// nil if the export has yet to arrive, and the arrival then wakes the links. It does not block.
	Import(rank int, h Handle, bytes int) (unsafe.Pointer, error)
	// Release ends the call's exports and imports.
	Release()

	// SetWriting brackets this rank's writes to its peers' buffers. It is sequentially consistent
	// with the failure flags that FailedPeer reads.
	SetWriting(on bool)
	// FailedPeer returns a rank whose call has failed, so that its buffers may be back with its caller, or -1.
	FailedPeer() int
	// IsShared reports whether peers still see an exported buffer. Revoke on another communicator may have ended that.
	IsShared(buffer unsafe.Pointer, bytes int) bool
	// Revoke follows the failure of a call. It blocks until no peer can write to the exported
	// buffer any more, even a peer that is stopped in the middle of a write. With a nil buffer
	// it only gives the peers a moment to finish.
	Revoke(buffer unsafe.Pointer, bytes int)
}
