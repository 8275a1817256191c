//go:build !purego

package shm

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// On amd64 a plain store is a release store, while atomic.Store is an XCHG that
// waits for the cache line. order.go has the reference implementations and their contracts.

//go:noescape
func publish(h *header, sig *plan.Signature, flag uint64)

//go:noescape
func pack(lines, src unsafe.Pointer, bytes int, flag uint64)

//go:noescape
func unpack(dst, lines unsafe.Pointer, bytes int, flag uint64) int
