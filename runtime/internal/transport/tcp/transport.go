package tcp

import (
	"maps"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/observe/linkhealth"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Transport implements transport.Transport, HostNetwork and SocketReader, and control.SocketHandler for a rank's remote peers.
// Its sockets are dialled at the control plane's port, so it has no listener of its own.
type Transport struct {
	socketsPerPeer int

	// Start writes these two.
	control transport.Control
	peers   []transport.Peer

	stalls stallDetector

	mu   sync.Mutex
	open map[uint64]*Endpoint
	idle map[idleKey]*socket
	// parked has the parked endpoints that have not been claimed, oldest first. expiring says that expire is running.
	parked   []*Endpoint
	expiring bool
}

// socketName names a socket among those between two ranks. It is the hello of a dial.
type socketName struct {
	Endpoint uint64            `json:"endpoint"`
	Channel  transport.Channel `json:"channel"`
	Index    int               `json:"index"`
}

// peerSocket names a socket among all of this rank's.
type peerSocket struct {
	socketName
	peer int // world rank
}

// New returns a transport that spreads large messages to another machine over so many sockets.
func New(socketsPerPeer int) *Transport {
	t := &Transport{socketsPerPeer: socketsPerPeer, open: map[uint64]*Endpoint{}, idle: map[idleKey]*socket{}}
	t.stalls = stallDetector{transport: t, lastPong: map[int]uint64{}}
	return t
}

// Class implements transport.Transport.
func (*Transport) Class() tuning.Link { return tuning.TCP }

// Descriptor implements transport.Transport. The control plane knows the addresses.
func (*Transport) Descriptor() []byte { return nil }

// Start implements transport.Transport.
func (t *Transport) Start(c transport.Control, _ int, peers []transport.Peer) error {
	t.control, t.peers = c, peers
	return nil
}

// Reaches implements transport.Transport.
func (t *Transport) Reaches(peer int) bool { return !t.peers[peer].Local }

// ReachesAllHosts implements transport.HostNetwork.
func (*Transport) ReachesAllHosts() bool { return true }

// Open implements transport.Transport.
func (t *Transport) Open(config transport.Config) transport.Endpoint {
	e := newEndpoint(t, config)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[config.ID] = e
	return e
}

func (t *Transport) endpoints() []*Endpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.open))
}

// endpoint returns the open endpoint with an ID, or nil.
func (t *Transport) endpoint(id uint64) *Endpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[id]
}

// AcceptSocket implements control.SocketHandler.
func (t *Transport) AcceptSocket(hello control.Message) (*control.Pairing, control.Settle) {
	var name socketName
	if !hello.Decode(&name) || name.Channel < 0 || name.Channel >= transport.Channels || name.Index < 0 || name.Index >= maxSockets {
		return nil, nil
	}
	e := t.endpoint(name.Endpoint)
	if e == nil {
		return nil, nil
	}
	rank, isPeer := e.ranks[hello.From]
	e.mu.Lock()
	defer e.mu.Unlock()
	// A collective that dials a parked endpoint ends with the notice of the close, which says more than a refusal.
	if !isPeer || e.parks && name.Channel == transport.PointToPoint {
		return nil, nil
	}
	l := e.links[name.Channel].links[rank]
	s := l.socket(name.Index)
	return &s.pairing, l.expect(s)
}

// Receive implements transport.Transport.
func (t *Transport) Receive(m control.Message) {
	var body stallMessage
	if !m.Fenced && m.Decode(&body) {
		t.stalls.receive(m.From, body)
	}
}

// PeerClosed implements transport.Transport.
func (t *Transport) PeerClosed(peer int, id uint64) {
	if e := t.endpoint(id); e != nil {
		e.eachOpenTo(peer, func(_ *Link, _ int, s *socket) { absorb(s.fd) })
	}
}

// PeerGone implements transport.Transport. A fenced peer will never close its sockets, so they are
// severed. What any other has sent is absorbed, since its own kernel would give up on that within minutes.
func (t *Transport) PeerGone(peer int, how transport.Exit) {
	action := absorb
	if how == transport.Fenced {
		action = sever
	}
	for _, e := range t.endpoints() {
		e.eachOpenTo(peer, func(_ *Link, _ int, s *socket) { action(s.fd) })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeIdle(func(key idleKey) bool { return key.peer == peer })
}

// ReadSockets implements transport.SocketReader.
func (t *Transport) ReadSockets() (readings []linkhealth.SocketStats) {
	for _, e := range t.endpoints() {
		e.eachOpen(func(l *Link, _ int, s *socket) { readings = appendStats(readings, s, e.config.WorldRanks[l.peer]) })
	}
	return readings
}

// Close implements transport.Transport. The endpoints have closed all sockets, the parked ones when the control plane closed.
func (*Transport) Close() {}
