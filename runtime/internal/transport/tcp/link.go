// Package tcp moves data between ranks that share no memory.
//
// Each channel of each communicator has sockets of its own, made when they are
// first needed. The goroutine that makes a call does the reading and writing,
// and may give stripes of a long message to its team. It never waits for the
// kernel to take a message, which could deadlock a plan: what is left over goes to
// a backlog, which every later wait works off, and which is empty when a call returns.
package tcp

import (
	"context"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Link implements transport.Link. Each message names the socket of the next, and its first frame shows how many
// stripes it has, so the receiver need not know how many sockets the sender uses.
type Link struct {
	links *Links
	peer  int
	// sameMachine says that the peer shares this rank's network stack.
	sameMachine bool
	capacity    int // It is the same at both ends.
	// all has the sockets that either end has asked for. Whoever asks first stores it.
	all [maxSockets]atomic.Pointer[socket]
	// stalled says that one of them has been abandoned, which is then why the link ends.
	stalled atomic.Bool

	oneWay *oneWay // nil on the channel of collectives, whose messages are all received

	used    []*socket // for sending; see indexOf
	current int       // the one of those that the next message starts on
	staging []byte    // what Reserve returns
	dirty   bool      // it is on the list of links to flush
	sendErr error

	in         frameReader                  // of the next message's first frame
	inIndex    int                          // that frame's socket
	further    *[maxStripes - 1]frameReader // of its other stripes; nil until a message has any
	reassembly []byte                       // where Peek puts a message that may have several frames
	receiveErr error
}

// Links are a rank's links on one channel of one communicator. Unless they say
// otherwise, their methods are for the channel's one user.
type Links struct {
	channel  transport.Channel
	endpoint *Endpoint
	counters *observe.LinkCounters
	links    []*Link // by rank; nil at the rank itself and at its local peers

	leader  *team.Leader
	writing writeJob
	reading readJob

	dirty  []*Link   // that may have a backlog
	wanted []*socket // that had nothing to read, since the last Sleep
	poller poller
	moved  bool // bytes have been read or written since the last Progress
}

// oneThread is the leader of links that have not been given one. Nothing writes to it.
var oneThread team.Leader

func newLinks(e *Endpoint, c transport.Channel) *Links {
	ls := &Links{channel: c, endpoint: e, leader: &oneThread, links: make([]*Link, len(e.config.WorldRanks))}
	for worldRank, peer := range e.ranks {
		l := &Link{links: ls, peer: peer, sameMachine: e.transport.peers[worldRank].SameMachine, capacity: transport.MaxMessage}
		// Longer messages take fewer system calls. They would cost memory with many peers, and leave a real network idle during a reduction.
		if l.sameMachine && len(e.config.Others) == 1 {
			l.capacity = maxData
		}
		if c == transport.PointToPoint && e.config.Rank < peer {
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

// UseTeam implements transport.TeamUser.
func (ls *Links) UseTeam(leader *team.Leader) { ls.leader = leader }

// partsFor returns how many threads are to write or read so many frames of a message of so many bytes.
func (ls *Links) partsFor(bytes, frames int) int { return max(min(ls.leader.Parts(bytes), frames), 1) }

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
		e, name := l.links.endpoint, l.nameOf(index)
		e.transport.control.Dial(e.dials, name.peer, name.socketName, &s.pairing, l.expect(s))
	}
	return s
}

// nameOf returns the name of one of the link's sockets.
func (l *Link) nameOf(index int) peerSocket {
	config := &l.links.endpoint.config
	return peerSocket{socketName{config.ID, l.links.channel, index}, config.WorldRanks[l.peer]}
}

// expect comes before a socket is dialled or accepted, and returns what then takes its connection over. It is safe from any goroutine.
func (l *Link) expect(s *socket) control.Settle {
	l.links.endpoint.transport.stalls.start()
	return func(c *control.Conn, err error) { l.settle(s, c, err) }
}

// settle is called once for each socket, with a connection or with why there is none.
func (l *Link) settle(s *socket, c *control.Conn, err error) {
	e := l.links.endpoint
	e.mu.Lock()
	if !e.closed {
		s.failure = err
		if err == nil {
			s.fd, s.tls, s.failure = detach(c, wire{s})
		}
		if s.failure == nil && l.sameMachine {
			useReno(s.fd)
		}
		peerNeedsIt := err == nil || l.oneWay != nil && s == l.all[l.oneWay.peerFirst].Load()
		if peerNeedsIt && fault.OutOfDescriptors(s.failure) {
			// The communicator fails, or else the peer would take the end of its connection for the network's fault.
			failure := control.Unreachable(e.config.Rank, l.peer, s.failure)
			e.transport.control.Go(func(context.Context) { _ = e.config.Owner.Fail(failure) })
		}
		s.settled.Store(true)
	} else if err == nil {
		c.Close()
	}
	e.mu.Unlock()
	e.config.Owner.Wake()
}
