package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// No role closes its communicator: each exits straight after its last call.
var roles = map[string]func(context.Context) error{
	"sum": joined(sumAllSizes),
	"sum twice": func(ctx context.Context) error {
		return errors.Join(joined(sumAllSizes)(ctx), joined(sumAllSizes)(ctx))
	},
	"small loop": joined(loop(ordinary, 2)),
	"large loop": joined(loop(ordinary, 1<<18)),
	"alloc loop": joined(loop(ccl.Alloc[float32], 1<<18)),
	"idle":       joined(idle),
	"warm":       joined(countAllocations),
	"late":       joined(waitForLatePeer),
	"outlive":    joined(outlive),
	"small shm": func(ctx context.Context) error {
		if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"); err != nil {
			return err
		}
		return joined(idle)(ctx)
	},
	"make id": func(ctx context.Context) error {
		id, err := ccl.NewUniqueID(ctx)
		text, _ := id.MarshalText()
		fmt.Printf("%s\n", text)
		hold()
		return err
	},
	"use id": useID,
}

func init() {
	for _, more := range []map[string]body{callLoops, lastCalls} {
		for name, f := range more {
			roles[name] = joined(f)
		}
	}
}

type body = func(context.Context, *ccl.Comm) error

func joined(f body) func(context.Context) error {
	return func(ctx context.Context) error {
		c, err := ccl.Init(ctx)
		if err != nil {
			return err
		}
		return f(ctx, c)
	}
}

// hold waits until the test asks for the outcome.
func hold() { _, _ = io.Copy(io.Discard, os.Stdin) }

func useID(ctx context.Context) error {
	var text string
	var rank, size int
	var id ccl.UniqueID
	if _, err := fmt.Scan(&text, &rank, &size); err != nil {
		return err
	}
	if err := id.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	c, err := ccl.InitRank(ctx, size, id, rank)
	if err != nil {
		return err
	}
	return sumAllSizes(ctx, c)
}

type allocator = func(*ccl.Comm, int) ([]float32, error)

func ordinary(_ *ccl.Comm, count int) ([]float32, error) { return make([]float32, count), nil }

// sum checks one in-place call, whose data differs from that of the calls around it.
func sum(ctx context.Context, c *ccl.Comm, buf []float32, call int) error {
	for i := range buf {
		buf[i] = float32((i + call) % 251 * (c.Rank() + 1))
	}
	if err := ccl.AllReduce(ctx, c, buf, buf, ccl.Sum); err != nil {
		return err
	}
	for i, got := range buf {
		if want := float32((i + call) % 251 * c.Size() * (c.Size() + 1) / 2); got != want {
			return fmt.Errorf("call %d: element %d of %d is %v, want %v", call, i, len(buf), got, want)
		}
	}
	return nil
}

var counts = []int{0, 1, 11, 100, 1001, 20_001, int(tuning.DirectFrom.Value())/4 + 100_003}

func sumAllSizes(ctx context.Context, c *ccl.Comm) error {
	for _, alloc := range []allocator{ordinary, ccl.Alloc[float32]} {
		for _, count := range counts {
			buf, err := alloc(c, count)
			for call := 0; err == nil && call < 1+10_000/(count+200); call++ {
				err = sum(ctx, c, buf, call)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func loop(alloc allocator, count int) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		buf, err := alloc(c, count)
		for call := 0; err == nil; call++ {
			if err = sum(ctx, c, buf, call); call == 2 {
				fmt.Println("running")
			}
		}
		return err
	}
}

func idle(ctx context.Context, c *ccl.Comm) error {
	// Enough calls to touch every slot of every link.
	buf := make([]float32, c.Size()*tuning.SHM.Chunk()/4)
	for _, count := range []int{2, 200, len(buf)} {
		for call := range int(tuning.Depth.Value()) {
			if err := sum(ctx, c, buf[:count], call); err != nil {
				return err
			}
		}
	}
	fmt.Println("idle")
	hold()
	return nil
}

func waitForLatePeer(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() == 1 {
		time.Sleep(3 * time.Second)
	}
	before := cpuTime()
	err := sum(ctx, c, make([]float32, 2), 0)
	fmt.Println(int64(cpuTime() - before))
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
