//go:build linux

package procs

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
)

// A Role is all that a process does. It need not close its communicators.
type Role = func(context.Context) error

// A Body is what a rank does with a communicator.
type Body = func(context.Context, *ccl.Comm) error

// Joined returns a role that runs f after Init.
func Joined(f Body) Role {
	return func(ctx context.Context) error {
		c, err := ccl.Init(ctx)
		if err != nil {
			return err
		}
		return f(ctx, c)
	}
}

// Hold waits until the test releases the rank.
func Hold() { _, _ = io.Copy(io.Discard, os.Stdin) }

// MakeID prints a unique id, and serves it until released.
func MakeID(ctx context.Context) error {
	id, err := ccl.NewUniqueID(ctx)
	text, _ := id.MarshalText()
	fmt.Printf("%s\n", text)
	Hold()
	return err
}

// ByID returns a role that runs f after InitRank, with the id, the rank and the size that it reads from its input.
func ByID(f Body) Role {
	return func(ctx context.Context) error {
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
		return f(ctx, c)
	}
}

// Connections returns the bytes that each of this process's TCP connections has received.
func Connections() (received []uint64) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.State != unix.BPF_TCP_LISTEN {
			received = append(received, info.Bytes_received)
		}
	}
	return received
}
