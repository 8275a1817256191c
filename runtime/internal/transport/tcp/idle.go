package tcp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// An idle socket is a healthy one that has outlived its view, perhaps in the middle of a frame. If both ends
// adopt it for the next view, each sends a marker, and drops all that comes before the other's.

// idleKey names an idle socket of the channel of collectives.
type idleKey struct {
	communicator uint64
	peer         int // world rank
	index        int
	origin       uint64 // the ID of the endpoint that made the socket
}

// idleNameSize is the length of idleKey.name.
const idleNameSize = 1 + 8

// name is the same at both ends of the socket.
func (k idleKey) name() []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(k.index)}, k.origin)
}

func (e *Endpoint) ownsIdle(key idleKey) bool { return key.communicator == e.config.Communicator }

// closeIdle closes some of the idle sockets. It needs t.mu.
func (t *Transport) closeIdle(which func(idleKey) bool) {
	for key, s := range t.idle {
		if which(key) {
			release(s.fd)
			delete(t.idle, key)
		}
	}
}

// KeepIdle implements transport.Reuser.
func (e *Endpoint) KeepIdle() {
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	e.eachOpen(func(l *Link, index int, s *socket) {
		if l.links.channel != transport.Collectives || l.sendErr != nil || l.receiveErr != nil || !established(s.fd) {
			return
		}
		l.all[index].Store(nil)
		s.origin = cmp.Or(s.origin, e.config.ID)
		t.idle[idleKey{e.config.Communicator, e.config.WorldRanks[l.peer], index, s.origin}] = s
	})
}

// OfferIdle implements transport.Reuser.
func (e *Endpoint) OfferIdle() map[int][]byte {
	t, offers := e.transport, map[int][]byte{}
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.idle {
		if e.ownsIdle(key) {
			offers[key.peer] = append(offers[key.peer], key.name()...)
		}
	}
	return offers
}

// AdoptIdle implements transport.Reuser.
func (e *Endpoint) AdoptIdle(offers map[int][]byte) {
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, s := range t.idle {
		rank, member := e.ranks[key.peer]
		if e.config.IsView && e.ownsIdle(key) && member && isOffered(offers[key.peer], key) {
			e.links[transport.Collectives].links[rank].adopt(key.index, s, e.config.ID)
			delete(t.idle, key)
		}
	}
	t.closeIdle(e.ownsIdle)
}

func isOffered(offer []byte, key idleKey) bool {
	for name := range slices.Chunk(offer, idleNameSize) {
		if bytes.Equal(name, key.name()) {
			return true
		}
	}
	return false
}

// adopt makes an idle socket one of the link's. The marker is derived from the ID of the link's endpoint.
func (l *Link) adopt(index int, s *socket, id uint64) {
	s.marker = nil
	for word := range uint64(headerSize / 8) {
		s.marker = binary.LittleEndian.AppendUint64(s.marker, plan.Digest(id, word))
	}
	// The marker goes out with the first message. Until then, the peer may not be reading.
	if s.tls == nil {
		s.enqueue(s.marker)
	} else {
		_, _ = s.tls.Write(s.marker) // The next write reports any error again.
	}
	l.inherit(index, s)
}

// inherit makes a socket of an earlier endpoint one of the link's.
func (l *Link) inherit(index int, s *socket) {
	s.dialled = true
	s.wanted, s.writing = false, false
	l.all[index].Store(s)
}

// skipToMarker drops what has come before the peer's marker. It clears the socket's marker once that has come too.
func (r *frameReader) skipToMarker() {
	s := r.socket
	for {
		if at := bytes.Index(s.buffer[s.from:s.to], s.marker); at >= 0 {
			s.from += at + len(s.marker)
			s.marker = nil
			return
		}
		s.from = max(s.from, s.to-len(s.marker))
		if !r.fill(stripe) {
			return
		}
	}
}
