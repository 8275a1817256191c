//go:build linux

// Package timeline tests goccl timeline on the traces of real processes, and its page in a browser.
package timeline

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{
		"even":    procs.Joined(train(pace, pace)),
		"uneven":  procs.Joined(train(0, pace)),
		"halves":  procs.Joined(halves),
		"mixed":   procs.Joined(mixed),
		"victim":  procs.Joined(victim("gradients")),
		"hostile": procs.Joined(victim(markup)),

		"ring":         procs.Joined(halo(true, bySendRecv)),
		"line":         procs.Joined(halo(false, oneByOne)),
		"started ring": procs.Joined(halo(true, byStart)),
		"side by side": procs.Joined(sideBySide),
	})
}

const (
	culprit = 2 // the rank that goes wrong
	steps   = 20
	pace    = 25 * time.Millisecond
)

func sum(ctx context.Context, c *ccl.Comm, count int) error {
	data := make([]float32, count)
	return ccl.AllReduce(ctx, c, data, data, ccl.Sum)
}

// train sleeps before each step, the culprit for a time of its own.
func train(usual, ofCulprit time.Duration) procs.Body {
	return func(ctx context.Context, c *ccl.Comm) (err error) {
		pause := usual
		if c.Rank() == culprit {
			pause = ofCulprit
		}
		for step := 0; step < steps && err == nil; step++ {
			time.Sleep(pause)
			err = sum(ctx, c, 1<<12)
		}
		return errors.Join(err, c.Close())
	}
}

// halves has the culprit hold up its half, which then holds up the others.
func halves(ctx context.Context, c *ccl.Comm) error {
	half, err := c.Split(ctx, c.Rank()/2, 0)
	if err != nil {
		return err
	}
	for step := 0; step < steps && err == nil; step++ {
		if c.Rank() == culprit {
			time.Sleep(pace)
		}
		err = errors.Join(sum(ctx, half, 1<<10), c.Barrier(ctx))
	}
	return errors.Join(err, half.Close(), c.Close())
}

// burst is more calls than a profile records one by one.
const burst = 15_000

// mixed makes a ring of transfers, and then a burst of small calls.
func mixed(ctx context.Context, c *ccl.Comm) error {
	out, in := make([]int32, 256), make([]int32, 256)
	err := c.Group(ctx, func(g *ccl.Comm) error {
		return errors.Join(ccl.Send(ctx, g, out, (c.Rank()+1)%c.Size()), ccl.Recv(ctx, g, in, (c.Rank()+c.Size()-1)%c.Size()))
	})
	for i := 0; i < burst && err == nil; i++ {
		err = sum(ctx, c, 2)
	}
	return errors.Join(err, c.Close())
}

// victim labels its calls, and has the culprit stop between two of them, for the test to kill.
func victim(label string) procs.Body {
	return func(ctx context.Context, c *ccl.Comm) error {
		c.SetName(label)
		c.Mark(label)
		if err := sum(ctx, c, 256); err != nil {
			return err
		}
		fmt.Println("running")
		if c.Rank() == culprit {
			procs.Hold()
		}
		return errors.Join(sum(ctx, c, 256), sum(ctx, c, 256), c.Close())
	}
}

// markup would set window.attacked, end the page's data or recolour a terminal if it were not kept as text.
const markup = "</script><!--<script>attacked=1</script><img src=x onerror=attacked=1>\"'&lt;{{.}}\u2028\x1b[31m"
