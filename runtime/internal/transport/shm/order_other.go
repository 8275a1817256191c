//go:build !amd64 || purego

package shm

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
)

func publish(h *header, sig *plan.Signature, flag uint64) { publishPlain(h, sig, flag) }

func pack(lines, src unsafe.Pointer, bytes int, flag uint64) { packPlain(lines, src, bytes, flag) }

func unpack(dst, lines unsafe.Pointer, bytes int, flag uint64) int {
	return unpackPlain(dst, lines, bytes, flag)
}
