// Package tcp moves data between ranks that share no memory.
//
// Each channel of each communicator has sockets of its own, made when they are
// first needed. The goroutine that makes a call does all the reading and
// writing. It never waits for the kernel to take a message, which could
// deadlock a plan: what is left over goes to a backlog, which every later wait
// works off, and which is empty when a call returns.
package tcp

import (
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Link implements transport.Link. Each frame names the socket of the next, so the
// receiver need not know how many the sender uses.
type Link struct {
	links   *Links
	peer    int
	sockets int // how many this end sends on
	// all has the sockets that either end has asked for. Whoever asks first stores it.
	all [maxSockets]atomic.Pointer[socket]
	// stalled says that one of them has been abandoned, which is then why the link ends.
	stalled atomic.Bool

	oneWay *oneWay // nil on the channel of collectives, whose messages are all received

	used    []*socket // for sending; see indexOf
	current int       // the one of those that the next frame goes on
	staging []byte    // what Reserve returns
	dirty   bool      // it is on the list of links to flush
	sendErr error

	in         *socket
	inIndex    int
	header     header
	parsed     bool // header is that of the next frame
	partial    partialMessage
	reassembly []byte // where Peek puts a message that may have several frames
	receiveErr error
}

// A Connector makes sockets in the background.
type Connector interface {
	// Connect has p paired, by dialling the peer, and then calls settle, on another goroutine.
	// It does not call settle if the peer's own dial has won.
	Connect(c transport.Channel, peer, index int, p *control.Pairing, settle control.Settle)
	// PeerExit returns why a peer has gone, or nil.
	PeerExit(peer int) *fault.Error
	// NoDescriptor is told of a socket that the peer needs and this rank cannot hold. It must not block.
	NoDescriptor(peer int, cause error)
	// Wake wakes the rank.
	Wake()
}

// Links are a rank's links on one channel of one communicator. Unless they say
// otherwise, their methods are for the channel's one user.
type Links struct {
	channel   transport.Channel
	connector Connector
	counters  *observe.LinkCounters
	links     []*Link // by rank; nil at the rank itself and at its local peers

	frame  []byte    // the header being sent
	dirty  []*Link   // that may have a backlog
	wanted []*socket // that had nothing to read, since the last Sleep
	poller poller
	moved  bool // bytes have been read or written since the last Progress

	mu     sync.Mutex // orders Close and the settling of sockets
	closed bool
}

// NewLinks takes the number of sockets to send each rank large messages on: 0
// for the rank itself and its local peers.
func NewLinks(c transport.Channel, rank int, sockets []int, connector Connector) *Links {
	ls := &Links{channel: c, connector: connector, counters: new(observe.LinkCounters), links: make([]*Link, len(sockets))}
	for peer, n := range sockets {
		if n == 0 {
			continue
		}
		l := &Link{links: ls, peer: peer, sockets: min(n, maxStripes)}
		if c == transport.PointToPoint && rank < peer {
			l.oneWay = &oneWay{first: 1, peerFirst: 1 + maxStripes}
		} else if c == transport.PointToPoint {
			l.oneWay = &oneWay{first: 1 + maxStripes, peerFirst: 1}
		}
		ls.links[peer] = l
	}
	return ls
}

// To implements transport.Links.
func (ls *Links) To(rank int) transport.Link {
	if ls.links[rank] == nil {
		return nil
	}
	return ls.links[rank]
}

func (l *Link) lost(cause error) error {
	if cause == nil {
		return nil
	}
	if l.stalled.Load() {
		cause = errStalled
	}
	return &transport.Lost{Peer: l.peer, Cause: cause}
}

// socket is safe from any goroutine.
func (l *Link) socket(index int) *socket {
	if l.all[index].Load() == nil {
		l.all[index].CompareAndSwap(nil, new(socket))
	}
	return l.all[index].Load()
}

// Connect starts to make the sockets that a message from the peer needs, if neither end has.
// A rank with no descriptor left could not accept them either, and finds that out by dialling.
func (l *Link) Connect() {
	l.connect(0)
	if l.oneWay != nil {
		l.connect(l.oneWay.peerFirst)
	}
}

func (l *Link) connect(index int) *socket {
	s := l.socket(index)
	if !s.dialled {
		s.dialled = true
		l.links.connector.Connect(l.links.channel, l.peer, index, &s.pairing, func(c *control.Conn, err error) { l.settle(s, c, err) })
	}
	return s
}

// accept is for a socket that the peer has dialled. It returns what must agree
// to it, and what then takes it over. It is safe from any goroutine.
func (l *Link) accept(index int) (*control.Pairing, control.Settle) {
	s := l.socket(index)
	return &s.pairing, func(c *control.Conn, err error) { l.settle(s, c, err) }
}

// settle is called once for each socket, with a connection or with why there is none.
func (l *Link) settle(s *socket, c *control.Conn, err error) {
	ls := l.links
	ls.mu.Lock()
	if !ls.closed {
		s.failure = err
		if err == nil {
			s.fd, s.tls, s.failure = detach(c, wire{s})
		}
		peerNeedsIt := err == nil || l.oneWay != nil && s == l.all[l.oneWay.peerFirst].Load()
		if peerNeedsIt && fault.OutOfDescriptors(s.failure) {
			ls.connector.NoDescriptor(l.peer, s.failure)
		}
		s.settled.Store(true)
	} else if err == nil {
		c.Close()
	}
	ls.mu.Unlock()
	ls.connector.Wake()
}

// eachOpenTo calls f for each open socket to a rank, while none can be closed.
func (ls *Links) eachOpenTo(rank int, f func(index int, s *socket)) {
	l := ls.links[rank]
	if l == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := 0; i < maxSockets && !ls.closed; i++ {
		if s := l.all[i].Load(); s != nil && s.open() {
			f(i, s)
		}
	}
}

// eachOpen is eachOpenTo for all ranks.
func (ls *Links) eachOpen(f func(rank, index int, s *socket)) {
	for rank := range ls.links {
		ls.eachOpenTo(rank, func(index int, s *socket) { f(rank, index, s) })
	}
}

// Close ends all sockets. The kernel still delivers what it has taken.
func (ls *Links) Close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return
	}
	ls.closed = true
	ls.poller.close()
	for _, l := range ls.links {
		for i := 0; l != nil && i < maxSockets; i++ {
			if s := l.all[i].Load(); s != nil && s.open() {
				release(s.fd)
			}
		}
	}
}
