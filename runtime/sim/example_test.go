package sim_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/sim"
)

// How long 16 MiB take to all-reduce on two hosts of two ranks, at 1 Gbit/s.
func ExampleRun() {
	cluster := sim.Cluster{Hosts: []int{0, 0, 1, 1}, Speed: 1e9}
	sweep := sim.Sweep{Collective: tuning.AllReduce, Sizes: []int64{16 << 20}}
	results, err := sim.Run(context.Background(), cluster, sweep)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range results {
		if r.Chosen {
			fmt.Println("about", r.Time.Round(20*time.Millisecond))
		}
	}
	// Output: about 140ms
}
