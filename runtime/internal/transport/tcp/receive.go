package tcp

import (
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// attach gives a reader the socket with an index, and reports whether it can read frames there.
func (l *Link) attach(r *frameReader, index int) bool {
	if r.socket == nil && l.receiveErr == nil {
		s := l.all[index].Load()
		if s == nil || !s.settled.Load() {
			return false
		}
		r.socket, l.receiveErr = s, l.lost(s.failure)
	}
	if l.receiveErr != nil {
		return false
	}
	if r.socket.marker != nil {
		r.skipToMarker()
		l.collect(r)
	}
	return r.socket.marker == nil
}

// collect follows a reader's work. It records an error, or that Sleep must watch the socket because nothing came.
func (l *Link) collect(r *frameReader) {
	ls, s := l.links, r.socket
	if r.err != nil && l.receiveErr == nil {
		l.receiveErr = l.lost(r.err)
	}
	if r.starved && !s.wanted {
		s.wanted = true
		ls.wanted = append(ls.wanted, s)
	}
	ls.moved = ls.moved || r.moved
	r.moved, r.starved = false, false
}

// readHeader is frameReader.readHeader for the first frame of the next message.
func (l *Link) readHeader(with expectation) bool {
	if !l.attach(&l.in, l.inIndex) {
		return false
	}
	parsed := l.in.readHeader(with)
	l.collect(&l.in)
	return parsed
}

// Next implements transport.Link.
func (l *Link) Next() (*plan.Signature, error) {
	if !l.readHeader(expectation{}) {
		return nil, l.receiveErr
	}
	return &l.in.header.signature, nil
}

// beginMessage reads and checks the header of a message's first frame, and returns how many frames the message has.
// That is 0 until the header has come.
func (l *Link) beginMessage(sig *plan.Signature, bytes int, with expectation) (frames int, err error) {
	if err := l.expectMessage(); err != nil {
		return 0, err
	}
	for l.readHeader(with) {
		h := &l.in.header
		switch {
		case h.signature != *sig:
			return 0, &transport.Mismatch{Peer: l.peer, Got: h.signature, Want: *sig}
		case h.length == bytes:
			return 1, nil
		case h.length == 0 && l.oneWay != nil:
			l.endMessage(1) // The message follows on another socket.
			continue
		}
		frames = countStripes(bytes, h.length)
		if frames > 0 && l.inIndex+frames <= maxSockets {
			return frames, nil
		}
		l.receiveErr = l.lost(fmt.Errorf("it sent a frame of %d bytes in place of %d", h.length, bytes))
	}
	return 0, l.receiveErr
}

// expectMessage connects, and sends what this rank has held back, because the peer may be waiting for that.
func (l *Link) expectMessage() error {
	if s := l.in.socket; s == nil {
		l.connect(0)
	} else if l.in.parsed || s.buffered() >= headerSize {
		return nil
	}
	return l.links.flush()
}

// Peek implements transport.Link.
func (l *Link) Peek(sig *plan.Signature, _ transport.Mode, bytes int) (unsafe.Pointer, error) {
	if bytes >= 2*stripe {
		return l.reassemble(sig, bytes)
	}
	if frames, err := l.beginMessage(sig, bytes, expectation{buffered: bytes}); frames == 0 {
		return nil, err
	}
	whole := l.in.bufferData()
	l.collect(&l.in)
	if !whole {
		return nil, l.receiveErr
	}
	s := l.in.socket
	return unsafe.Pointer(unsafe.SliceData(s.buffer[s.from:])), nil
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
	if l.in.parsed {
		l.in.socket.from += l.in.header.length
		l.endMessage(1)
	}
}

// endMessage follows a message of so many frames, and moves on to the socket that it has named for the next one.
func (l *Link) endMessage(frames int) {
	if l.oneWay != nil {
		l.oneWay.took(&l.in.header, l.inIndex)
	}
	for i := range frames {
		r := l.reader(i)
		l.links.counters.AddSocketBytes(l.peer, r.header.length)
		r.socket.framesReceived++
		r.parsed, r.filled = false, 0
		if i > 0 {
			r.socket = nil
		}
	}
	if next := l.in.header.next; next != l.inIndex {
		l.inIndex, l.in.socket = next, nil
	}
}

// reader returns that of one of the present message's frames.
func (l *Link) reader(frame int) *frameReader {
	if frame == 0 {
		return &l.in
	}
	if l.further == nil {
		l.further = new([maxStripes - 1]frameReader)
	}
	return &l.further[frame-1]
}

// Receive implements transport.InPlaceReceiver. The kernel writes a large message straight to dst.
func (l *Link) Receive(sig *plan.Signature, dst unsafe.Pointer, bytes int) (received bool, err error) {
	message := unsafe.Slice((*byte)(dst), bytes)
	var with expectation
	// Otherwise the first frame may be a stripe, or an empty one that moves the message to another socket.
	if bytes < 2*stripe && l.oneWay == nil {
		with.data = message
	}
	frames, err := l.beginMessage(sig, bytes, with)
	if frames == 0 {
		return false, err
	}
	if !l.readFrames(message, frames) {
		return false, l.receiveErr
	}
	l.endMessage(frames)
	return true, nil
}

// readFrames follows beginMessage. It reads what has come of each frame, and reports whether all are whole.
func (l *Link) readFrames(message []byte, frames int) bool {
	job, missing := &l.links.reading, 0
	for i := range frames {
		r := l.reader(i)
		if r.isWhole() {
			continue
		}
		missing++
		if l.attach(r, l.inIndex+i) {
			job.add(r, l.in.header, stripeOf(message, i, frames))
		}
	}
	team.Run(job, l.links.partsFor(len(message), job.count))
	for i := range job.count {
		f := &job.frames[i]
		l.collect(f.reader)
		if f.reader.isWhole() {
			missing--
		}
		*f = frameToRead{}
	}
	job.count = 0
	return missing == 0 && l.receiveErr == nil
}

// readJob reads frames of one message, each from its own socket. It implements team.Job.
type readJob struct {
	frames [maxStripes]frameToRead
	count  int
}

type frameToRead struct {
	reader *frameReader
	want   header
	data   []byte
}

// add adds a frame, whose header must be like the message's first. It gives the socket its buffer, so that RunPart need not.
func (j *readJob) add(r *frameReader, first header, data []byte) {
	if r.socket.buffer == nil {
		r.socket.space(headerSize)
	}
	first.length = len(data)
	j.frames[j.count] = frameToRead{r, first, data}
	j.count++
}

// RunPart implements team.Job.
func (j *readJob) RunPart(index, parts int) {
	for i := index; i < j.count; i += parts {
		f := &j.frames[i]
		switch r := f.reader; {
		case !r.readHeader(expectation{data: f.data}):
		case r.header != f.want:
			r.err = errStrayStripe
		default:
			r.readData(f.data)
		}
	}
}
