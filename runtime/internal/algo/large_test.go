//go:build !race

package algo

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
)

// The race detector would multiply this test's time and memory, and find no goroutine to check.
func TestLargePlansVerify(t *testing.T) {
	if testing.Short() {
		t.Skip("runs tens of millions of steps")
	}
	// One check's plans take hundreds of megabytes. Collecting between checks saves marking them.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(3 << 29))
	check := func(t *testing.T, m method, l placing, n, root int, compress bool) {
		t.Helper()
		runtime.GC()
		checkMethod(t, m, l, n, root, compress)
	}

	sizes := []int{1023, 1024, 1025}
	for i, n := range sizes {
		for _, m := range methods() {
			t.Run(fmt.Sprint(n, "/", m), func(t *testing.T) {
				// The sizes take turns with the roots and the placings.
				roots := roots(m.collective, n)
				root := roots[i%len(roots)]
				if m.algorithm != tuning.Hierarchy {
					check(t, m, []placing{singleHost, placings[4], placings[7]}[i], n, root, false)
					return
				}
				for k := i; k < len(placings); k += len(sizes) {
					check(t, m, placings[k], n, root, false)
					if m.collective == tuning.AllReduce && k > 0 {
						check(t, m, placings[k], n, root, true)
					}
				}
			})
		}
		t.Run(fmt.Sprint(n, "/barrier"), func(t *testing.T) { checkBarrier(t, n) })
		t.Run(fmt.Sprint(n, "/direct"), func(t *testing.T) { checkDirect(t, n) })
	}
}
