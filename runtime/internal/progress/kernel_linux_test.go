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
		for core := 0; core < 4; core++ {
			kernel{}.moveHome(Home{Core: core, Ranks: 1})
		}
	})
	if err := unix.SchedGetaffinity(0, &after); err != nil || after != before || allocations > 0 {
		t.Errorf("the affinity went from %v to %v, with %v allocations (%v)", before, after, allocations, err)
	}
}

func TestNobodyGoesHomeWhileRanksAreAsleep(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := kernel{}.switches()
	const tries = 1000
	for range tries {
		kernel{}.moveHome(Home{Core: 1 - presentCore()%2, Ranks: 1 << 30})
	}
	// Each move would be a switch.
	if switches := (kernel{}).switches() - before; switches >= tries {
		t.Errorf("the thread left its core %d times", switches)
	}
}
