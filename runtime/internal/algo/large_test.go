//go:build !race

package algo

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
)

// The race detector would multiply this test's time and memory, and find no goroutine to check.
func TestLargePlansVerify(t *testing.T) {
	if testing.Short() {
		t.Skip("runs tens of millions of steps")
	}
	// One check's plans take hundreds of megabytes, so only two checks run at a time,
	// and the garbage collector runs only when memory reaches its limit.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(3 << 29))
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, 2)
	start := func(name string, check func(*testing.T)) {
		slots <- struct{}{}
		running.Go(func() {
			t.Run(name, check)
			<-slots
		})
	}

	sizes := []int{1023, 1024, 1025}
	for i, n := range sizes {
		start(fmt.Sprint(n, "/barrier"), func(t *testing.T) { checkBarrier(t, n) })
		start(fmt.Sprint(n, "/direct"), func(t *testing.T) { checkDirect(t, n) })
		for _, m := range methods() {
			start(fmt.Sprint(n, "/", m), func(t *testing.T) {
				// Each size is tested with different roots and placements.
				roots := roots(m.collective, n)
				root := roots[i%len(roots)]
				if m.algorithm != tuning.Hierarchy {
					checkMethod(t, m, []placement{singleHost, placements[4], placements[7]}[i], n, root, false)
					return
				}
				for k := i; k < len(placements); k += len(sizes) {
					checkMethod(t, m, placements[k], n, root, false)
					// Compression changes only the steps between hosts, and the small sizes cover those for a few hosts.
					if m.collective == tuning.AllReduce && slices.Max(placements[k].hosts(n)) >= 4 {
						checkMethod(t, m, placements[k], n, root, true)
					}
				}
			})
		}
	}
}
