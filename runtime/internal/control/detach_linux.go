//go:build linux && !portable

package control

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Detach closes c, and returns a descriptor of its socket that Go does not poll
// and that never blocks. If c uses TLS, it also returns that, now running on wire.
func (c *Conn) Detach(wire io.ReadWriter) (fd int, secured io.ReadWriter, err error) {
	defer c.Close()
	raw, err := c.socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	if closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return 0, nil, closed
	}
	return fd, c.rewire(wire), os.NewSyscallError("dup", err)
}
