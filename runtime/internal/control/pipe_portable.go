//go:build !linux || portable

package control

import (
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
)

// pipe is one direction of a connection within this process. Unlike with net.Pipe, a write never waits.
type pipe struct {
	mu          sync.Mutex
	changed     sync.Cond
	writes      []pipeWrite
	writeClosed bool
	readClosed  bool
}

type pipeWrite struct {
	data []byte
	file File // or nil
}

func (p *pipe) write(data []byte, file File) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.writeClosed:
		return net.ErrClosed
	case p.readClosed:
		return syscall.EPIPE
	case file != nil:
		file = file.Duplicate()
	}
	p.writes = append(p.writes, pipeWrite{slices.Clone(data), file})
	p.changed.Signal()
	return nil
}

// read returns a write's file with its first bytes.
func (p *pipe) read(b []byte) (n int, file File, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; len(p.writes) == 0; p.changed.Wait() {
		if p.readClosed {
			return 0, nil, net.ErrClosed
		} else if p.writeClosed {
			return 0, nil, io.EOF
		}
	}
	first := &p.writes[0]
	n, file = copy(b, first.data), first.file
	*first = pipeWrite{data: first.data[n:]}
	if len(first.data) == 0 {
		p.writes = p.writes[1:]
	}
	return n, file, nil
}

func (p *pipe) closeWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writeClosed = true
	p.changed.Broadcast()
}

func (p *pipe) closeRead() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, unread := range p.writes {
		discard(unread.file)
	}
	p.writes, p.readClosed = nil, true
	p.changed.Broadcast()
}

// localSocket is one end of a connection within this process.
type localSocket struct{ in, out *pipe }

func newSocketPair() (dialled, accepted *localSocket) {
	a, b := new(pipe), new(pipe)
	a.changed.L, b.changed.L = &a.mu, &b.mu
	return &localSocket{a, b}, &localSocket{b, a}
}

func (s *localSocket) Read(b []byte) (int, error) {
	n, file, err := s.in.read(b)
	discard(file)
	return n, err
}

func (s *localSocket) Write(b []byte) (int, error) {
	if err := s.out.write(b, nil); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (s *localSocket) Close() error {
	s.in.closeRead()
	s.out.closeWrite()
	return nil
}
