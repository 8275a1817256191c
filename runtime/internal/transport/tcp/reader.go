package tcp

import "github.com/goccl/goccl/generated/tuning"

// frameReader reads one frame from one socket. It touches nothing else of the link, so those of a message's stripes may run at the same time.
type frameReader struct {
	socket *socket // It is nil until the socket is connected.
	header header
	parsed bool // The header has come, and has left the socket's buffer.
	filled int  // So much of the data is in the message's buffer.

	// moved says that bytes have come, and starved that a read has found none. Link.collect clears both.
	moved, starved bool
	err            error
}

// read is socket.read, and records the outcome.
func (r *frameReader) read(first, second []byte) (n int) {
	n, r.err = r.socket.read(first, second)
	r.moved = r.moved || n > 0
	r.starved = n == 0
	return n
}

// fill reads towards having so many bytes in the socket's buffer, and reports whether any came.
func (r *frameReader) fill(bytes int) bool {
	n := r.read(nil, r.socket.space(bytes))
	r.socket.to += n
	return n > 0
}

// expectation says what may be read in the same system call as a header.
type expectation struct {
	data     []byte // This is where the frame's data goes, if the frame is sure to have that much.
	buffered int    // Otherwise so many bytes are wanted in the socket's buffer.
}

// readHeader reports whether the header has come.
// Like the other methods, it gives up only when a read finds nothing, since only then does Sleep watch the socket.
func (r *frameReader) readHeader(with expectation) bool {
	s := r.socket
	for !r.parsed && r.err == nil {
		if s.buffered() >= headerSize {
			r.err = r.header.decode(s.buffer[s.from:])
			r.parsed = r.err == nil
			s.from += headerSize
		} else if !r.readTowardsHeader(with) {
			break
		}
	}
	return r.parsed
}

func (r *frameReader) readTowardsHeader(with expectation) bool {
	if len(with.data) == 0 {
		return r.fill(headerSize + with.buffered)
	}
	return r.readInto(r.socket.space(headerSize)[:headerSize-r.socket.buffered()], with.data)
}

// readData follows readHeader, and reports whether all the frame's data is in data, which has its length.
func (r *frameReader) readData(data []byte) bool {
	s := r.socket
	for {
		n := copy(data[r.filled:], s.buffer[s.from:s.to])
		s.from += n
		r.filled += n
		if r.filled == len(data) {
			return true
		}
		if !r.readInto(nil, data[r.filled:]) {
			return false
		}
	}
}

// bufferData follows readHeader, and reports whether all the frame's data is in the socket's buffer.
func (r *frameReader) bufferData() bool {
	for r.socket.buffered() < r.header.length {
		if !r.fill(r.header.length) {
			return false
		}
	}
	return true
}

// readInto reads the missing parts of the header and the data, and reports whether any came. head is the next space of the socket's buffer.
// Short data goes through that buffer too, so that the same read can take the frames that follow.
func (r *frameReader) readInto(head, data []byte) bool {
	if int64(len(data)) < tuning.CoalesceBelow.Value() {
		return r.fill(len(head) + len(data))
	}
	n := r.read(head, data)
	r.socket.to += min(n, len(head))
	r.filled += max(n-len(head), 0)
	return n > 0
}

func (r *frameReader) isWhole() bool { return r.parsed && r.filled == r.header.length }
