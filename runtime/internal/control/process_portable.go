//go:build !linux || portable

package control

// process is the one at the other end of a local socket. Here there is never another.
type process struct{}

// process returns nil, since local peers are in this process.
func (*Conn) process() *process { return nil }

// wait, close and closeRead are only for a process that is not nil.
func (*process) wait() bool { return false }
func (*process) close()     {}
func (*Conn) closeRead()    {}
