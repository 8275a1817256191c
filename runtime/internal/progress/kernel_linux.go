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

// moveIfAnyIsIdle leaves it to the kernel which of the other cores the thread goes to.
func (kernel) moveIfAnyIsIdle() bool {
	return move(func(allowed unix.CPUSet) (targets unix.CPUSet) {
		if running, known := runnableThreads(); known && running <= allowed.Count() {
			targets = allowed
			targets.Clear(presentCore())
		}
		return targets
	})
}

func (kernel) moveHome(home Home) {
	if home.Core == presentCore() {
		return
	}
	move(func(allowed unix.CPUSet) (targets unix.CPUSet) {
		if running, _ := runnableThreads(); running >= home.Ranks && allowed.IsSet(home.Core) {
			targets.Set(home.Core)
		}
		return targets
	})
}

// move narrows the thread's affinity for a moment, to some of the cores that it has, and reports whether there were any.
func move(choose func(allowed unix.CPUSet) (targets unix.CPUSet)) bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return false
	}
	targets := choose(allowed)
	if targets.Count() == 0 || unix.SchedSetaffinity(0, &targets) != nil {
		return false
	}
	_ = unix.SchedSetaffinity(0, &allowed) // The kernel has just accepted a part of it.
	return true
}

func presentCore() int {
	var core uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core)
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
	// Under the race detector, unix.Read would move the buffer to the heap. After an error it is still empty.
	_, _, _ = unix.Syscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)))
	// The text is like "0.52 0.58 0.59 2/1234 5678", where 2 of 1234 threads are runnable.
	text, _, _ := bytes.Cut(buffer[:], []byte("/"))
	count, err := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return count, err == nil
}
