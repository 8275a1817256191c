//go:build linux

package timeline

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// halo runs steps in which every rank computes, the culprit for much longer, and then exchanges with its neighbours.
// Each rank also has a receive open, which Close cancels.
func halo(ring bool, exchange func(ctx context.Context, c *ccl.Comm, left, right int) error) procs.Body {
	return func(ctx context.Context, c *ccl.Comm) (err error) {
		const stopTag = 9
		left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
		c.Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged(ctx, g, make([]int8, 1), left, stopTag, nil) })
		if !ring && c.Rank() == 0 {
			left = ccl.NoPeer
		}
		if !ring && right == 0 {
			right = ccl.NoPeer
		}
		pause := pace / 5
		if c.Rank() == culprit {
			pause = pace
		}
		for step := 0; step < steps && err == nil; step++ {
			time.Sleep(pause)
			err = exchange(ctx, c, left, right)
		}
		return errors.Join(err, c.Close())
	}
}

func edge() []float64 { return make([]float64, 128) }

func bySendRecv(ctx context.Context, c *ccl.Comm, left, right int) error {
	return errors.Join(ccl.SendRecv(ctx, c, edge(), right, edge(), left), ccl.SendRecv(ctx, c, edge(), left, edge(), right))
}

func oneByOne(ctx context.Context, c *ccl.Comm, left, right int) error {
	return errors.Join(ccl.Send(ctx, c, edge(), left), ccl.Send(ctx, c, edge(), right), ccl.Recv(ctx, c, edge(), left), ccl.Recv(ctx, c, edge(), right))
}

func byStart(ctx context.Context, c *ccl.Comm, left, right int) error {
	return c.Start(ctx, func(g *ccl.Comm) error { return oneByOne(ctx, g, left, right) }).Wait()
}

// On a busy machine other ranks can really be late too, so the exact lists are checked on made-up traces, beside the command.
func TestTheSlowRankOfAHaloExchangeIsNamed(t *testing.T) {
	procs.Goccl(t)
	procs.TakeTurn(t)
	for _, role := range []string{"ring", "line", "started ring"} {
		for _, layout := range []string{"aaaaaa", "abcdef"} {
			t.Run(role+"/"+layout, func(t *testing.T) {
				dir := t.TempDir()
				procs.Succeed(procs.Pretending(t, layout, "GOCCL_PROFILE_DIR="+dir).StartAll(role)...)
				text := timeline(t, dir)
				expect(t, text, `^  rank 2 on \S+ kept others waiting for .*; through sends and receives it held up rank`, "^That is over 30%.*stragglers")
				if strings.Contains(text, "larger calls") || strings.Contains(text, "did not complete") {
					t.Error(text)
				}
			})
		}
	}
}

// sideBySide makes sends and receives on one goroutine, and collectives on another.
func sideBySide(ctx context.Context, c *ccl.Comm) error {
	var messages sync.WaitGroup
	var err, messagesErr error
	messages.Go(func() {
		for i := 0; i < steps*steps && messagesErr == nil; i++ {
			messagesErr = ccl.SendRecv(ctx, c, edge(), 1-c.Rank(), edge(), 1-c.Rank())
		}
	})
	for i := 0; i < steps*steps && err == nil; i++ {
		err = sum(ctx, c, 2)
		c.Report()
	}
	messages.Wait()
	return errors.Join(err, messagesErr, c.Close())
}

func TestCallsOfTwoGoroutinesAreAllTraced(t *testing.T) {
	for _, layout := range []string{"aa", "ab"} {
		dir := t.TempDir()
		procs.Succeed(procs.Pretending(t, layout, "GOCCL_PROFILE_DIR="+dir).StartAll("side by side")...)
		if s := summarize(t, dir); s.Ranks[0].Calls != 2*steps*steps || s.Ranks[1].Calls != 2*steps*steps || len(s.Notes) > 0 {
			t.Errorf("%s: got %+v", layout, s)
		}
	}
}
