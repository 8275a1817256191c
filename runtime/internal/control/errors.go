package control

import (
	"errors"
	"io"
	"syscall"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// ErrNoHandshake says that a host took the connection for a process that then sent nothing. The process may be stopped.
var ErrNoHandshake = errors.New("connected, but no answer to the handshake")

// HungUp reports whether err is the other end closing a connection, or a reset.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		fault.Is(err, syscall.ECONNRESET) || fault.Is(err, syscall.EPIPE) || fault.Is(err, syscall.ECONNABORTED)
}

// NotListening reports whether the error of a dial shows that the peer's host is up, and that the peer
// no longer listens there. The port is closed, or belongs to a process that does not have the key.
func NotListening(err error) bool {
	return keyRefused(err) || fault.Is(err, syscall.ECONNREFUSED) || HungUp(err)
}

func keyRefused(err error) bool {
	_, refused := errors.AsType[*fault.Error](err)
	return refused
}

// Unreachable is the error of a rank that cannot connect to another.
func Unreachable(from, to int, cause error) *fault.Error {
	if fault.OutOfDescriptors(cause) {
		return fault.New(errcode.System, "rank %d has no descriptor left for a connection to rank %d: %w; raise ulimit -n", from, to, cause).Blaming(from)
	}
	return fault.New(errcode.Remote, "rank %d cannot reach rank %d: %v; check firewalls, %s, %s and %s",
		from, to, cause, param.SocketIfname, param.SocketFamily, param.PortRange).Blaming(from, to)
}
