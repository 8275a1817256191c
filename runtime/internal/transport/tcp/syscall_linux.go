//go:build linux && !portable

package tcp

import (
	"io"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/internal/control"
)

type descriptor = int

func detach(c *control.Conn, w wire) (descriptor, io.ReadWriter, error) { return c.Detach(w) }

// sever ends the connection, and keeps the descriptor.
func sever(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RDWR) }

func release(fd int) { _ = unix.Close(fd) }

// absorb grows the receive buffer to the most that Linux would tune it to, which holds all that a
// sender's can. A high low-water mark does that, where SO_RCVBUF has a far smaller limit. The peek has the
// kernel announce its new window, and TCP_QUICKACK has it acknowledge what has come. None of it need succeed.
func absorb(fd int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, math.MaxInt32)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
	if waiting, _ := unix.IoctlGetInt(fd, unix.SIOCINQ); waiting > 0 {
		_, _, _ = unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1)
}

// useReno is for a socket within one machine, where there is no congestion to control. It chooses Reno, which every kernel
// has and which does the least work for each packet. If that is not allowed, the socket keeps the system's choice.
func useReno(fd int) { _ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") }

// awaitLastWrites has nothing to wait for, since the link's user does the writing.
func (*Link) awaitLastWrites() {}

// The sockets never block, so these calls bypass Go's scheduler. Each returns 0
// and no error where it would have had to wait. Only first may be empty.

func send(fd int, first, second []byte) (int, error) {
	n, errno := socketCall(unix.SYS_SENDTO, unix.SYS_SENDMSG, fd, first, second, unix.MSG_NOSIGNAL)
	return outcome(n, errno)
}

func receive(fd int, first, second []byte) (int, error) {
	n, errno := socketCall(unix.SYS_RECVFROM, unix.SYS_RECVMSG, fd, first, second, 0)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return outcome(n, errno)
}

func socketCall(plain, vectored uintptr, fd int, first, second []byte, flags uintptr) (n uintptr, errno unix.Errno) {
	if len(first) == 0 {
		n, _, errno = unix.RawSyscall6(plain, uintptr(fd), uintptr(unsafe.Pointer(&second[0])), uintptr(len(second)), flags, 0, 0)
		return n, errno
	}
	vector := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	vector[0].SetLen(len(first))
	vector[1].SetLen(len(second))
	message := unix.Msghdr{Iov: &vector[0], Iovlen: 2}
	n, _, errno = unix.RawSyscall(vectored, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	return n, errno
}

func outcome(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

func established(fd int) bool {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State == unix.BPF_TCP_ESTABLISHED
}
