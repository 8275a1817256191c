package tcp

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// maxBacklog is the bytes that a link keeps for the kernel before a sender has to wait.
var maxBacklog = transport.RemoteDepth * maxData

func (l *Link) unsent() (bytes int) {
	for _, s := range l.used {
		bytes += s.unsent()
	}
	return bytes
}

// flush gives the kernel what it will take of the backlog.
func (l *Link) flush() {
	for _, s := range l.used {
		if s.unsent() > 0 && l.sendErr == nil {
			n, err := s.write(nil)
			l.links.moved = l.links.moved || n > 0
			l.sendErr = l.lost(err)
		}
	}
}

// canSend starts to connect if need be, and reports whether there are the sockets that any message needs, or an error.
func (l *Link) canSend() bool {
	needed := 1
	if l.oneWay != nil {
		needed = 2
	}
	for len(l.used) < needed && l.sendErr == nil {
		s := l.connect(l.indexOf(len(l.used)))
		l.connect(l.indexOf(needed - 1))
		if !s.settled.Load() {
			return false
		}
		l.sendErr = l.lost(s.failure)
		if l.sendErr == nil {
			l.used = append(l.used, s)
		}
	}
	return true
}

// indexOf converts an index into l.used to the index that both ends know the socket by.
func (l *Link) indexOf(used int) int {
	if l.oneWay == nil || used == 0 {
		return used
	}
	return l.oneWay.first + used - 1
}

// Capacity implements transport.Link.
func (*Link) Capacity(transport.Mode) int { return maxData }

// Flush implements transport.Connection.
func (l *Link) Flush() (flushed bool, err error) {
	if !l.canSend() {
		return false, nil
	}
	l.flush()
	l.awaitLastWrites()
	return l.sendErr == nil && l.unsent() == 0, l.sendErr
}

// Break implements transport.Connection.
func (l *Link) Break() {
	for i := range l.all {
		if s := l.all[i].Load(); s != nil && s.open() {
			sever(s.fd)
		}
	}
}

// hasRoom reports whether the link is connected and its backlog can take another message.
func (l *Link) hasRoom() bool { return l.canSend() && l.sendErr == nil && l.unsent() < maxBacklog }

// Reserve implements transport.Link.
func (l *Link) Reserve(transport.Mode) (unsafe.Pointer, error) {
	if !l.hasRoom() {
		return nil, l.sendErr
	}
	if l.staging == nil {
		l.staging = make([]byte, maxData)
	}
	return unsafe.Pointer(&l.staging[0]), nil
}

// Commit implements transport.Link. An error shows at the next flush.
func (l *Link) Commit(sig *plan.Signature, _ transport.Mode, bytes int) {
	l.send(sig, l.staging[:bytes])
}

// Send implements transport.Link. It copies only a small message, to be written
// with the next ones, or what the kernel has no room for.
func (l *Link) Send(sig *plan.Signature, _ transport.Mode, src unsafe.Pointer, bytes int) (sent bool, err error) {
	if !l.hasRoom() {
		return false, l.sendErr
	}
	l.send(sig, unsafe.Slice((*byte)(src), bytes))
	return l.sendErr == nil, l.sendErr
}

// send spreads a large message over the sockets, so that all are busy at once.
// Were they to take turns, a kernel that paces would slow each to its share.
func (l *Link) send(sig *plan.Signature, data []byte) {
	l.links.counters.AddSocketBytes(l.peer, len(data))
	first := 0
	if l.oneWay != nil && !l.oneWay.shares(len(data), l.current == 0) {
		first = 1
	}
	if first != l.current {
		l.sendNext(sig, nil, first)
		if len(data) == 0 {
			return
		}
		l.flush()
	}
	stripes := l.stripes(first, len(data)/stripe)
	for i := range stripes {
		length := len(data) / (stripes - i)
		l.sendNext(sig, data[:length], first+(i+1)%stripes)
		data = data[length:]
	}
}

// stripes returns how many of the wanted sockets are connected, counting from l.used[first].
// That is at least 1. It starts to connect the next.
func (l *Link) stripes(first, wanted int) int {
	for len(l.used)-first < min(wanted, l.sockets) {
		s := l.connect(l.indexOf(len(l.used)))
		if !s.open() {
			break
		}
		l.used = append(l.used, s)
	}
	return max(min(wanted, len(l.used)-first), 1)
}

// sendNext sends a frame on the current socket, and makes l.used[next] the current one.
func (l *Link) sendNext(sig *plan.Signature, data []byte, next int) {
	head := appendHeader(l.links.frame[:0], sig, len(data), l.indexOf(next))
	if l.oneWay != nil {
		head[creditAt] = l.oneWay.taken
		if l.current == 0 {
			l.oneWay.shared(len(data))
		}
	}
	l.sendFrame(l.used[l.current], head, data)
	l.current = next
}

func (l *Link) sendFrame(s *socket, head, data []byte) {
	s.framesSent++
	small := int64(len(data)) < tuning.CoalesceBelow.Value()
	var err error
	switch {
	case s.tls == nil && small:
		s.enqueue(head)
		s.enqueue(data)
	case s.tls == nil:
		s.enqueue(head)
		_, err = s.write(data)
	case small:
		head = append(head, data...)
		_, err = s.tls.Write(head)
	default:
		if _, err = s.tls.Write(head); err == nil {
			_, err = s.tls.Write(data)
		}
	}
	l.links.frame = head
	if l.sendErr == nil {
		l.sendErr = l.lost(err)
	}
	if (small || s.tls != nil) && s.unsent() >= stripe {
		l.flush()
	}
	if !l.dirty && (s.unsent() > 0 || l.sendErr != nil) {
		l.dirty = true
		l.links.dirty = append(l.links.dirty, l)
	}
}
