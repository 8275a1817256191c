package tcp

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
)

// readAhead is how far a read goes past what is wanted, so that small frames share a system call.
const readAhead = 16 << 10

// frameOverhead is more than the header and the framing of TLS add to a stripe.
const frameOverhead = 2 << 10

// socket is one connection of a link.
type socket struct {
	pairing control.Pairing
	// settled is set once, by the goroutine that connects, after it has written
	// the next three fields. From then on all fields belong to the link's user.
	settled atomic.Bool
	failure error // why there is no connection
	fd      descriptor
	tls     io.ReadWriter // nil for plain TCP; it reads and writes a wire

	head    []byte // the header being sent, and under TLS a small frame's data too
	backlog []byte // backlog[written:] is what the kernel has yet to take
	written int
	buffer  []byte // buffer[from:to] has been read and not used
	from    int
	to      int

	framesSent, framesReceived uint64

	abandoned bool // The stall detector has ended it. The lock of its endpoint guards this field.

	origin uint64 // see idleKey; 0 until the socket has been idle
	marker []byte // All that comes before it is to be dropped. It is nil once it has come. See idle.go.

	dialled bool // This end has asked for the socket, though the peer may be the one that dials.
	wanted  bool // it is on the list of sockets to read
	writing bool // the poller is to watch for room
}

func (s *socket) open() bool { return s.settled.Load() && s.failure == nil }

func (s *socket) hasCarried() bool { return s.framesSent+s.framesReceived > 0 }

func (s *socket) unsent() int { return len(s.backlog) - s.written }

// reserve makes room in the backlog for so many more bytes.
func (s *socket) reserve(bytes int) {
	if s.written > 0 && len(s.backlog)+bytes > cap(s.backlog) && s.written >= s.unsent() {
		s.backlog, s.written = s.backlog[:copy(s.backlog, s.backlog[s.written:])], 0
	}
	s.backlog = slices.Grow(s.backlog, bytes)
}

// enqueue adds to the backlog.
func (s *socket) enqueue(b []byte) {
	s.reserve(len(b))
	s.backlog = append(s.backlog, b...)
}

// writeFrame sends a frame with a header like h. A small one stays in the backlog until that is worth a system call.
func (s *socket) writeFrame(h header, data []byte) (err error) {
	s.framesSent++
	h.length = len(data)
	s.head = h.append(s.head[:0])
	small := int64(len(data)) < tuning.CoalesceBelow.Value()
	switch {
	case s.tls == nil && small:
		s.enqueue(s.head)
		s.enqueue(data)
	case s.tls == nil:
		s.enqueue(s.head)
		_, err = s.write(data)
		return err
	case small:
		s.head = append(s.head, data...)
		_, err = s.tls.Write(s.head)
	default:
		if _, err = s.tls.Write(s.head); err == nil {
			_, err = s.tls.Write(data)
		}
	}
	if err == nil && s.unsent() >= stripe {
		_, err = s.write(nil)
	}
	return err
}

// write hands the kernel what it will take of the backlog and then of data, in
// one call, and keeps the rest. It returns how much the kernel took.
func (s *socket) write(data []byte) (n int, err error) {
	waiting := s.backlog[s.written:]
	if len(data) == 0 {
		n, err = send(s.fd, nil, waiting)
	} else {
		n, err = send(s.fd, waiting, data)
	}
	if n >= len(waiting) {
		s.backlog, s.written, data = s.backlog[:0], 0, data[n-len(waiting):]
	} else {
		s.written += n
	}
	s.enqueue(data)
	return n, err
}

// read fills first and then second with what has come. first may be empty.
func (s *socket) read(first, second []byte) (int, error) {
	if s.tls == nil {
		return receive(s.fd, first, second)
	}
	if len(first) > 0 {
		second = first
	}
	n, err := s.tls.Read(second)
	if n > 0 || errors.Is(err, syscall.EAGAIN) {
		return n, nil // an error that came with data comes again
	}
	return 0, err
}

func (s *socket) buffered() int { return s.to - s.from }

// space returns room for the buffer to hold bytes and the read-ahead, in one piece.
func (s *socket) space(bytes int) []byte {
	size := bytes + readAhead
	if s.from == s.to || s.from+size > len(s.buffer) {
		old := s.buffer[s.from:s.to]
		if len(s.buffer) < headerSize+size {
			s.buffer = make([]byte, headerSize+size+readAhead)
		}
		// After a header, data then starts on a cache line.
		s.from, s.to = headerSize, headerSize+copy(s.buffer[headerSize:], old)
	}
	return s.buffer[s.to : s.from+size]
}

// wire is a socket as TLS sees it. Writes go to the backlog, and so never fail.
type wire struct{ *socket }

func (w wire) Write(b []byte) (int, error) {
	w.enqueue(b)
	return len(b), nil
}

// Read returns a temporary error, which TLS survives, if nothing has come.
func (w wire) Read(b []byte) (int, error) {
	n, err := receive(w.fd, nil, b)
	if n == 0 && err == nil {
		return 0, syscall.EAGAIN
	}
	return n, err
}
