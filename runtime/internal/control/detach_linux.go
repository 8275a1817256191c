//go:build linux && !portable

package control

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Detach closes c, and returns a descriptor of its socket that Go does not poll
// and that never blocks. If c uses TLS, it also returns that, now running on wire.
func (c *Conn) Detach(wire io.ReadWriter) (fd int, secured io.ReadWriter, err error) {
	defer c.Close()
	err = withDescriptor(c.tcp, func(own int) (err error) {
		fd, err = unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("dup", err)
	})
	return fd, c.rewire(wire), err
}
