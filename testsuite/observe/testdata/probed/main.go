// Command probed makes a known number of calls on two ranks, for a tracer to count.
package main

import (
	"context"
	"errors"
	"log"

	"github.com/goccl/goccl/runtime/ccl"
)

func main() {
	ctx := context.Background()
	c, err := ccl.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	sums, out, in, peer := make([]int32, 2), make([]int32, 25), make([]int32, 25), 1-c.Rank()
	// These are enough calls for the fast paths to be taken, if they were allowed.
	for range 300 {
		err := errors.Join(ccl.AllReduce(ctx, c, sums, sums, ccl.Sum), ccl.Send(ctx, c, out, peer), ccl.Recv(ctx, c, in, peer))
		if err != nil {
			log.Fatal(err)
		}
	}
	exchange := c.Start(ctx, func(g *ccl.Comm) error {
		return errors.Join(ccl.Recv(ctx, g, in, peer), ccl.Send(ctx, g, out, peer))
	})
	if err := errors.Join(exchange.Wait(), c.Barrier(ctx)); err != nil {
		log.Fatal(err)
	}
	// Close cancels this receive, which therefore fails.
	c.Start(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, in[:1], ccl.AnySource) })
	_ = c.Close()
}
