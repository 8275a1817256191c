//go:build !linux

package jobstore

import (
	"errors"
	"net"
)

// checkPeerUser refuses every connection, because only Linux says who owns a TCP socket.
func checkPeerUser(net.Conn) error { return errors.ErrUnsupported }
