package control

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Network is how a mesh reaches its remote peers. It is safe from any goroutine.
type Network interface {
	// Dial returns a new authenticated connection to a peer.
	Dial(ctx context.Context, peer int) (*Conn, error)
	// Machine is the same for ranks that share a network stack.
	Machine(rank int) int
	// Close stops listening, and waits for the calls of Mesh.Accept that are in progress.
	Close()
}

// Monitor is the failure detector, as a mesh sees it. The mesh calls it from any goroutine, with no lock held.
type Monitor interface {
	// Heard reports a sign of life from a peer's machine.
	Heard(peer int)
	// Connected reports the first connection to a remote peer.
	Connected(peer int)
	// Disconnected reports that a peer will send nothing more. For a local peer it may block until
	// the mesh closes, and exited is closed if the peer's process is seen to exit.
	Disconnected(peer int, cause error, exited <-chan struct{})
	// Evicted reports that a peer has refused this rank as voted out.
	Evicted()
	// Failed reports a call of Topic.Fail.
	Failed(code errcode.Code, why string)

	// IsActive reports whether this rank still takes part in the job, and so answers probes.
	IsActive() bool
	// NodeTimeout returns the time after which a silent peer counts as dead, or 0 for
	// never, and the time between heartbeats.
	NodeTimeout() (timeout, heartbeat time.Duration)
	// Watch has the detector monitor a peer until it answers.
	Watch(peer int)
	// Answers reports whether a watched peer has lately answered this rank or an indirect probe.
	Answers(peer int) bool
}

// MessageConn is the part of a Conn that carries a mesh's messages.
type MessageConn interface {
	Post(message any)
	Posted() bool
	SendFile(message any, file File) error
	ReceiveFile(message any) (File, error)
	Close()
}

// MeshConfig is what init has gathered for a mesh.
type MeshConfig struct {
	Rank int
	// Local has a connection to each local peer, by world rank, and nil at all other ranks.
	Local []*Conn
	// Network is nil if all peers are local.
	Network Network
	// Retries is how often a dial is repeated after the peer's listener has hung up.
	Retries int
	// Wrap, if not nil, is applied to each control connection, and to the handshakes of its dials and of probes.
	Wrap func(peer int, c MessageConn) MessageConn
}

// Mesh is one rank's control connections to the other ranks of its init, which it numbers by world rank.
//
// Local peers are connected from the start, by Unix sockets. A remote peer is connected by TCP when
// either end first needs it, and again whenever that connection breaks. Messages to one peer arrive
// once and in order, whatever their topics, until the peer is reported as disconnected.
// All methods are safe from any goroutine unless they say otherwise.
type Mesh struct {
	config MeshConfig
	peers  []*peerState // by world rank

	// These two are written only before Start.
	handlers map[string]Handler
	monitor  Monitor

	// persistent is set once init is over, which has a time limit of its own for dials.
	persistent atomic.Bool

	running    context.Context
	stop       context.CancelFunc
	spawning   sync.Mutex // orders new goroutines and stop
	goroutines sync.WaitGroup
}

// peerState is what a mesh knows of one rank. At most one of local and remote is set, and neither for the rank itself.
type peerState struct {
	local  MessageConn
	remote *remotePeer

	fenced, evicted atomic.Bool
}

// NewMesh takes over the connections and the network. Nothing is read from them until Start.
func NewMesh(config MeshConfig) *Mesh {
	m := &Mesh{config: config, handlers: map[string]Handler{}}
	m.running, m.stop = context.WithCancel(context.Background())
	for rank, conn := range config.Local {
		p := new(peerState)
		if conn != nil {
			p.local = m.wrap(rank, conn)
		} else if rank != config.Rank {
			p.remote = newRemotePeer(m, rank)
		}
		m.peers = append(m.peers, p)
	}
	return m
}

func (m *Mesh) wrap(peer int, conn *Conn) MessageConn {
	if m.config.Wrap == nil {
		return conn
	}
	return m.config.Wrap(peer, conn)
}

// Start begins to deliver messages. It comes after every Register, and before any other use of the mesh.
func (m *Mesh) Start(monitor Monitor) {
	m.monitor = monitor
	for rank, p := range m.peers {
		if p.local != nil {
			m.Go(func() { m.serveLocal(rank) })
		}
	}
}

// EndInit makes all later dials outlast an outage of the network. See dialPersistently.
func (m *Mesh) EndInit() { m.persistent.Store(true) }

// Rank returns this rank's world rank.
func (m *Mesh) Rank() int { return m.config.Rank }

// Size returns the number of ranks.
func (m *Mesh) Size() int { return len(m.peers) }

// IsRemote reports whether a number is the world rank of a peer that is reached by TCP.
func (m *Mesh) IsRemote(peer int) bool {
	return peer >= 0 && peer < len(m.peers) && m.peers[peer].remote != nil
}

