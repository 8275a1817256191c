// Command allreduce sums a small vector over all ranks:
//
//	go run ./tools/goccl run -n 4 -- go run ./docs/examples/allreduce
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/goccl/goccl/runtime/ccl"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	c, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	v := []float32{float32(c.Rank() + 1), 10}
	if err := ccl.AllReduce(ctx, c, v, v, ccl.Sum); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d: %v\n", c.Rank(), c.Size(), v)
	return nil
}
