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
	// One check's plans take hundreds of megabytes, so two run at a time, and are seldom marked.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(3 << 29))
	var running sync.WaitGroup
	defer running.Wait()
	seats := make(chan struct{}, 2)
	start := func(name string, check func(*testing.T)) {
		seats <- struct{}{}
		running.Go(func() {
			t.Run(name, check)
			<-seats
		})
	}

	sizes := []int{1023, 1024, 1025}
	for i, n := range sizes {
		start(fmt.Sprint(n, "/barrier"), func(t *testing.T) { checkBarrier(t, n) })
		start(fmt.Sprint(n, "/direct"), func(t *testing.T) { checkDirect(t, n) })
		for _, m := range methods() {
			start(fmt.Sprint(n, "/", m), func(t *testing.T) {
				// The sizes take turns with the roots and the placings.
				roots := roots(m.collective, n)
				root := roots[i%len(roots)]
				if m.algorithm != tuning.Hierarchy {
					checkMethod(t, m, []placing{singleHost, placings[4], placings[7]}[i], n, root, false)
					return
				}
				for k := i; k < len(placings); k += len(sizes) {
					checkMethod(t, m, placings[k], n, root, false)
					// Compression changes only the steps between hosts, and the small sizes have those of a few.
					if m.collective == tuning.AllReduce && slices.Max(placings[k].hosts(n)) >= 4 {
						checkMethod(t, m, placings[k], n, root, true)
					}
				}
			})
		}
	}
}
