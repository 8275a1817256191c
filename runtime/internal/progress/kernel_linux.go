//go:build linux && !portable

package progress

import (
	"bytes"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernel implements scheduler.
type kernel struct{}

// yield takes the shortest way into the kernel, since every return after a context switch is mispredicted.
func (kernel) yield() { _, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_YIELD, 0, 0, 0, 0, 0, 0) }

func (kernel) switches() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // Without a count, no peer is ever noticed.
	return int64(usage.Nivcsw)                     //nolint:unconvert // It is narrower on 32-bit systems.
}

// moveIfAnyIsIdle takes the present core out of the thread's affinity for a moment. The kernel chooses where the thread goes.
func (kernel) moveIfAnyIsIdle() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return false
	}
	if running, known := runnableThreads(); !known || running > allowed.Count() {
		return false
	}
	var present uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&present)), 0, 0)
	others := allowed
	others.Clear(int(present))
	if unix.SchedSetaffinity(0, &others) != nil {
		return false
	}
	_ = unix.SchedSetaffinity(0, &allowed) // The kernel has just accepted a part of it.
	return true
}

var loadAverages = []byte("/proc/loadavg\x00")

// runnableThreads counts those of the whole machine that are running or waiting for a core. It does not allocate.
func runnableThreads() (count int, known bool) {
	fd, _, errno := unix.Syscall(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&loadAverages[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if errno != 0 {
		return 0, false
	}
	defer unix.Close(int(fd))
	var buffer [128]byte
	n, _ := unix.Read(int(fd), buffer[:])
	// The text is like "0.52 0.58 0.59 2/1234 5678", where 2 of 1234 threads are runnable.
	text, _, _ := bytes.Cut(buffer[:max(n, 0)], []byte("/"))
	count, err := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return count, err == nil
}
