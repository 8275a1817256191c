//go:build linux

// Package process tests ranks that are real processes on this machine.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// spareDescriptors are enough to serve a rendezvous, but not to accept that many ranks.
const spareDescriptors = 12

// No role closes its communicator: each exits straight after its last call.
var roles = map[string]procs.Role{
	"sum": procs.Joined(sumAllSizes),
	"sum twice": func(ctx context.Context) error {
		return errors.Join(procs.Joined(sumAllSizes)(ctx), procs.Joined(sumAllSizes)(ctx))
	},
	"small loop": procs.Joined(loop(ordinary, 2)),
	"large loop": procs.Joined(loop(ordinary, 1<<18)),
	"alloc loop": procs.Joined(loop(ccl.Alloc[float32], 1<<18)),
	"idle":       procs.Joined(idle),
	"warm":       procs.Joined(countAllocations),
	"late":       procs.Joined(waitForLatePeer),
	"outlive":    procs.Joined(outlive),
	"reductions": procs.Joined(compareReductions),
	"small shm": func(ctx context.Context) error {
		if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"); err != nil {
			return err
		}
		return procs.Joined(idle)(ctx)
	},
	"no memfd": func(ctx context.Context) error {
		if err := forbidMemfd(); err != nil {
			return err
		}
		return procs.Joined(sumByTCP)(ctx)
	},
	"few descriptors": func(ctx context.Context) error {
		open, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			return err
		}
		limit := uint64(len(open)) + spareDescriptors
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			return err
		}
		return procs.Joined(sumAllSizes)(ctx)
	},
	"isolating": isolating,
	"make id":   procs.MakeID,
	"use id":    procs.ByID(sumAllSizes),
}

func init() {
	for _, more := range []map[string]body{callLoops, lastCalls, tcpRoles, blameRoles, sharedRoles, suspendRoles, descriptorRoles, lightRoles, unreadRoles} {
		for name, f := range more {
			roles[name] = procs.Joined(f)
		}
	}
}

type body = procs.Body

func TestMain(m *testing.M) { procs.Main(m, roles) }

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
			err = sum(ctx, c, buf, call)
			if call == 2 {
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
	procs.Hold()
	return nil
}

func waitForLatePeer(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() == 1 {
		time.Sleep(3 * time.Second)
	}
	before := cpuTime()
	p2pCall := c.Start(ctx, func(g *ccl.Comm) error {
		switch c.Rank() {
		case 1:
			return ccl.Send(ctx, g, []int8{1}, 2)
		case 2:
			return ccl.Recv(ctx, g, []int8{0}, ccl.AnySource)
		}
		return nil
	})
	err := errors.Join(sum(ctx, c, make([]float32, 2), 0), p2pCall.Wait())
	fmt.Println(int64(cpuTime() - before))
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
