//go:build linux

// Package network tests jobs whose ranks are processes on several hosts, which
// are network namespaces. All that it binds or dials is inside them.
package network

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{
		"time init": timeInit,
		"work":      procs.Joined(work),
		"work twice": func(ctx context.Context) error {
			return errors.Join(procs.Joined(work)(ctx), procs.Joined(work)(ctx))
		},
		"pause": procs.Joined(func(ctx context.Context, c *ccl.Comm) error {
			fmt.Println("running")
			procs.Hold()
			return work(ctx, c)
		}),
		"loop": procs.Joined(func(ctx context.Context, c *ccl.Comm) error {
			defer c.Close()
			for turn := 0; ; turn++ {
				if err := call(tuning.AllReduce, 100_000).Run(ctx, c); err != nil {
					return err
				}
				if turn == 2 {
					fmt.Println("running")
				}
			}
		}),
		"reduce":         procs.Joined(reduce),
		"payload":        procs.Joined(sendPayload),
		"stream":         procs.Joined(stream),
		"call and exit":  procs.Joined(callAndExit),
		"late recv":      procs.Joined(receiveLate),
		"make id":        procs.MakeID,
		"use id":         procs.ByID(work),
		"foreign client": foreignClient,
		"port holder":    portHolder,
		"capture":        capture,
	})
}

func call(c tuning.Collective, count int) oracle.Call {
	return oracle.Call{Form: oracle.Form{Collective: c}, Type: dtype.I32, Op: ccl.Sum, Count: count}
}

// reduce checks an all-reduce, and prints each rank's host as a letter.
func reduce(ctx context.Context, c *ccl.Comm) error {
	if err := call(tuning.AllReduce, 10_001).Run(ctx, c); err != nil {
		return err
	}
	var layout []byte
	for _, host := range c.Hosts() {
		layout = append(layout, 'a'+byte(host))
	}
	fmt.Printf("%s\n", layout)
	return nil
}

// work has every rank send to every other, and then calls reduce.
func work(ctx context.Context, c *ccl.Comm) error {
	for root := range c.Size() {
		send := call(tuning.Send, 100)
		send.Root = root
		if err := send.Run(ctx, c); err != nil {
			return err
		}
	}
	return reduce(ctx, c)
}

const payload = "<the weights of the model>"

func sendPayload(ctx context.Context, c *ccl.Comm) error {
	want := bytes.Repeat([]byte(payload), 2000)
	got := make([]byte, len(want))
	if c.Rank() == 0 {
		return errors.Join(ccl.Broadcast(ctx, c, want, 0), ccl.Send(ctx, c, want[:100], 1))
	}
	return errors.Join(ccl.Broadcast(ctx, c, got, 0), ccl.Recv(ctx, c, got[:100], 0), oracle.Same("payload", got, want))
}

// stream all-reduces until each rank has received over 1 MiB on as many sockets as its input says, and checks that there are no more.
func stream(ctx context.Context, c *ccl.Comm) error {
	var want int32
	if _, err := fmt.Scan(&want); err != nil {
		return err
	}
	busy := func() int32 {
		return int32(len(slices.DeleteFunc(procs.Connections(), func(received uint64) bool { return received < 1<<20 })))
	}
	for range 100 {
		fewest := []int32{busy()}
		if err := errors.Join(ccl.AllReduce(ctx, c, fewest, fewest, ccl.Min), call(tuning.AllReduce, 1<<20).Run(ctx, c)); err != nil {
			return err
		}
		if fewest[0] >= want {
			break
		}
	}
	if got := busy(); got != want {
		return fmt.Errorf("%d sockets carry data, want %d", got, want)
	}
	return nil
}

// callAndExit makes the collective that its input names, with rank 0 as the root, and exits.
func callAndExit(ctx context.Context, c *ccl.Comm) error {
	var collective tuning.Collective
	if _, err := fmt.Scanf("%d", &collective); err != nil {
		return err
	}
	return call(collective, 1<<18).Run(ctx, c)
}

// receiveLate has rank 0 send more than rank 1's kernel buffers, and close. Rank 1 receives once it is released.
func receiveLate(ctx context.Context, c *ccl.Comm) error {
	want := bytes.Repeat([]byte(payload), 8000)
	if c.Rank() == 0 {
		return errors.Join(ccl.Send(ctx, c, want, 1), c.Close())
	}
	procs.Hold()
	got := make([]byte, len(want))
	return errors.Join(ccl.Recv(ctx, c, got, 0), oracle.Same("payload", got, want))
}

// foreignClient connects to the address on its input, once that is open. It checks that
// a connection that sends junk is closed. It then prints "in" and holds two silent connections.
func foreignClient(context.Context) error {
	var address string
	if _, err := fmt.Scan(&address); err != nil {
		return err
	}
	dial := func() (conn net.Conn, err error) {
		for range 3000 {
			if conn, err = net.Dial("tcp", address); err == nil {
				return conn, conn.SetDeadline(time.Now().Add(time.Minute))
			}
			time.Sleep(10 * time.Millisecond)
		}
		return nil, err
	}
	const magic = "goccl\x00\x01"
	for _, junk := range []string{"GET / HTTP/1.1\r\n\r\n", strings.Repeat("\xff", 4096), magic + strings.Repeat("\x01", 200), magic + strings.Repeat("\xff", 200)} {
		conn, err := dial()
		if err != nil {
			return err
		}
		_, _ = io.WriteString(conn, junk)
		if _, err := io.Copy(io.Discard, conn); err != nil && !errors.Is(err, unix.ECONNRESET) {
			return fmt.Errorf("after %.10q: %w", junk, err)
		}
		_ = conn.Close()
	}
	for _, start := range []string{"", magic} {
		conn, err := dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, start)
	}
	fmt.Println("in")
	procs.Hold()
	return nil
}

// portHolder listens at the address on its input. It prints "called" at the first connection, and never answers.
func portHolder(context.Context) error {
	var address string
	if _, err := fmt.Scan(&address); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	fmt.Println("called")
	procs.Hold()
	return errors.Join(listener.Close(), conn.Close())
}

// capture records its host's packets until it is released, and then prints what they contain.
func capture(context.Context) error {
	const all = unix.ETH_P_ALL << 8 // in network order
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, all)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20)
	}
	if err != nil {
		return err
	}
	fmt.Println("listening")
	procs.Hold()
	var seen []byte
	for packet := make([]byte, 1<<17); ; {
		n, _, err := unix.Recvfrom(fd, packet, unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		seen = append(seen, packet[:n]...)
	}
	fmt.Printf("traffic %t, payload %t, secret %t\n", len(seen) > 2000*len(payload), bytes.Contains(seen, []byte(payload)), bytes.Contains(seen, []byte(procs.Secret)))
	return nil
}
