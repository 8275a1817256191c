package device_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device"
)

// Average a buffer over the ranks' GPUs. It needs a GPU for each rank, and NCCL.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := ccl.Init(ctx)
	check(err)
	defer c.Close()
	gpu, err := device.Open(c, "cuda")
	check(err)
	dc, err := device.NewComm(ctx, c, gpu)
	check(err)
	defer dc.Close()

	grads := []float32{float32(c.Rank()), 10}
	buf, err := gpu.Alloc(len(grads) * dtype.F32.Size())
	check(err)
	var stream device.Stream // the default one
	check(device.Upload(gpu, buf, grads, stream))
	check(dc.AllReduce(buf, buf, len(grads), dtype.F32, ccl.Avg, stream))
	check(dc.Synchronize(ctx, stream))
	check(device.Download(gpu, grads, buf, stream))
	check(gpu.Free(buf))
	fmt.Println(grads)
}

func ExampleParseName() {
	fmt.Println(device.ParseName("cuda:1"))
	fmt.Println(device.ParseName("cuda"))
	// Output:
	// cuda 1 <nil>
	// cuda -1 <nil>
}
