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
}

// socketName names a socket among those between two ranks. It is the hello of a dial.
type socketName struct {
	Endpoint uint64            `json:"endpoint"`
	Channel  transport.Channel `json:"channel"`
	Index    int               `json:"index"`
}

// New returns a transport that spreads large messages to another machine over so many sockets.
func New(socketsPerPeer int) *Transport {
	t := &Transport{socketsPerPeer: socketsPerPeer, open: map[uint64]*Endpoint{}, idle: map[idleKey]*socket{}}
	t.stalls.transport = t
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

// member returns an open endpoint and a peer's rank in it, or nil unless the endpoint has links to the peer.
func (t *Transport) member(id uint64, peer int) (*Endpoint, int) {
	t.mu.Lock()
	e := t.open[id]
	t.mu.Unlock()
	if e == nil {
		return nil, 0
	}
	rank, ok := e.ranks[peer]
	if !ok {
		return nil, 0
	}
	return e, rank
}

// linkOf returns the link of a socket that a peer has named, or nil if there is no such socket.
func (t *Transport) linkOf(peer int, name socketName) *Link {
	e, rank := t.member(name.Endpoint, peer)
	if e == nil || name.Channel < 0 || name.Channel >= transport.Channels || name.Index < 0 || name.Index >= maxSockets {
		return nil
	}
	return e.links[name.Channel].links[rank]
}

// AcceptSocket implements control.SocketHandler.
func (t *Transport) AcceptSocket(hello control.Message) (*control.Pairing, control.Settle) {
	var name socketName
	if !hello.Decode(&name) {
		return nil, nil
	}
	l := t.linkOf(hello.From, name)
	if l == nil {
		return nil, nil
	}
	t.stalls.start()
	return l.accept(name.Index)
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
	if e, rank := t.member(id, peer); e != nil {
		e.eachOpenTo(rank, absorb)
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
		if rank, ok := e.ranks[peer]; ok {
			e.eachOpenTo(rank, action)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeIdle(func(key idleKey) bool { return key.peer == peer })
}

// ReadSockets implements transport.SocketReader.
func (t *Transport) ReadSockets() (readings []linkhealth.SocketStats) {
	for _, e := range t.endpoints() {
		for _, ls := range e.links {
			readings = ls.inspect(readings, e.config.WorldRanks)
		}
	}
	return readings
}

// Close implements transport.Transport. The endpoints have closed all sockets.
func (*Transport) Close() {}
