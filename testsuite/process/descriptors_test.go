//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

var descriptorRoles = map[string]body{
	// In each of the first four roles, rank 1 runs out of descriptors at another moment.
	// Here it has yet to make its data connections.
	"no descriptors at once": withoutDescriptors,
	// Here it has them, but has not yet slept waiting on them.
	"no descriptors later": func(ctx context.Context, c *ccl.Comm) error {
		return errors.Join(call(tuning.AllReduce, 10).Run(ctx, c), withoutDescriptors(ctx, c))
	},
	// Here it has sent to rank 0, and has yet to receive from it.
	"no descriptors for a reply": func(ctx context.Context, c *ccl.Comm) error {
		err := errors.Join(passMessage(ctx, c, 2, 1), passMessage(ctx, c, 1, 0), c.Barrier(ctx))
		if err == nil && c.Rank() == 1 {
			err = useUpDescriptors(0)
		}
		fmt.Println("running")
		procs.Hold()
		return errors.Join(err, passMessage(ctx, c, 0, 1), c.Barrier(ctx))
	},
	// Here it can make a connection, but not keep it.
	"few descriptors, then close": func(ctx context.Context, c *ccl.Comm) error {
		var spare int
		_, err := fmt.Scan(&spare)
		if err == nil && c.Rank() == 1 {
			err = useUpDescriptors(spare)
		}
		return errors.Join(err, passMessage(ctx, c, 1, 0), c.Close())
	},
	"print the port": func(ctx context.Context, c *ccl.Comm) error {
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1024, Max: 1024}); err != nil {
			return err
		}
		fmt.Println(listeningPort())
		procs.Hold()
		return errors.Join(sumAllSizes(ctx, c), call(tuning.AllToAll, 10).Run(ctx, c), c.Close())
	},
}

// useUpDescriptors leaves the process able to open only so many more.
func useUpDescriptors(spare int) error {
	const limit = 200
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
		return err
	}
	var taken []int
	for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
		taken = append(taken, fd)
	}
	for _, fd := range taken[:spare] {
		_ = unix.Close(fd)
	}
	return nil
}

// passMessage passes one message, late enough for its receiver to have gone to sleep.
func passMessage(ctx context.Context, c *ccl.Comm, from, to int) error {
	switch c.Rank() {
	case from:
		time.Sleep(20 * time.Millisecond)
		return ccl.Send(ctx, c, []int8{1}, to)
	case to:
		return ccl.Recv(ctx, c, []int8{0}, from)
	}
	return nil
}

func withoutDescriptors(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() == 1 {
		if err := useUpDescriptors(0); err != nil {
			return err
		}
	}
	fmt.Println("running")
	procs.Hold()
	return errors.Join(call(tuning.AllReduce, 10).Run(ctx, c), call(tuning.Send, 10).Run(ctx, c), c.Barrier(ctx))
}

// listeningPort returns the one TCP port that this process listens on.
func listeningPort() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
		address, _ := unix.Getsockname(fd)
		if a, ok := address.(*unix.SockaddrInet4); ok && listens != 0 {
			return a.Port
		}
	}
	return 0
}

func TestRankWithoutDescriptorsIsNamed(t *testing.T) {
	for _, role := range []string{"no descriptors at once", "no descriptors later", "no descriptors for a reply"} {
		for _, recovery := range []bool{false, true} {
			t.Run(fmt.Sprint(role, "/", recovery), func(t *testing.T) {
				all := procs.Pretending(t, "abc", "GOCCL_TIMEOUT=job=10s", fmt.Sprint("GOCCL_RECOVERY_ENABLE=", recovery)).Running(role)
				release(all...)
				procs.Fail(errcode.System, []int{1}, "too many open files", all...)
			})
		}
	}
}

func TestRankWithFewDescriptorsCanClose(t *testing.T) {
	for round := range 12 {
		all := procs.Pretending(t, "ab", "GOCCL_TIMEOUT=job=10s").StartAll("few descriptors, then close")
		for _, r := range all {
			r.Tell(1 + round%2)
		}
		// Whether they suffice depends on the order in which the connections are made.
		for _, r := range all {
			if o := r.Outcome(); o.Message != "" && (o.Code != errcode.System || !slices.Equal(o.Ranks, []int{1})) {
				t.Errorf("%s blames %v: %s", r.Name, o.Ranks, o.Message)
			}
		}
	}
}

func TestSilentConnectionsBreakNothing(t *testing.T) {
	t.Parallel()
	all := procs.Pretending(t, "abc", "GOCCL_TIMEOUT=job=8s").StartAll("print the port")
	var ports []string
	for _, r := range all {
		ports = append(ports, r.Line())
	}
	for range 1100 {
		conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", ports[1]))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	procs.Succeed(all...)
}
