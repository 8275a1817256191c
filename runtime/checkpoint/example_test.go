package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/checkpoint"
)

// train goes on from the newest step that all ranks have.
func train(ctx context.Context, c *ccl.Comm, dir string, last int) error {
	store, err := checkpoint.Open(filepath.Join(dir, fmt.Sprint("rank", c.Rank())))
	if err != nil {
		return err
	}
	defer store.Close()

	weights := make([]float32, 2)
	state := checkpoint.Named("weights", weights)
	done, err := store.Rollback(ctx, c, state)
	if err != nil && !errors.Is(err, checkpoint.ErrNoStep) {
		return err
	}
	fmt.Println("after step", done, weights)

	for step := done + 1; step <= last; step++ {
		weights[0]++
		if err := ccl.AllReduce(ctx, c, weights, weights, ccl.Avg); err != nil {
			return err
		}
		if err := store.Save(ctx, step, state); err != nil {
			return err
		}
		if err := store.Prune(2); err != nil {
			return err
		}
	}
	return nil
}

func Example() {
	ctx := context.Background()
	comms, err := ccl.InitAll(ctx, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer comms[0].Close()
	dir, err := os.MkdirTemp("", "checkpoints")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for _, last := range []int{3, 5} {
		if err := train(ctx, comms[0], dir, last); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// after step 0 [0 0]
	// after step 3 [3 0]
}
