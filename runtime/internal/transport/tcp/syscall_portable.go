//go:build !linux || portable

package tcp

import (
	"cmp"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/runtime/internal/control"
)

// The sizes of a pump's buffers. That for reading starts at readAhead, and doubles whenever a read fills it.
const (
	mostRead    = 256 << 10
	mostWritten = 1 << 20
)

// lastWriteTime is how long a write to a peer that has gone may take to end.
const lastWriteTime = time.Second

type descriptor = *pump

// pump makes a net.Conn one that never blocks, with a goroutine for each direction.
type pump struct {
	conn net.Conn
	work sync.WaitGroup

	mu       sync.Mutex
	drained  sync.Cond // the reader's
	filled   sync.Cond // the writer's
	in       []byte    // read, and not yet received
	out      []byte    // the writer's while writing
	writing  bool
	written  int // by the kernel, and not yet reported
	readErr  error
	writeErr error
	released bool
	overdue  bool // awaitLastWrites has given up on it
	watcher  watch
}

// watch is a request to be woken once. The zero value is none.
type watch struct {
	poller      *poller
	read, write bool
}

func detach(c *control.Conn, w wire) (descriptor, io.ReadWriter, error) {
	conn, secured := c.Detach(w)
	p := &pump{conn: conn}
	p.drained.L, p.filled.L = &p.mu, &p.mu
	p.work.Go(p.read)
	p.work.Go(p.write)
	return p, secured, nil
}

func (p *pump) read() {
	buffer := make([]byte, readAhead)
	for {
		n, err := p.conn.Read(buffer)
		p.mu.Lock()
		p.in, p.readErr = buffer[:n], bare(err, io.EOF)
		p.notify()
		for len(p.in) > 0 && !p.released {
			p.drained.Wait()
		}
		p.mu.Unlock()
		if err != nil {
			return
		}
		if n == len(buffer) && n < mostRead {
			buffer = make([]byte, 2*n)
		}
	}
}

func (p *pump) write() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.released {
		if !p.writing {
			p.filled.Wait()
			continue
		}
		p.mu.Unlock()
		n, err := p.conn.Write(p.out)
		p.mu.Lock()
		p.writing, p.written, p.writeErr = false, n, bare(err, syscall.EPIPE)
		p.notify()
	}
}

// bare returns the error that a system call would have, which is severed for a socket that was closed here.
func bare(err, severed error) error {
	if errors.Is(err, net.ErrClosed) {
		return severed
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func (p *pump) watch(w watch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watcher = w
	p.notify()
}

// notify needs p.mu.
func (p *pump) notify() {
	if w := p.watcher; w.read && (len(p.in) > 0 || p.readErr != nil) || w.write && !p.writing {
		p.watcher = watch{}
		w.poller.wake()
	}
}

// send counts only what the kernel has taken, so that a rank may exit once its call
// returns. Whatever it has not counted must start the bytes of the next call.
func send(p *pump, first, second []byte) (n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.writing && p.written == 0 && p.writeErr == nil {
		p.out = append(p.out[:0], first[:min(len(first), mostWritten)]...)
		p.out = append(p.out, second[:min(len(second), mostWritten-len(p.out))]...)
		p.writing = true
		p.filled.Signal()
		p.mu.Unlock()
		runtime.Gosched() // the writer is next in line for this thread
		p.mu.Lock()
	}
	n, p.written = p.written, 0
	return n, p.writeErr
}

// awaitLastWrites waits for the writes to a peer that has gone. It may have read
// all and closed before a writer has said that the kernel took it.
func (l *Link) awaitLastWrites() {
	if l.unsent() == 0 || l.links.endpoint.config.Owner.PeerExit(l.peer) == nil {
		return
	}
	for _, s := range l.used {
		p := s.fd
		p.mu.Lock()
		start := time.Now()
		for p.writing && !p.overdue {
			p.mu.Unlock()
			time.Sleep(100 * time.Microsecond)
			p.mu.Lock()
			p.overdue = time.Since(start) > lastWriteTime
		}
		p.mu.Unlock()
	}
	l.flush()
}

// receive returns 0 and no error if nothing has come.
func receive(p *pump, first, second []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.in) == 0 {
		return 0, p.readErr
	}
	n := copy(first, p.in)
	n += copy(second, p.in[n:])
	p.in = p.in[n:]
	if len(p.in) == 0 {
		p.drained.Signal()
	}
	return n, nil
}

func established(p *pump) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.readErr, p.writeErr) == nil
}

// absorb leaves the receive buffer to the system.
func absorb(*pump) {}

// useReno leaves the congestion control to the system.
func useReno(*pump) {}

// sever ends the connection. release must still follow.
func sever(p *pump) { _ = p.conn.Close() }

func release(p *pump) {
	sever(p)
	p.mu.Lock()
	p.released = true
	p.drained.Signal()
	p.filled.Signal()
	p.mu.Unlock()
	p.work.Wait()
}
