package tcp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

var errStalled = errors.New("its packets vanish, though the ranks reach each other by other connections")

// stallDetector ends a socket whose packets vanish while its peer can be reached, as when a firewall has forgotten
// the connection or one of several paths is down. Heartbeats use another connection, and cannot show that.
type stallDetector struct {
	transport *Transport
	started   sync.Once
	lastPing  uint64 // Only the detector's goroutine uses it.

	mu       sync.Mutex
	lastPong map[int]uint64 // by world rank; a peer answers pings in order
}

// stallMessage is one of three control messages: a ping, its answer, or the request to end a stalled socket.
type stallMessage struct {
	Ping    uint64      `json:"ping,omitempty"`
	Pong    uint64      `json:"pong,omitempty"`
	Stalled *socketName `json:"stalled,omitempty"`
}

// stall is the state of a socket whose packets have gone unanswered. It is forgotten as soon as one is answered.
type stall struct {
	// watch runs while the peer answers pings, and tries is the socket's count of retransmissions when it started.
	watch stopwatch.Watch
	tries int
	// ping is the number of the last ping, or 0. pingedAt is when it was sent, by the watch.
	ping     uint64
	pingedAt time.Duration
}

// retransmissionsToFail keeps a connection that is merely backing off after an outage from counting as stalled.
const retransmissionsToFail = 2

// start comes before each socket is made. The first call starts the detector's goroutine.
func (d *stallDetector) start() { d.started.Do(func() { d.transport.control.Go(d.run) }) }

// run ends each socket that stays stalled for two thirds of the node timeout, so that calls know within all of it.
func (d *stallDetector) run(ctx context.Context) {
	var stalls map[peerSocket]*stall
	for {
		node, heartbeat := d.transport.control.NodeTimeout()
		pause := time.Second
		if node > 0 {
			pause = min(heartbeat, node/16)
		}
		if len(stalls) > 0 {
			pause = min(pause, stopwatch.Tick)
		}
		select {
		case <-time.After(max(pause, time.Millisecond)):
			stalls = d.check(stalls, node)
		case <-ctx.Done():
			return
		}
	}
}

// check returns the sockets that are stalled now. With the node timeout off, none counts as stalled.
func (d *stallDetector) check(before map[peerSocket]*stall, node time.Duration) map[peerSocket]*stall {
	if node == 0 {
		return nil
	}
	now := map[peerSocket]*stall{}
	for _, e := range d.transport.endpoints() {
		for id, tries := range e.unansweredSockets() {
			s := before[id]
			if s == nil || tries < s.tries {
				s = &stall{tries: tries}
			}
			exited := e.config.Owner.PeerExit(e.ranks[id.peer]) != nil
			if d.hasFailed(s, id.peer, tries, exited, node) {
				d.abandon(id)
				d.transport.control.Post(id.peer, stallMessage{Stalled: &id.socketName})
			} else {
				now[id] = s
			}
		}
	}
	return now
}

// hasFailed advances a stall. A peer that stops answering pings starts it afresh, since that is an outage.
func (d *stallDetector) hasFailed(s *stall, peer, tries int, exited bool, node time.Duration) bool {
	elapsed := s.watch.Elapsed()
	answered := exited || s.ping != 0 && d.hasAnswered(peer, s.ping)
	switch {
	case answered && elapsed >= 2*node/3 && tries >= s.tries+retransmissionsToFail:
		return true
	case answered || s.ping == 0:
		d.lastPing++
		s.ping, s.pingedAt = d.lastPing, elapsed
		d.transport.control.Post(peer, stallMessage{Ping: s.ping})
	case elapsed-s.pingedAt > node/5:
		*s = stall{tries: tries, ping: s.ping, pingedAt: -node}
		d.transport.control.Watch(peer)
	}
	return false
}

func (d *stallDetector) hasAnswered(peer int, ping uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.lastPong[peer] >= ping
}

func (d *stallDetector) receive(peer int, m stallMessage) {
	switch {
	case m.Ping != 0:
		d.transport.control.Post(peer, stallMessage{Pong: m.Ping})
	case m.Stalled != nil:
		d.abandon(peerSocket{*m.Stalled, peer})
	default:
		d.mu.Lock()
		defer d.mu.Unlock()
		d.lastPong[peer] = m.Pong
	}
}

// abandon ends this rank's end of a stalled socket.
func (d *stallDetector) abandon(id peerSocket) {
	e := d.transport.endpoint(id.Endpoint)
	if e == nil {
		return
	}
	e.eachOpenTo(id.peer, func(l *Link, index int, s *socket) {
		if l.nameOf(index) == id {
			s.abandoned = true
			l.stalled.Store(true)
			sever(s.fd)
		}
	})
}

// unansweredSockets returns the sockets whose last packets the peer's kernel has not acknowledged, where the system tells.
// Each has its count of retransmissions and probes since the last answer.
func (e *Endpoint) unansweredSockets() map[peerSocket]int {
	sockets := map[peerSocket]int{}
	e.eachOpen(func(l *Link, index int, s *socket) {
		if tries := unanswered(s.fd); tries > 0 && !s.abandoned {
			sockets[l.nameOf(index)] = tries
		}
	})
	return sockets
}
