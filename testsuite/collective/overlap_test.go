package collective

import (
	"context"
	"errors"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestGroupRefusesBuffersThatWouldRace(t *testing.T) {
	ctx := t.Context()
	for name, record := range map[string]func(g *ccl.Comm, buf []int32) error{
		"a receive into what is sent": func(g *ccl.Comm, buf []int32) error {
			return errors.Join(ccl.Send(ctx, g, buf, 1), ccl.Recv(ctx, g, buf, 1))
		},
		"two receives that share an element": func(g *ccl.Comm, buf []int32) error {
			return errors.Join(ccl.Recv(ctx, g, buf[49:], 1), ccl.Recv(ctx, g, buf[:50], 1))
		},
		"a receive within the longer of two sends": func(g *ccl.Comm, buf []int32) error {
			return errors.Join(ccl.Send(ctx, g, buf, 1), ccl.Send(ctx, g, buf[10:20], 1), ccl.Recv(ctx, g, buf[90:], 1))
		},
		"a receive into a collective's input": func(g *ccl.Comm, buf []int32) error {
			return errors.Join(ccl.Recv(ctx, g, buf[:50], 1), ccl.AllReduce(ctx, g, buf[50:], buf[:50], ccl.Sum))
		},
		"a send of a collective's result": func(g *ccl.Comm, buf []int32) error {
			return errors.Join(ccl.AllReduce(ctx, g, buf[50:], buf[:50], ccl.Sum), ccl.Send(ctx, g, buf[50:], 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			comms, buf := ranks.New(t, 2, smallPool, "GOCCL_TIMEOUT=job=5s"), message(1, 100)
			err := comms[0].Start(ctx, func(g *ccl.Comm) error { return record(g, buf) }).Wait()
			ranks.Want(t, err, errcode.InvalidArgument, []int{0}, "overlaps")
			ranks.Want(t, comms[1].Barrier(ctx), errcode.InvalidArgument, []int{0}, "overlaps")
			check(t, oracle.Same("the buffer", buf, message(1, 100)))
		})
	}
}

func TestGroupMayReadOneBufferInManyCalls(t *testing.T) {
	oneHost.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		peer, mine, in := 1-c.Rank(), message(c.Rank(), 100), make([]int32, 400)
		shared, ignored := mine, in[300:]
		if c.Rank() == 1 {
			shared, ignored = in[200:300], in[:100]
		}
		err := c.Group(ctx, func(g *ccl.Comm) error {
			return errors.Join(
				ccl.Send(ctx, g, mine, peer), ccl.Send(ctx, g, mine, peer), ccl.Send(ctx, g, in[50:50], peer),
				ccl.Recv(ctx, g, in[:100], peer), ccl.Recv(ctx, g, in[100:200], peer), ccl.Recv(ctx, g, mine[50:50], peer),
				ccl.Broadcast(ctx, g, shared, 0), ccl.Reduce(ctx, g, ignored, mine, ccl.Max, 0))
		})
		return errors.Join(err, oracle.Same("first", in[:100], message(peer, 100)), oracle.Same("second", in[100:200], message(peer, 100)))
	})
}
