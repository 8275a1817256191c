//go:build linux && !portable

package progress

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMovingKeepsTheAffinityAndDoesNotAllocate(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if count, known := runnableThreads(); !known || count < 1 {
		t.Errorf("%d threads are runnable (known: %t), but this one is", count, known)
	}
	var before, after unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(20, func() {
		kernel{}.switches()
		kernel{}.moveIfAnyIsIdle()
		for core := -1; core < 4; core++ {
			kernel{}.moveTo(core)
		}
	})
	if err := unix.SchedGetaffinity(0, &after); err != nil || after != before || allocations > 0 {
		t.Errorf("the affinity went from %v to %v, with %v allocations (%v)", before, after, allocations, err)
	}
}
