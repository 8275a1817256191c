//go:build linux && !portable

package control

import (
	"os"

	"golang.org/x/sys/unix"
)

// process is the one at the other end of a Unix socket.
type process struct{ pidfd *os.File }

// process returns nil if that is this process, or the kernel cannot watch it.
func (c *Conn) process() *process {
	if c.local == nil {
		return nil
	}
	raw, err := c.local.SyscallConn()
	if err != nil {
		return nil
	}
	pidfd := -1
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || int(peer.Pid) == os.Getpid() {
			return
		}
		// The first way also reaches into another PID namespace, but needs Linux 6.5.
		if pidfd, err = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PEERPIDFD); err != nil {
			if pidfd, err = unix.PidfdOpen(int(peer.Pid), 0); err != nil {
				pidfd = -1
			}
		}
	})
	if pidfd < 0 {
		return nil
	}
	_ = unix.SetNonblock(pidfd, true) // it cannot fail on an open descriptor
	return &process{os.NewFile(uintptr(pidfd), "process")}
}

// wait reports true once the process has exited, and false if close came first.
func (p *process) wait() bool {
	raw, err := p.pidfd.SyscallConn()
	return err == nil && raw.Read(func(fd uintptr) bool {
		for {
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err != unix.EINTR { //nolint:errorlint // it is a bare errno
				return n > 0
			}
		}
	}) == nil
}

// close interrupts wait.
func (p *process) close() { _ = p.pidfd.Close() }

// closeRead has Receive end after what has come, though a forked child may hold the other end.
func (c *Conn) closeRead() {
	if c.local != nil {
		_ = c.local.CloseRead()
	}
}
