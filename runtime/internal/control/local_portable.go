//go:build !linux || portable

package control

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
)

// HostWide is false: names, and the files sent to them, stay in this process. Others come by TCP.
const HostWide = false

// File is a reference to memory of this process, on its way to a local peer.
type File interface {
	Duplicate() File
	Close() error
}

// names guards every listener's queue too.
var names = struct {
	sync.Mutex
	taken map[string]*Listener
}{taken: map[string]*Listener{}}

// Listener accepts connections at a name.
type Listener struct {
	name    string
	queue   []*localSocket
	changed sync.Cond
}

// Listen fails with EADDRINUSE if the name is taken.
func Listen(name string) (*Listener, error) {
	names.Lock()
	defer names.Unlock()
	if names.taken[name] != nil {
		return nil, fmt.Errorf("listen at %s in this process: %w", name, syscall.EADDRINUSE)
	}
	l := &Listener{name: name}
	l.changed.L, names.taken[name] = &names, l
	return l, nil
}

// Accept returns a connection that has proved nothing yet.
func (l *Listener) Accept() (*Conn, error) {
	names.Lock()
	defer names.Unlock()
	for ; names.taken[l.name] == l; l.changed.Wait() {
		if len(l.queue) > 0 {
			socket := l.queue[0]
			l.queue = l.queue[1:]
			return overLocal(socket), nil
		}
	}
	return nil, net.ErrClosed
}

// Close frees the name and interrupts Accept.
func (l *Listener) Close() {
	names.Lock()
	defer names.Unlock()
	if names.taken[l.name] == l {
		delete(names.taken, l.name)
	}
	for _, socket := range l.queue {
		_ = socket.Close()
	}
	l.queue = nil
	l.changed.Broadcast()
}

// Dial returns a connection that has proved nothing yet. It fails with ECONNREFUSED if nobody listens.
func Dial(ctx context.Context, name string) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	names.Lock()
	defer names.Unlock()
	l := names.taken[name]
	if l == nil {
		return nil, fmt.Errorf("dial %s in this process: %w", name, syscall.ECONNREFUSED)
	}
	dialled, accepted := newSocketPair()
	l.queue = append(l.queue, accepted)
	l.changed.Signal()
	return overLocal(dialled), nil
}

// Listening reports whether anybody listens at a name.
func Listening(name string) bool {
	names.Lock()
	defer names.Unlock()
	return names.taken[name] != nil
}

// tryWrite always can, since a pipe has no limit.
func (c *Conn) tryWrite(frame []byte) bool {
	_ = c.writeLocal(frame, nil) // the receiver reports a broken connection
	return true
}

func (c *Conn) writeLocal(frame []byte, file File) error { return c.local.out.write(frame, file) }

// readLocal reads the start of a frame, and the file that came with it.
func (c *Conn) readLocal(prefix []byte) (int, File, error) { return c.local.in.read(prefix) }

// checkLocalUser passes, since both ends are in one process.
func (c *Conn) checkLocalUser() error { return nil }

// watchProcess has nothing to watch, for the same reason.
func (*Conn) watchProcess(context.Context, chan<- struct{}) {}
