package tcp

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// partialMessage is how far Receive has got with a message.
type partialMessage struct {
	frames     int // Whole frames.
	bytes      int // The data of those frames.
	frameBytes int // What has come of the next frame's data.
}

// canReceive reports whether the next frame's socket is connected.
func (l *Link) canReceive() bool {
	if l.in == nil && l.receiveErr == nil {
		if s := l.all[l.inIndex].Load(); s != nil && s.settled.Load() {
			l.in, l.receiveErr = s, l.lost(s.failure)
		}
	}
	return l.in != nil && l.receiveErr == nil && (l.in.marker == nil || l.skipToMarker())
}

// read is socket.read. It records an error, or that Sleep must watch the socket because nothing came.
func (l *Link) read(first, second []byte) int {
	s := l.in
	n, err := s.read(first, second)
	l.receiveErr = l.lost(err)
	if n > 0 {
		l.links.moved = true
	} else if !s.wanted {
		s.wanted = true
		l.links.wanted = append(l.links.wanted, s)
	}
	return n
}

// fill reads towards having so many bytes in the socket's buffer, and reports whether any came.
func (l *Link) fill(bytes int) bool {
	n := l.read(nil, l.in.space(bytes))
	l.in.to += n
	return n > 0
}

// parse reports whether l.header is that of the next frame. It takes the header out of the buffer if it has come.
func (l *Link) parse() bool {
	s := l.in
	if !l.parsed && s.buffered() >= headerSize {
		l.receiveErr = l.lost(l.header.decode(s.buffer[s.from:]))
		l.parsed = l.receiveErr == nil
		s.from += headerSize
	}
	return l.parsed
}

// Next implements transport.Link.
func (l *Link) Next() (*plan.Signature, error) {
	// It reads until nothing comes, since only then does Sleep watch the socket.
	for l.canReceive() {
		if l.parse() {
			return &l.header.signature, nil
		}
		if l.receiveErr != nil || !l.fill(headerSize) {
			break
		}
	}
	return nil, l.receiveErr
}

// checkHeader compares the frame's header with a message of which so many bytes are yet to come.
func (l *Link) checkHeader(sig *plan.Signature, bytes int) error {
	switch h := &l.header; {
	case h.signature != *sig:
		return &transport.Mismatch{Peer: l.peer, Got: h.signature, Want: *sig}
	case h.length == 0 && l.oneWay != nil:
		// The message follows on another socket.
	case h.length != bytes && (h.length < stripe || h.length > bytes-stripe):
		l.receiveErr = l.lost(fmt.Errorf("it sent a frame of %d bytes in place of %d", h.length, bytes))
	}
	return l.receiveErr
}

// expectMessage connects, and sends what this rank has held back, because the peer may be waiting for that.
func (l *Link) expectMessage() error {
	if l.in == nil {
		l.connect(0)
	} else if l.parsed || l.in.buffered() >= headerSize {
		return nil
	}
	return l.links.flush()
}

// Peek implements transport.Link.
func (l *Link) Peek(sig *plan.Signature, _ transport.Mode, bytes int) (unsafe.Pointer, error) {
	if bytes >= 2*stripe || l.oneWay != nil && bytes > 0 {
		return l.reassemble(sig, bytes)
	}
	if err := l.expectMessage(); err != nil {
		return nil, err
	}
	for l.canReceive() {
		missing := headerSize + bytes
		if l.parse() {
			if err := l.checkHeader(sig, bytes); err != nil {
				return nil, err
			}
			if l.in.buffered() >= bytes {
				return unsafe.Pointer(unsafe.SliceData(l.in.buffer[l.in.from:])), nil
			}
			missing = bytes
		}
		if l.receiveErr != nil || !l.fill(missing) {
			break
		}
	}
	return nil, l.receiveErr
}

// reassemble is Peek for a message that may have several frames.
func (l *Link) reassemble(sig *plan.Signature, bytes int) (unsafe.Pointer, error) {
	if len(l.reassembly) < bytes {
		l.reassembly = make([]byte, bytes)
	}
	data := unsafe.Pointer(&l.reassembly[0])
	if received, err := l.Receive(sig, data, bytes); !received {
		return nil, err
	}
	return data, nil
}

// Release implements transport.Link. A reassembled message has left the socket's buffer already.
func (l *Link) Release(transport.Mode) {
	if l.parsed {
		l.in.from += l.header.length
		l.endFrame()
	}
}

// endFrame moves on to the socket that the frame has named for the next one.
func (l *Link) endFrame() {
	l.links.counters.AddSocketBytes(l.peer, l.header.length)
	if l.oneWay != nil {
		l.oneWay.took(&l.header, l.inIndex)
	}
	l.in.framesReceived++
	l.parsed = false
	if l.header.next == l.inIndex {
		return
	}
	l.inIndex = l.header.next
	l.in = l.all[l.inIndex].Load()
	if l.in != nil && !l.in.open() {
		l.in = nil
	}
}

// Receive implements transport.InPlaceReceiver. The kernel writes a large message straight to dst.
func (l *Link) Receive(sig *plan.Signature, dst unsafe.Pointer, bytes int) (received bool, err error) {
	if err := l.expectMessage(); err != nil {
		return false, err
	}
	message, have := unsafe.Slice((*byte)(dst), bytes), &l.partial
	for l.canReceive() {
		rest := message[have.bytes:]
		if l.parse() {
			if err := l.checkHeader(sig, len(rest)); err != nil {
				return false, err
			}
			if l.takeBuffered(rest) {
				if have.bytes < bytes {
					continue
				}
				*have = partialMessage{}
				return true, nil
			}
		}
		if l.receiveErr != nil || !l.readFrame(rest) {
			break
		}
	}
	return false, l.receiveErr
}

// takeBuffered moves the buffered part of a parsed frame to rest, which is all that its message lacked
// before that frame. It reports whether the frame is then whole, and ends it if so.
func (l *Link) takeBuffered(rest []byte) (whole bool) {
	s, have, length := l.in, &l.partial, l.header.length
	n := copy(rest[have.frameBytes:length], s.buffer[s.from:s.to])
	s.from += n
	have.frameBytes += n
	if have.frameBytes < length {
		return false
	}
	*have = partialMessage{frames: have.frames + 1, bytes: have.bytes + length}
	l.endFrame()
	return true
}

// readFrame reads more of the current frame, and reports whether any came. rest is as for takeBuffered.
func (l *Link) readFrame(rest []byte) bool {
	s, have := l.in, &l.partial
	var head, data []byte // These are where the frame's missing parts go.
	if l.parsed {
		data = rest[have.frameBytes:l.header.length]
	} else {
		head = s.space(headerSize)[:headerSize-s.buffered()]
		data = rest[:l.shortestFrame(len(rest))]
	}
	if int64(len(data)) < tuning.CoalesceBelow.Value() {
		return l.fill(len(head) + len(data))
	}
	n := l.read(head, data)
	s.to += min(n, len(head))
	have.frameBytes += max(n-len(head), 0)
	return n > 0
}

// shortestFrame returns how much data the next frame is sure to have, if its message lacks so many bytes.
func (l *Link) shortestFrame(missing int) int {
	switch {
	case l.oneWay != nil && l.partial.frames == 0:
		return 0 // An empty frame may move the message to another socket.
	case missing >= 2*stripe:
		return stripe
	}
	return missing
}
