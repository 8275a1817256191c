//go:build !purego

package memops

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// On amd64 a plain store is a release store, while atomic.Store is an XCHG that waits for the cache line.
//
//go:noescape
func storeRelease(word *uint32, value uint32)

// Relax tells the CPU that the caller is in a spin loop.
func Relax()

// PrefetchForWrite starts to fetch lines that this core is about to write, at least one. It is only a hint.
func PrefetchForWrite(lines unsafe.Pointer, bytes int)

// Prefetch is PrefetchForWrite for lines that this core is about to read.
func Prefetch(lines unsafe.Pointer, bytes int)

// Overwrite copies to lines that another core holds. A string move takes whole
// lines without first fetching them, which is several times as fast.
func Overwrite(dst, src unsafe.Pointer, bytes int) {
	if cpu.X86.HasERMS && !isJustAhead(dst, src) {
		moveString(dst, src, bytes)
	} else {
		Move(dst, src, bytes)
	}
}

// isJustAhead reports whether dst is 1 to 31 bytes further into its page than src. AMD's Zen 3 then takes the buffers
// to overlap, and a string move is many times slower. Large blocks from malloc start 16 bytes into a page.
func isJustAhead(dst, src unsafe.Pointer) bool {
	const page = 4096
	distance := (uintptr(dst) - uintptr(src)) % page
	return distance > 0 && distance < 32
}

// The stores of moveString may be in any order among themselves, but all come before any later store.
//
//go:noescape
func moveString(dst, src unsafe.Pointer, bytes int)

// FusedCopy copies a message to dst and then src to the message, in one pass, so that all three
// buffers flow at once. They must not overlap. With stream set, dst gets non-temporal stores.
func FusedCopy(dst, message, src unsafe.Pointer, bytes int, stream bool) {
	// Assembly cannot be preempted, so each run of it is short.
	const longestRun = 256 << 10
	done := min(int(-uintptr(dst)%Line), bytes)
	fusedCopyReference(dst, message, src, done)
	for bytes-done >= Line {
		n := min(bytes-done, longestRun) &^ (Line - 1)
		fusedCopyLines(unsafe.Add(dst, done), unsafe.Add(message, done), unsafe.Add(src, done), n, stream)
		done += n
	}
	if done < bytes {
		fusedCopyReference(unsafe.Add(dst, done), unsafe.Add(message, done), unsafe.Add(src, done), bytes-done)
	}
}

// fusedCopyLines needs whole lines of dst.
//
//go:noescape
func fusedCopyLines(dst, message, src unsafe.Pointer, bytes int, stream bool)

// Stream is Copy with non-temporal stores for all whole lines of dst. They are fenced before it returns.
func Stream(dst, src unsafe.Pointer, bytes int) {
	done := min(int(-uintptr(dst)%Line), bytes)
	Move(dst, src, done)
	if lines := (bytes - done) &^ (Line - 1); lines > 0 {
		streamLines(unsafe.Add(dst, done), unsafe.Add(src, done), lines)
		done += lines
	}
	if done < bytes {
		Move(unsafe.Add(dst, done), unsafe.Add(src, done), bytes-done)
	}
}

//go:noescape
func streamLines(dst, src unsafe.Pointer, bytes int)
