package ccl_test

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/runtime/ccl"
)

// Minimum and location, as MPI_MINLOC: which rank has the lowest value, and what is it?
func ExampleAllReduceFunc() {
	type located struct {
		Value float64
		Rank  int32
	}
	// On a tie the lower rank stays, because acc is always from the ranks before next's.
	minLoc := func(acc, next []located) {
		for i := range acc {
			if next[i].Value < acc[i].Value {
				acc[i] = next[i]
			}
		}
	}
	values := []float64{7, 2.5, 2.5}
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		best := []located{{values[c.Rank()], int32(c.Rank())}}
		err := ccl.AllReduceFunc(ctx, c, best, best, minLoc)
		fmt.Printf("%+v\n", best[0])
		return err
	})
	// Output:
	// {Value:2.5 Rank:1}
	// {Value:2.5 Rank:1}
	// {Value:2.5 Rank:1}
}

// Each rank learns where its part starts in the whole.
func ExampleExclusiveScan() {
	parts := []string{"one ", "two ", "three"}
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		offset := []int{len(parts[c.Rank()])}
		err := ccl.ExclusiveScan(ctx, c, offset, offset, ccl.Sum)
		fmt.Println("rank", c.Rank(), "starts at", offset[0])
		return err
	})
	// Unordered output:
	// rank 0 starts at 0
	// rank 1 starts at 4
	// rank 2 starts at 8
}

// The root first gathers the lengths, which only it needs.
func ExampleGatherV() {
	parts := []string{"one ", "two ", "three"}
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		mine, counts := []byte(parts[c.Rank()]), make([]int, c.Size())
		if err := ccl.Gather(ctx, c, counts, []int{len(mine)}, 0); err != nil {
			return err
		}
		all := make([]byte, counts[0]+counts[1]+counts[2])
		err := ccl.GatherV(ctx, c, all, mine, counts, 0)
		if c.Rank() == 0 {
			fmt.Println(string(all))
		}
		return err
	})
	// Output: one two three
}
