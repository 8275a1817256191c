package tcp

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// maxBacklog is the bytes that a link keeps for the kernel before a sender has
// to wait. It holds a queue of the largest messages, and all that a plan with
// stages has on the way.
var maxBacklog = 2 * int(tuning.Depth.Value()) * maxData

func (l *Link) unsent() (bytes int) {
	for _, s := range l.used {
		bytes += s.unsent()
	}
	return bytes
}

// flush gives the kernel what it will take, and reports whether it took any.
func (l *Link) flush() (moved bool) {
	for _, s := range l.used {
		if s.unsent() > 0 && l.sendErr == nil {
			n, err := s.write(nil)
			moved = moved || n > 0
			l.sendErr = l.lost(err)
		}
	}
	return moved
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
		if l.sendErr = l.lost(s.failure); l.sendErr == nil {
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

// HasRoom reports whether the link is connected and the kernel has all that was sent, or Put would fail.
func (l *Link) HasRoom() bool {
	if !l.canSend() {
		return false
	}
	l.flush()
	l.catchUp()
	return l.sendErr != nil || l.unsent() == 0
}

// Err returns why the link can send no more, or nil.
func (l *Link) Err() error { return l.sendErr }

func (l *Link) awaitRoom() error {
	for turn := 0; !l.canSend() || l.sendErr == nil && l.unsent() >= maxBacklog; turn++ {
		if err := l.links.pauser.Pause(l.peer, turn); err != nil {
			return err
		}
	}
	return l.sendErr
}

// Reserve implements transport.Link.
func (l *Link) Reserve(transport.Mode) (unsafe.Pointer, error) {
	if l.stage == nil {
		l.stage = make([]byte, maxData)
	}
	return unsafe.Pointer(&l.stage[0]), l.awaitRoom()
}

// Send implements transport.Link. An error shows at the next flush.
func (l *Link) Send(sig *plan.Signature, _ transport.Mode, bytes int) { l.send(sig, l.stage[:bytes]) }

// Put implements transport.Link. It copies only a small message, to be written
// with the next ones, or what the kernel has no room for.
func (l *Link) Put(sig *plan.Signature, _ transport.Mode, src unsafe.Pointer, bytes int) error {
	if err := l.awaitRoom(); err != nil {
		return err
	}
	l.send(sig, unsafe.Slice((*byte)(src), bytes))
	return l.sendErr
}

// send spreads a large message over the sockets, so that all are busy at once.
// Were they to take turns, a kernel that paces would slow each to its share.
func (l *Link) send(sig *plan.Signature, data []byte) {
	l.links.tally.AddSocketBytes(l.peer, len(data))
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
	if l.links.frame = head; l.sendErr == nil {
		l.sendErr = l.lost(err)
	}
	if (small || s.tls != nil) && s.unsent() >= stripe {
		l.flush()
	}
	if !l.dirty && (s.unsent() > 0 || l.sendErr != nil) {
		l.dirty, l.links.dirty = true, append(l.links.dirty, l)
	}
}
