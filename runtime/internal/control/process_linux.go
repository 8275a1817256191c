//go:build linux && !portable

package control

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// watchProcess waits for the process at the other end of a local connection to exit. It then closes exited, and has Receive
// end after what has come, though a forked child may hold the other end. It gives up when ctx ends, or if it cannot watch.
func (c *Conn) watchProcess(ctx context.Context, exited chan<- struct{}) {
	var pidfd int
	err := withDescriptor(c.local, func(fd int) (err error) {
		pidfd, err = openPeerProcess(fd)
		return err
	})
	if err != nil {
		return
	}
	_ = unix.SetNonblock(pidfd, true) // It cannot fail on an open descriptor.
	process := os.NewFile(uintptr(pidfd), "process")
	defer process.Close()
	defer context.AfterFunc(ctx, func() { _ = process.Close() })()
	raw, err := process.SyscallConn()
	if err == nil && raw.Read(hasExited) == nil {
		close(exited)
		_ = c.local.CloseRead()
	}
}

// openPeerProcess returns a pidfd of the process at the other end of a Unix socket, unless that is this process.
func openPeerProcess(socket int) (int, error) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Pid) == os.Getpid() {
		return 0, errors.ErrUnsupported
	}
	// The first way also reaches into another PID namespace, but needs Linux 6.5.
	if pidfd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD); err == nil {
		return pidfd, nil
	}
	return unix.PidfdOpen(int(peer.Pid), 0)
}

func hasExited(pidfd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
