package ccl_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// BenchmarkPendingReceives starts many receives, has their messages sent in some order of tags, and waits for them all.
func BenchmarkPendingReceives(b *testing.B) {
	for _, pending := range []int{1000, 16_000, 100_000} {
		for _, order := range []string{"same", "reverse", "random"} {
			tags := rand.New(rand.NewPCG(1, 2)).Perm(pending)
			for i := 0; i < pending && order != "random"; i++ {
				tags[i] = map[string]int{"same": i, "reverse": pending - 1 - i}[order]
			}
			b.Run(fmt.Sprint(pending, "/", order), func(b *testing.B) {
				ccltest.Run(b, 2, func(ctx context.Context, c *ccl.Comm) (err error) {
					for i := 0; i < b.N && err == nil; i++ {
						err = receiveAll(ctx, c, tags)
					}
					return err
				})
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*pending), "ns/receive")
			})
		}
	}
}

func receiveAll(ctx context.Context, c *ccl.Comm, tags []int) error {
	buf := make([]int64, len(tags))
	var works []*ccl.Work
	for tag := 0; tag < len(tags) && c.Rank() == 1; tag++ {
		works = append(works, c.Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged(ctx, g, buf[tag:][:1], 0, tag, nil) }))
	}
	err := c.Barrier(ctx)
	for i := 0; i < len(tags) && c.Rank() == 0 && err == nil; i++ {
		err = ccl.SendTagged(ctx, c, buf[:1], 1, tags[i])
	}
	for _, work := range works {
		err = errors.Join(err, work.Wait())
	}
	return err
}
