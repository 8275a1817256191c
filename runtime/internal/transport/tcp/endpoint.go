package tcp

import (
	"cmp"
	"context"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Endpoint is a rank's links to its remote peers in one communicator or view. It implements transport.Endpoint and transport.Reuser.
type Endpoint struct {
	transport *Transport
	config    transport.Config
	ranks     map[int]int // the peers' ranks, by world rank
	links     [transport.Channels]*Links

	dials    context.Context // ends with the endpoint
	endDials context.CancelFunc
}

// newEndpoint makes the links at once, so that a peer can connect as soon as it knows of the endpoint.
func newEndpoint(t *Transport, config transport.Config) *Endpoint {
	e := &Endpoint{transport: t, config: config, ranks: map[int]int{}}
	e.dials, e.endDials = context.WithCancel(context.Background())
	sockets := make([]int, len(config.WorldRanks))
	for _, rank := range config.Peers {
		peer := config.WorldRanks[rank]
		e.ranks[peer] = rank
		sockets[rank] = t.socketsPerPeer
		if t.peers[peer].SameMachine {
			sockets[rank] = 1
		}
	}
	for c := range transport.Channels {
		e.links[c] = NewLinks(c, config.Rank, sockets, connector{e})
	}
	return e
}

// Reserve implements transport.Endpoint. Sockets and their buffers are made on first use.
func (*Endpoint) Reserve(int) (transport.Address, error) { return transport.Address{}, nil }

// Attach implements transport.Endpoint.
func (*Endpoint) Attach(context.Context, func(int) transport.Address) error { return nil }

// Links implements transport.Endpoint.
func (e *Endpoint) Links(c transport.Channel, counters *observe.LinkCounters) transport.Links {
	e.links[c].counters = counters
	return e.links[c]
}

// Wake implements transport.Endpoint.
func (e *Endpoint) Wake() {
	for _, ls := range e.links {
		ls.Wake()
	}
}

// Detach implements transport.Endpoint. The links touch nothing of the peers'.
func (*Endpoint) Detach() {}

// Close implements transport.Endpoint.
func (e *Endpoint) Close() {
	e.linger()
	e.endDials()
	for _, ls := range e.links {
		ls.Close()
	}
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, e.config.ID)
	for _, other := range t.open {
		if other.config.Communicator == e.config.Communicator {
			return
		}
	}
	t.closeIdle(e.ownsIdle)
}

// lingerTime is how long Close waits for a peer's kernel that answers, but has no room.
const lingerTime = time.Second

// linger waits until the peers' kernels have all that was sent, since this host may go with the process.
// It does not wait for their programs: a peer that hears of the close absorbs what is left.
// It does wait out an outage, and the backoff that follows one, unless the peer is given up.
func (e *Endpoint) linger() {
	node, _ := e.transport.control.NodeTimeout()
	longestOutage := cmp.Or(node, tuning.DialTime.Duration())
	left := e.inFlight()
	var stuck time.Duration
	for left > 0 && e.config.Owner.AsyncError() == nil {
		before := left
		stopwatch.Poll(lingerTime, func() bool { return e.inFlight() < before })
		left = e.inFlight()
		stuck += lingerTime
		if left < before {
			stuck = 0
		} else if len(e.unansweredSockets()) == 0 || stuck > 2*longestOutage {
			return
		}
	}
}

// inFlight returns how many bytes the peers' kernels have yet to acknowledge, where the system tells.
// It leaves out the peers that have exited.
func (e *Endpoint) inFlight() (total int) {
	for _, rank := range e.config.Peers {
		bytes := 0
		e.eachOpenTo(rank, func(fd descriptor) { bytes += inFlight(fd) })
		if bytes > 0 && e.config.Owner.PeerExit(rank) == nil {
			total += bytes
		}
	}
	return total
}

// eachOpenTo calls f for each open socket to a rank, on all channels.
func (e *Endpoint) eachOpenTo(rank int, f func(descriptor)) {
	for _, ls := range e.links {
		ls.eachOpenTo(rank, func(_ int, s *socket) { f(s.fd) })
	}
}

// connector implements Connector for an endpoint's links.
type connector struct{ endpoint *Endpoint }

func (c connector) Connect(channel transport.Channel, rank, index int, p *control.Pairing, settle control.Settle) {
	e := c.endpoint
	e.transport.stalls.start()
	e.transport.control.Dial(e.dials, e.config.WorldRanks[rank], socketName{e.config.ID, channel, index}, p, settle)
}

// NoDescriptor fails the communicator, or else the peer would take the end of its connection for the network's fault.
func (c connector) NoDescriptor(rank int, cause error) {
	config := &c.endpoint.config
	c.endpoint.transport.control.Go(func(context.Context) { _ = config.Owner.Fail(control.Unreachable(config.Rank, rank, cause)) })
}

func (c connector) PeerExit(rank int) *fault.Error { return c.endpoint.config.Owner.PeerExit(rank) }

func (c connector) Wake() { c.endpoint.config.Owner.Wake() }
