//go:build linux

// Package observe tests the logs, the flight recorder, the profile, link health and the monitor.
package observe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{
		"loop":     procs.Joined(loop(256)),
		"bulk":     procs.Joined(loop(1 << 19)),
		"skip":     procs.Joined(skip),
		"mistake":  procs.Joined(mistake),
		"deadlock": procs.Joined(deadlock),
		"chain":    procs.Joined(chain),
		"many":     procs.Joined(many),
		"posted":   procs.Joined(posted),
		"shrink":   procs.Joined(shrink),
		"outlive":  procs.Joined(outlive),
		"brief":    procs.Joined(brief),
		"compare":  compare,
		"crowded":  procs.Joined(crowded),

		"halo":         procs.Joined(halo(false)),
		"started halo": procs.Joined(halo(true)),
		"wrong tag":    procs.Joined(wrongTag),
		"mixed cycle":  procs.Joined(mixedCycle),
		"flood":        procs.Joined(flood),
		"open receive": procs.Joined(openReceive),
		"poll":         procs.Joined(poll),
	})
}

// culprit is the rank that goes wrong.
const culprit = 5

// announce prints the job's id, which start reads.
func announce(c *ccl.Comm) { fmt.Println(c.Report().Job) }

// start returns once all of a job's ranks have joined.
func start(j *procs.Job, role string) (id string, all []*procs.Rank) {
	all = j.StartAll(role)
	for _, r := range all {
		id = r.Line()
	}
	return id, all
}

// loop reduces until a rank is released.
func loop(count int) procs.Body {
	return func(ctx context.Context, c *ccl.Comm) error {
		var released atomic.Int32
		go func() {
			procs.Hold()
			released.Store(1)
		}()
		announce(c)
		for data := make([]int32, count); data[0] == 0; time.Sleep(time.Millisecond) {
			data[0] = released.Load()
			if err := ccl.AllReduce(ctx, c, data, data, ccl.Max); err != nil {
				return err
			}
		}
		return c.Close()
	}
}

func sum(ctx context.Context, c *ccl.Comm, times int) (err error) {
	for data := make([]float32, 256); times > 0 && err == nil; times-- {
		err = ccl.AllReduce(ctx, c, data, data, ccl.Sum)
	}
	return err
}

// skip leaves the culprit a call short, until it is released.
func skip(ctx context.Context, c *ccl.Comm) error {
	c.SetName("gradients")
	err := sum(ctx, c, 3)
	announce(c)
	if c.Rank() == culprit%c.Size() {
		procs.Hold()
	}
	return errors.Join(err, sum(ctx, c, 1), c.Barrier(ctx))
}

// mistake has the culprit skip a call, and go on to the next.
func mistake(ctx context.Context, c *ccl.Comm) (err error) {
	announce(c)
	if c.Rank() != culprit {
		err = sum(ctx, c, 1)
	}
	err = errors.Join(err, c.Barrier(ctx))
	procs.Hold()
	return err
}

// deadlock has the culprit skip a call, and go on to one on another communicator.
func deadlock(ctx context.Context, c *ccl.Comm) error {
	other, err := c.Split(ctx, 0, -c.Rank())
	if err != nil {
		return err
	}
	announce(c)
	if c.Rank() != culprit {
		err = sum(ctx, c, 1)
	}
	return errors.Join(err, other.Barrier(ctx))
}

// chain passes a message from the last rank down to the first, once the last is told to.
func chain(ctx context.Context, c *ccl.Comm) (err error) {
	message := []int32{7}
	announce(c)
	if c.Rank() == c.Size()-1 {
		_, err = bufio.NewReader(os.Stdin).ReadString('\n')
	} else {
		err = ccl.Recv(ctx, c, message, c.Rank()+1)
	}
	if c.Rank() > 0 {
		err = errors.Join(err, ccl.Send(ctx, c, message, c.Rank()-1))
	}
	return err
}

// many leaves rank 1 a call short on one of 100 communicators, which is neither among the first nor the newest.
func many(ctx context.Context, c *ccl.Comm) (err error) {
	all := make([]*ccl.Comm, 100)
	for i := range all {
		if all[i], err = c.Split(ctx, 0, 0); err == nil {
			err = all[i].Barrier(ctx)
		}
		if err != nil {
			return err
		}
	}
	err = sum(ctx, all[90], 2)
	announce(c)
	if c.Rank() == 1 {
		procs.Hold()
	}
	return errors.Join(err, sum(ctx, all[90], 1))
}

// posted loops while rank 0 has started a receive that nobody answers.
func posted(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() == 0 {
		c.Start(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, make([]int8, 4), 1) })
	}
	return loop(256)(ctx, c)
}

// outlive loops, and stays after a failure.
func outlive(ctx context.Context, c *ccl.Comm) error {
	defer procs.Hold()
	return loop(256)(ctx, c)
}

// shrink loops until a rank is lost. All but rank 2 then shrink.
func shrink(ctx context.Context, c *ccl.Comm) error {
	if err := loop(256)(ctx, c); c.Rank() == 2 {
		procs.Hold()
		return err
	}
	_, err := c.Shrink(ctx)
	return err
}

// brief is for two ranks.
func brief(ctx context.Context, c *ccl.Comm) error {
	c.Mark("step <1>")
	transfer := ccl.Send[int32]
	if c.Rank() == 1 {
		transfer = ccl.Recv[int32]
	}
	return errors.Join(sum(ctx, c, 2), transfer(ctx, c, make([]int32, 25), 1-c.Rank()), c.Close())
}

// eventually polls f until it returns nil. It is for a state that the job reaches by itself.
func eventually(t *testing.T, f func() error) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for err := f(); err != nil; err = f() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
