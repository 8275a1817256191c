package tcp

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// canReceive reports whether the next frame's socket is connected.
func (l *Link) canReceive() bool {
	if l.in == nil && l.receiveErr == nil {
		if s := l.all[l.inIndex].Load(); s != nil && s.settled.Load() {
			l.in, l.receiveErr = s, l.lost(s.failure)
		}
	}
	return l.in != nil && l.receiveErr == nil && (l.in.fence == nil || l.passFence())
}

// read is socket.read, and notes an error or that the socket is worth waiting for.
func (l *Link) read(first, second []byte) int {
	s := l.in
	n, err := s.read(first, second)
	if l.receiveErr = l.lost(err); n == 0 && !s.wanted {
		s.wanted, l.links.wanted = true, append(l.links.wanted, s)
	}
	return n
}

// fill reads towards bytes in the buffer, and reports whether any came.
func (l *Link) fill(bytes int) bool {
	n := l.read(nil, l.in.space(bytes))
	l.in.to += n
	return n > 0
}

// parse takes the next header out of the buffer, if it has not yet and can.
func (l *Link) parse() bool {
	if s := l.in; !l.parsed && s.buffered() >= headerSize {
		l.receiveErr = l.lost(l.header.decode(s.buffer[s.from:]))
		s.from, l.parsed = s.from+headerSize, l.receiveErr == nil
	}
	return l.parsed
}

// Next implements transport.Link. It does not connect.
func (l *Link) Next() *plan.Signature {
	// It reads until nothing comes, since only then does Park watch the socket.
	for l.canReceive() {
		if l.parse() {
			return &l.header.signature
		}
		if l.receiveErr != nil || !l.fill(headerSize) {
			break
		}
	}
	return nil
}

// Ended returns why nothing more will come, once Next has found that, or nil.
func (l *Link) Ended() error { return l.receiveErr }

// check holds the header to a message of which so many bytes are yet to come.
func (l *Link) check(sig *plan.Signature, bytes int) error {
	switch h := &l.header; {
	case h.signature != *sig:
		return &transport.Mismatch{Peer: l.peer, Got: h.signature, Want: *sig}
	case h.length == 0 && l.oneWay != nil: // the message follows on another socket
	case h.length != bytes && (h.length < stripe || h.length > bytes-stripe):
		l.receiveErr = l.lost(fmt.Errorf("it sent a frame of %d bytes in place of %d", h.length, bytes))
	}
	return l.receiveErr
}

// begin comes before a wait for a message. The peer may be waiting for what this rank has kept back.
func (l *Link) begin() error {
	if l.in == nil {
		l.connect(0)
	} else if l.in.buffered() >= headerSize {
		return nil
	}
	_, err := l.links.Flush()
	return err
}

// pause follows a poll that brought nothing, or restarts the count after one that did.
func (l *Link) pause(moved bool, turn *int) error {
	switch {
	case l.receiveErr != nil:
		return l.receiveErr
	case moved:
		*turn = 0
		return nil
	}
	*turn++
	return l.links.pauser.Pause(l.peer, *turn-1)
}

// Peek implements transport.Link.
func (l *Link) Peek(sig *plan.Signature, _ transport.Mode, bytes int) (unsafe.Pointer, error) {
	if bytes >= 2*stripe || l.oneWay != nil && bytes > 0 {
		if len(l.landing) < bytes {
			l.landing = make([]byte, bytes)
		}
		return unsafe.Pointer(&l.landing[0]), l.Take(sig, unsafe.Pointer(&l.landing[0]), bytes)
	}
	err := l.begin()
	for turn := 0; err == nil; {
		moved := false
		switch s := l.in; {
		case !l.canReceive():
		case s == nil:
			moved = true
		case !l.parse():
			moved = l.receiveErr == nil && l.fill(headerSize+bytes)
		default:
			if err := l.check(sig, bytes); err != nil {
				return nil, err
			}
			if s.buffered() >= bytes {
				return unsafe.Pointer(unsafe.SliceData(s.buffer[s.from:])), nil
			}
			moved = l.fill(bytes)
		}
		err = l.pause(moved, &turn)
	}
	return nil, err
}

// Release implements transport.Link.
func (l *Link) Release(transport.Mode) {
	if l.parsed { // else Peek has taken it
		l.in.from += l.header.length
		l.advance()
	}
}

func (l *Link) advance() {
	l.links.tally.AddSocketBytes(l.peer, l.header.length)
	if l.oneWay != nil {
		l.oneWay.took(&l.header, l.inIndex)
	}
	if l.parsed = false; l.header.next != l.inIndex {
		l.inIndex, l.in = l.header.next, l.all[l.header.next].Load()
		if l.in != nil && !l.in.open() {
			l.in = nil
		}
	}
}

// Take is Peek, a copy to dst, and Release, but has the kernel put a large
// message straight into dst. So it may write dst though it fails.
func (l *Link) Take(sig *plan.Signature, dst unsafe.Pointer, bytes int) error {
	rest := unsafe.Slice((*byte)(dst), bytes)
	err := l.begin()
	for first := true; err == nil && (first || len(rest) > 0); first = false {
		var n int
		n, err = l.takeFrame(sig, rest, first && l.oneWay != nil)
		rest = rest[n:]
	}
	return err
}

// takeFrame reads one frame into the start of dst, which is all that its message lacks.
func (l *Link) takeFrame(sig *plan.Signature, dst []byte, mayBeEmpty bool) (have int, err error) {
	for turn := 0; err == nil; {
		moved := false
		if l.canReceive() {
			s := l.in
			var head, rest []byte // where the frame's missing parts go
			switch {
			case l.parse():
				if err := l.check(sig, len(dst)); err != nil {
					return 0, err
				}
				n := copy(dst[have:l.header.length], s.buffer[s.from:s.to])
				if s.from, have = s.from+n, have+n; have == l.header.length {
					l.advance()
					return have, nil
				}
				rest = dst[have:l.header.length]
			case l.receiveErr != nil:
				return 0, l.receiveErr
			default:
				// Until the header has come, only so much is sure to be this frame's.
				if head, rest = s.space(headerSize)[:headerSize-s.buffered()], dst; len(dst) >= 2*stripe {
					rest = dst[:stripe]
				}
				if mayBeEmpty {
					rest = nil
				}
			}
			if int64(len(rest)) < tuning.CoalesceBelow.Value() {
				moved = l.fill(len(head) + len(rest))
			} else if n := l.read(head, rest); n > 0 {
				s.to += min(n, len(head))
				moved, have = true, have+max(n-len(head), 0)
			}
		}
		err = l.pause(moved, &turn)
	}
	return 0, err
}
