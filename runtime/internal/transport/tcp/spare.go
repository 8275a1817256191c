package tcp

import (
	"bytes"
	"encoding/binary"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// A Spare is a healthy socket that has outlived its links, perhaps in the middle
// of a frame. If both ends adopt it, each sends a fence, and drops all that comes before the other's.
type Spare struct {
	Rank, Index int
	socket      *socket
}

// Origin is the same at both ends of a socket, and names the links that made it.
func (s Spare) Origin() uint64 { return s.socket.origin }

// Close is for a spare that is not adopted.
func (s Spare) Close() { release(s.socket.fd) }

// Bequeath takes the healthy sockets out of links that will be closed next. id names the links.
func (ls *Links) Bequeath(id uint64) (spares []Spare) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for rank, l := range ls.links {
		for i := 0; l != nil && l.sendErr == nil && l.receiveErr == nil && i < MaxSockets; i++ {
			if s := l.all[i].Load(); s != nil && s.open() && established(s.fd) {
				if l.all[i].Store(nil); s.origin == 0 {
					s.origin = id
				}
				spares = append(spares, Spare{rank, i, s})
			}
		}
	}
	return spares
}

// Adopt comes before any use of the links, which id names.
func (ls *Links) Adopt(spare Spare, id uint64) {
	s := spare.socket
	s.dialled, s.wanted, s.watched, s.writing, s.fence = true, false, false, false, nil
	for word := range uint64(headerSize / 8) {
		s.fence = binary.LittleEndian.AppendUint64(s.fence, plan.Digest(id, word))
	}
	// It goes out with the first message. Until then, the peer may not be reading.
	if s.tls == nil {
		s.enqueue(s.fence)
	} else {
		_, _ = s.tls.Write(s.fence) // an error comes again
	}
	ls.links[spare.Rank].all[spare.Index].Store(s)
}

// passFence drops what has come before the fence, and reports whether that has come too.
func (l *Link) passFence() bool {
	for s := l.in; ; {
		if at := bytes.Index(s.buffer[s.from:s.to], s.fence); at >= 0 {
			s.from, s.fence = s.from+at+len(s.fence), nil
			return true
		}
		if s.from = max(s.from, s.to-len(s.fence)); !l.fill(stripe) {
			return false
		}
	}
}
