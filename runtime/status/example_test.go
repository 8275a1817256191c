package status_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goccl/goccl/runtime/ccl"
)

// A rank reads its own counters and flight recorder.
func Example() {
	ctx := context.Background()
	c, err := ccl.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	c.SetName("gradients")
	grads := make([]float32, 256)
	for range 2 {
		if err := ccl.AllReduce(ctx, c, grads, grads, ccl.Avg); err != nil {
			log.Fatal(err)
		}
	}

	report := c.Report()
	for _, counter := range report.Counters {
		fmt.Println(counter.Collective, counter.Calls, "calls", counter.Bytes, "bytes")
	}
	for _, comm := range report.Comms {
		for _, call := range comm.Calls {
			fmt.Println(comm.Name, call, call.State)
		}
	}
	// Output:
	// all-reduce 2 calls 2048 bytes
	// gradients all-reduce #1 done
	// gradients all-reduce #2 done
}
