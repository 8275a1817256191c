//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

var descriptorRoles = map[string]body{
	// Rank 1 has yet to make its data connections.
	"no descriptors at once": func(ctx context.Context, c *ccl.Comm) error {
		return withoutDescriptors(ctx, c)
	},
	// It has them, and has yet to sleep on them.
	"no descriptors later": func(ctx context.Context, c *ccl.Comm) error {
		return errors.Join(call(tuning.AllReduce, 10).Run(ctx, c), withoutDescriptors(ctx, c))
	},
	"say the port": func(ctx context.Context, c *ccl.Comm) error {
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1024, Max: 1024}); err != nil {
			return err
		}
		fmt.Println(listeningPort())
		procs.Hold()
		return errors.Join(sumAllSizes(ctx, c), call(tuning.AllToAll, 10).Run(ctx, c), c.Close())
	},
}

func withoutDescriptors(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() == 1 {
		if err := useUpDescriptors(); err != nil {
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
	for _, role := range []string{"no descriptors at once", "no descriptors later"} {
		for _, recovery := range []bool{false, true} {
			t.Run(fmt.Sprint(role, "/", recovery), func(t *testing.T) {
				all := procs.Pretending(t, "abc", "GOCCL_TIMEOUT=job=10s", fmt.Sprint("GOCCL_RECOVERY_ENABLE=", recovery)).Running(role)
				release(all...)
				procs.Fail(errcode.System, []int{1}, "too many open files", all...)
			})
		}
	}
}

func TestSilentConnectionsBreakNothing(t *testing.T) {
	t.Parallel()
	all := procs.Pretending(t, "abc", "GOCCL_TIMEOUT=job=8s").StartAll("say the port")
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
