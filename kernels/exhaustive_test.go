//go:build unix

package kernels

import (
	"testing"

	"github.com/goccl/goccl/generated/dtype"
)

// This tests every value of each 8-bit and 16-bit type alone, and with edges of its arithmetic.
// A source that is alone meets no arithmetic, which would make its signaling NaNs quiet.
func TestEveryNarrowValue(t *testing.T) {
	eachReduction(t, func(t *testing.T, typ dtype.Type, op dtype.Op) {
		size := typ.Size()
		if size > 2 {
			return
		}
		count, special := 1<<(8*size), edges(typ)
		every, others := make([]byte, count*size), make([]byte, count*size)
		for i := range count {
			setBits(every, size, i, uint64(i))
		}
		checkTiers(t, typ, op, Args{Count: count}, every)
		rounds := len(special)
		if testing.Short() {
			rounds = 1
		}
		// Each round gives each value another edge.
		for round := range rounds {
			for i := range count {
				setBits(others, size, i, special[(i+round)%len(special)])
			}
			checkTiers(t, typ, op, Args{Count: count}, every, others)
		}
	})
}