// Machine is the same for ranks that share a network stack, whatever their GOCCL_HOST_ID.
func (m *Mesh) Machine(rank int) int {
	if m.config.Network == nil {
		return 0
	}
	return m.config.Network.Machine(rank)
}

// Context ends when the mesh closes.
func (m *Mesh) Context() context.Context { return m.running }

// Go runs f on a goroutine that Close waits for. It reports false, and does not run f, if the mesh has closed.
func (m *Mesh) Go(f func()) bool {
	m.spawning.Lock()
	defer m.spawning.Unlock()
	if m.running.Err() != nil {
		return false
	}
	m.goroutines.Go(f)
	return true
}

// Connect starts to connect to a peer in the background, unless that has been done.
func (m *Mesh) Connect(peer int) {
	if r := m.peers[peer].remote; r != nil {
		r.connect()
	}
}

// AwaitConnected connects to the remote peers at once. It returns a peer that could not be reached, and why.
// If ctx ends first, all dials to that peer end for good, whoever has started them.
// The dials to the other peers go on, since one that is given up early would turn its peer away.
func (m *Mesh) AwaitConnected(ctx context.Context, peers []int) (peer int, err error) {
	for _, peer := range peers {
		m.Connect(peer)
	}
	for _, peer := range peers {
		if err := m.peers[peer].remote.await(ctx); err != nil {
			return peer, err
		}
	}
	return 0, nil
}

// NeverConnected reports whether a peer is remote, and its first connection has been neither made nor given up.
func (m *Mesh) NeverConnected(peer int) bool {
	r := m.peers[peer].remote
	return r != nil && r.settled.Err() == nil
}

// IsDialling reports whether a peer is remote and has no connection, though it may yet get one.
func (m *Mesh) IsDialling(peer int) bool {
	r := m.peers[peer].remote
	return r != nil && r.isDialling()
}

// Reconnect replaces the connection to a remote peer, if there is one.
func (m *Mesh) Reconnect(peer int, cause error) { m.peers[peer].remote.reconnect(nil, cause) }

// Fence marks a peer that may still be running as given up. All dials to it end, and Flush no
// longer waits for it. An open connection stays, since the peer's votes still count.
func (m *Mesh) Fence(peer int) {
	p := m.peers[peer]
	p.fenced.Store(true)
	if p.remote != nil {
		p.remote.endDials(nil)
	}
}

// Evict answers every later dial of a peer with the verdict that it has been voted out.
func (m *Mesh) Evict(peer int) { m.peers[peer].evicted.Store(true) }

// Disconnect ends the connection to a remote peer for good, once what was posted has been written.
// The monitor is not told.
func (m *Mesh) Disconnect(peer int) {
	if r := m.peers[peer].remote; r != nil {
		r.disconnect()
	}
}

// isGone reports whether a remote peer has been given up, for any reason.
func (m *Mesh) isGone(peer int) bool {
	p := m.peers[peer]
	return p.fenced.Load() || p.remote.failure() != nil
}

// Flush waits, for at most limit, until the kernel has all that was posted.
// It does not wait for fenced peers, nor for those in skip.
func (m *Mesh) Flush(limit time.Duration, skip ...int) {
	stopwatch.Poll(limit, func() bool {
		for rank, p := range m.peers {
			if !p.posted() && !p.fenced.Load() && !slices.Contains(skip, rank) {
				return false
			}
		}
		return true
	})
}

func (p *peerState) posted() bool {
	switch {
	case p.local != nil:
		return p.local.Posted()
	case p.remote != nil:
		return p.remote.posted()
	}
	return true
}

// Close stops listening, ends all connections, and waits for the goroutines of Go. It must not be called from one of those.
func (m *Mesh) Close() {
	m.spawning.Lock()
	m.stop()
	m.spawning.Unlock()
	if m.config.Network != nil {
		m.config.Network.Close()
	}
	for _, p := range m.peers {
		if p.local != nil {
			p.local.Close()
		}
	}
	m.goroutines.Wait()
}

// serveLocal delivers a local peer's messages, and watches its process.
func (m *Mesh) serveLocal(peer int) {
	exited := make(chan struct{})
	watching, stopWatching := context.WithCancel(m.running)
	defer stopWatching()
	m.Go(func() { m.config.Local[peer].watchProcess(watching, exited) })
	m.monitor.Disconnected(peer, m.read(peer, m.peers[peer].local), exited)
}

// read delivers the messages of one connection, and returns what ended it.
func (m *Mesh) read(peer int, conn MessageConn) error {
	defer context.AfterFunc(m.running, conn.Close)()
	remote := m.peers[peer].remote
	for {
		var e envelope
		file, err := conn.ReceiveFile(&e)
		if err != nil {
			return err
		}
		m.monitor.Heard(peer)
		message := Message{From: peer, File: file, Fenced: m.peers[peer].fenced.Load(), body: e.Body}
		isNew := remote == nil || remote.acknowledge(&e)
		if handler := m.handlers[e.Topic]; isNew && handler != nil {
			handler.Receive(message)
		} else {
			message.Discard()
		}
	}
}
