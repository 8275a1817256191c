//go:build !linux || portable

package control

import (
	"io"
	"net"
)

// Detach hands over c's socket, and c must not be used again. If c uses TLS, it also returns that, now running on wire.
func (c *Conn) Detach(wire io.ReadWriter) (socket net.Conn, secured io.ReadWriter) {
	return c.tcp, c.rewire(wire)
}
