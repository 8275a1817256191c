//go:build linux && (amd64 || arm64) && !purego

package probe

// startCode and endCode point to the first byte of each probe's NOP. The assembly sets them.
var startCode, endCode *byte

// Attached reports whether a tracer is attached to either probe. To attach, the kernel or a debugger replaces the
// probe's NOP with a breakpoint, so reading the code tells, and calls need not run the probes in vain.
func Attached() bool { return *startCode+*endCode != 2*nopByte&0xff }

//go:noescape
func start(id uintptr, name *[32]byte, bytes, peer int)

//go:noescape
func end(id uintptr, name *[32]byte, bytes, peer, failed int)
