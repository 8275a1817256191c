//go:build !purego

package shm

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// On amd64 a plain store is a release store, while atomic.Store is an XCHG that
// waits for the cache line. order.go has the twins and their contracts.

//go:noescape
func storeRelease(word *uint32, value uint32)

//go:noescape
func publish(h *header, sig *plan.Signature, flag uint64)

//go:noescape
func pack(lines, src unsafe.Pointer, bytes int, flag uint64)

//go:noescape
func unpack(dst, lines unsafe.Pointer, bytes int, flag uint64) int

// overwrite copies to lines that another core holds. A string move takes whole
// lines without first fetching them, which is several times as fast.
func overwrite(dst, src unsafe.Pointer, bytes int) {
	if cpu.X86.HasERMS {
		moveString(dst, src, bytes)
	} else {
		overwritePlain(dst, src, bytes)
	}
}

// moveString's stores may be in any order among themselves, but all come before any later store.
//
//go:noescape
func moveString(dst, src unsafe.Pointer, bytes int)

// relax tells the CPU that this is a spin loop.
func relax()

// claim starts to fetch lines that this core is about to write, at least one. It is only a hint.
func claim(lines unsafe.Pointer, bytes int)

func rotate(dst, message, src unsafe.Pointer, bytes int, stream bool) {
	// Assembly cannot be preempted.
	const most = 256 << 10
	done := min(int(-uintptr(dst)%Line), bytes)
	rotatePlain(dst, message, src, done)
	for bytes-done >= Line {
		n := min(bytes-done, most) &^ (Line - 1)
		rotateLines(unsafe.Add(dst, done), unsafe.Add(message, done), unsafe.Add(src, done), n, stream)
		done += n
	}
	if done < bytes {
		rotatePlain(unsafe.Add(dst, done), unsafe.Add(message, done), unsafe.Add(src, done), bytes-done)
	}
}

// rotateLines needs whole lines of dst.
//
//go:noescape
func rotateLines(dst, message, src unsafe.Pointer, bytes int, stream bool)

// bypass copies to whole lines of a message, past the cache.
func bypass(dst, src unsafe.Pointer, bytes int) {
	done := bytes &^ (Line - 1)
	if done > 0 {
		streamLines(dst, src, done)
	}
	if done < bytes {
		overwritePlain(unsafe.Add(dst, done), unsafe.Add(src, done), bytes-done)
	}
}

//go:noescape
func streamLines(dst, src unsafe.Pointer, bytes int)
