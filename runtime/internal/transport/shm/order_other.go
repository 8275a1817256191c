//go:build !amd64 || purego

package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
)

func storeRelease(word *uint32, value uint32) { atomic.StoreUint32(word, value) }

func publish(h *header, sig *plan.Signature, flag uint64) { publishPlain(h, sig, flag) }

func pack(lines, src unsafe.Pointer, bytes int, flag uint64) { packPlain(lines, src, bytes, flag) }

func unpack(dst, lines unsafe.Pointer, bytes int, flag uint64) int {
	return unpackPlain(dst, lines, bytes, flag)
}

func overwrite(dst, src unsafe.Pointer, bytes int) { overwritePlain(dst, src, bytes) }

func relax() {}

func claim(unsafe.Pointer, int) {}

func rotate(dst, message, src unsafe.Pointer, bytes int, _ bool) {
	rotatePlain(dst, message, src, bytes)
}

func bypass(dst, src unsafe.Pointer, bytes int) { overwritePlain(dst, src, bytes) }
