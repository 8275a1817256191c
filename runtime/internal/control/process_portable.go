//go:build !linux || portable

package control

// Process is the one at the other end of a local socket. Here there is never another.
type Process struct{}

// Process returns nil, since neighbours are in this process.
func (*Conn) Process() *Process { return nil }

// Wait, Close and CloseRead are only for a Process that is not nil.
func (*Process) Wait() bool { return false }
func (*Process) Close()     {}
func (*Conn) CloseRead()    {}
