// Package memops has the memory operations that matter when two cores share data:
// copies that suit lines in another core's cache, release stores, and hints to the CPU.
package memops

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
)

// Line is the size of a cache line.
const Line = 64

// Copy copies between buffers that do not overlap. One of them may be in another core's cache.
func Copy(dst, src unsafe.Pointer, bytes int) {
	if int64(bytes) >= tuning.StringMoveFrom.Value() {
		Overwrite(dst, src, bytes)
	} else {
		Move(dst, src, bytes)
	}
}

// Move is Go's own copy. It is the fastest for short data, and the reference for the others.
func Move(dst, src unsafe.Pointer, bytes int) {
	copy(unsafe.Slice((*byte)(dst), bytes), unsafe.Slice((*byte)(src), bytes))
}

// fusedCopyReference is the reference implementation of FusedCopy.
func fusedCopyReference(dst, message, src unsafe.Pointer, bytes int) {
	Move(dst, message, bytes)
	Move(message, src, bytes)
}
