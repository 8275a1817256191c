package ccl_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/goccl/goccl/runtime/ccl"
)

// onRanks runs f on n ranks in this process. A real program has one rank in
// each process, from ccl.Init, and a test uses package ccltest.
func onRanks(n int, f func(ctx context.Context, c *ccl.Comm) error) {
	ctx := context.Background()
	comms, err := ccl.InitAll(ctx, n)
	if err != nil {
		log.Fatal(err)
	}
	var ranks sync.WaitGroup
	for _, c := range comms {
		ranks.Go(func() {
			if err := errors.Join(f(ctx, c), c.Close()); err != nil {
				log.Fatal(err)
			}
		})
	}
	ranks.Wait()
}

func ExampleAllReduce() {
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		v := []float32{float32(c.Rank()), 10}
		err := ccl.AllReduce(ctx, c, v, v, ccl.Sum)
		fmt.Println(v)
		return err
	})
	// Output:
	// [3 30]
	// [3 30]
	// [3 30]
}

// A mean in which each rank counts by its share of the samples.
func ExampleAllReduceScaled() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		mean, share := []float32{8}, float32(0.75)
		if c.Rank() == 1 {
			mean, share = []float32{4}, 0.25
		}
		err := ccl.AllReduceScaled(ctx, c, mean, mean, share)
		fmt.Println(mean)
		return err
	})
	// Output:
	// [7]
	// [7]
}

func ExampleBroadcast() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		shape := make([]int64, 2)
		if c.Rank() == 0 {
			shape = []int64{768, 3072}
		}
		err := ccl.Broadcast(ctx, c, shape, 0)
		fmt.Println(shape)
		return err
	})
	// Output:
	// [768 3072]
	// [768 3072]
}

func ExampleReduceScatter() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		shard := make([]int32, 2)
		err := ccl.ReduceScatter(ctx, c, shard, []int32{1, 2, 3, 4}, ccl.Sum)
		fmt.Println("rank", c.Rank(), shard)
		return err
	})
	// Unordered output:
	// rank 0 [2 4]
	// rank 1 [6 8]
}

func ExampleAllGatherV() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		words := []string{"go", "ccl"}
		all := make([]byte, 5)
		err := ccl.AllGatherV(ctx, c, all, []byte(words[c.Rank()]), []int{2, 3})
		fmt.Println(string(all))
		return err
	})
	// Output:
	// goccl
	// goccl
}

func ExampleAllToAll() {
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		row := []byte([]string{"abc", "def", "ghi"}[c.Rank()])
		err := ccl.AllToAll(ctx, c, row, row)
		fmt.Println("rank", c.Rank(), string(row))
		return err
	})
	// Unordered output:
	// rank 0 adg
	// rank 1 beh
	// rank 2 cfi
}

// Rank 0 takes results in the order in which they come.
func ExampleRecvTagged() {
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() != 0 {
			return ccl.SendTagged(ctx, c, []float64{1 / float64(c.Rank())}, 0, 40+c.Rank())
		}
		for range c.Size() - 1 {
			var from ccl.Envelope
			result := make([]float64, 1)
			if err := ccl.RecvTagged(ctx, c, result, ccl.AnySource, ccl.AnyTag, &from); err != nil {
				return err
			}
			fmt.Println(result, "from rank", from.Rank, "with tag", from.Tag)
		}
		return nil
	})
	// Unordered output:
	// [1] from rank 1 with tag 41
	// [0.5] from rank 2 with tag 42
}

// Each rank starts its send before it receives, so the ring cannot deadlock at any size.
func ExampleComm_Start() {
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
		out, in := []int32{int32(c.Rank())}, make([]int32, 1)
		send := c.Start(ctx, func(g *ccl.Comm) error { return ccl.Send(ctx, g, out, next) })
		err := errors.Join(ccl.Recv(ctx, c, in, previous), send.Wait())
		fmt.Println("rank", c.Rank(), "got", in)
		return err
	})
	// Unordered output:
	// rank 0 got [2]
	// rank 1 got [0]
	// rank 2 got [1]
}

// Small all-reduces in a group travel as one.
func ExampleComm_Group() {
	onRanks(2, func(ctx context.Context, c *ccl.Comm) error {
		gradients := [][]float32{{1, 2}, {3}, {4, 5, 6}}
		err := c.Group(ctx, func(g *ccl.Comm) error {
			for _, gradient := range gradients {
				if err := ccl.AllReduce(ctx, g, gradient, gradient, ccl.Sum); err != nil {
					return err
				}
			}
			return nil
		})
		fmt.Println(gradients)
		return err
	})
	// Output:
	// [[2 4] [6] [8 10 12]]
	// [[2 4] [6] [8 10 12]]
}

func ExampleComm_Split() {
	onRanks(4, func(ctx context.Context, c *ccl.Comm) error {
		half, err := c.Split(ctx, c.Rank()%2, c.Rank())
		if err != nil {
			return err
		}
		defer half.Close()
		members := make([]int32, half.Size())
		err = ccl.AllGather(ctx, half, members, []int32{int32(c.Rank())})
		if half.Rank() == 0 {
			fmt.Println(members)
		}
		return err
	})
	// Unordered output:
	// [0 2]
	// [1 3]
}

func ExampleNewMesh() {
	onRanks(4, func(ctx context.Context, c *ccl.Comm) error {
		mesh, err := ccl.NewMesh(ctx, c, ccl.Axis{Name: "data", Size: -1}, ccl.Axis{Name: "tensor", Size: 2})
		if err != nil {
			return err
		}
		defer mesh.Close()
		data, dataErr := mesh.Comm("data")
		tensor, tensorErr := mesh.Comm("tensor")
		fmt.Println("rank", c.Rank(), "is replica", data.Rank(), "shard", tensor.Rank())
		return errors.Join(dataErr, tensorErr)
	})
	// Unordered output:
	// rank 0 is replica 0 shard 0
	// rank 1 is replica 0 shard 1
	// rank 2 is replica 1 shard 0
	// rank 3 is replica 1 shard 1
}

// Ranks that disagree get an error, and not a wrong result.
func ExampleError() {
	onRanks(3, func(ctx context.Context, c *ccl.Comm) error {
		op, v := ccl.Sum, make([]float32, 1000)
		if c.Rank() == 2 {
			op = ccl.Max
		}
		if e, ok := errors.AsType[*ccl.Error](ccl.AllReduce(ctx, c, v, v, op)); ok {
			fmt.Println(e.Code.String())
		}
		return nil
	})
	// Output:
	// mismatch
	// mismatch
	// mismatch
}
