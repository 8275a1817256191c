//go:build !amd64 || purego

package memops

import (
	"sync/atomic"
	"unsafe"
)

// memops_amd64.go has the contracts of these functions.

func storeRelease(word *uint32, value uint32) { atomic.StoreUint32(word, value) }

func Relax() {}

func PrefetchForWrite(unsafe.Pointer, int) {}

func Prefetch(unsafe.Pointer, int) {}

func Overwrite(dst, src unsafe.Pointer, bytes int) { Move(dst, src, bytes) }

func FusedCopy(dst, message, src unsafe.Pointer, bytes int, _ bool) {
	fusedCopyReference(dst, message, src, bytes)
}

func Stream(dst, src unsafe.Pointer, bytes int) { Move(dst, src, bytes) }
