//go:build linux && !portable

package shm

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Without FUTEX_PRIVATE_FLAG, these operations work across processes.
const (
	futexOpWait = 0
	futexOpWake = 1
)

// futexWait sleeps while *word is 1, for at most limit. It may return early.
func futexWait(word *uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexOpWait, 1, uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

func futexWake(word *uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexOpWake, 1, 0, 0, 0)
}
