package collective

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestNoRankLeavesABarrierEarly(t *testing.T) {
	for _, n := range rankCounts() {
		var entered atomic.Int64
		ranks.Must(t, ranks.New(t, n), func(c *ccl.Comm) error {
			for round := 1; round <= 300; round++ {
				entered.Add(1)
				if err := c.Barrier(t.Context()); err != nil {
					return err
				}
				if got := entered.Load(); got < int64(round*n) {
					return fmt.Errorf("rank %d of %d left barrier %d after %d entries", c.Rank(), n, round, got)
				}
			}
			return nil
		})
	}
}
