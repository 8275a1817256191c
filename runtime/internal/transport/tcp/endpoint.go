package tcp

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Endpoint is a rank's links to its remote peers in one communicator or view. It implements transport.Endpoint, Reuser and QuietCloser.
type Endpoint struct {
	transport *Transport
	config    transport.Config
	ranks     map[int]int // the peers' ranks, by world rank
	links     [transport.Channels]*Links

	dials    context.Context // ends with the endpoint
	endDials context.CancelFunc

	mu     sync.Mutex // orders the settling of sockets, their use by other goroutines, and their closing
	closed bool
	parks  bool // Close is to park the endpoint, or has. Only its own goroutine writes this. See park.go.

	members     membersKey
	parkedAt    time.Time
	claimed     *Endpoint   // a parked one, from Reserve to Attach
	closedByAll atomic.Bool // A later split has shown that all members have closed it.
}

// newEndpoint makes the links at once, so that a peer can connect as soon as it knows of the endpoint.
func newEndpoint(t *Transport, config transport.Config) *Endpoint {
	e := &Endpoint{transport: t, config: config, ranks: make(map[int]int, len(config.Peers)), members: membersOf(&config)}
	e.dials, e.endDials = context.WithCancel(context.Background())
	for _, rank := range config.Peers {
		e.ranks[config.WorldRanks[rank]] = rank
	}
	for c := range transport.Channels {
		e.links[c] = newLinks(e, c)
	}
	return e
}

// Reserve implements transport.Endpoint. Sockets and their buffers are made on first use.
func (e *Endpoint) Reserve(int) (address transport.Address, _ error) {
	if e.config.FromSplit {
		address = e.claim()
	}
	return address, nil
}

// Attach implements transport.Endpoint.
func (e *Endpoint) Attach(_ context.Context, addressOf func(rank int) transport.Address) error {
	if e.claimed != nil {
		e.takeOver(addressOf)
	}
	e.dropClaim()
	return nil
}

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
	e.dropClaim()
	if e.parks {
		e.park()
	} else {
		e.end()
	}
}

// end waits for the peers' kernels, and releases the endpoint.
func (e *Endpoint) end() {
	e.linger()
	e.release()
}

// release closes the sockets, and has the transport forget the endpoint.
func (e *Endpoint) release() {
	e.endDials()
	e.closeSockets()
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, e.config.ID)
	if len(t.idle) == 0 {
		return
	}
	for _, other := range t.open {
		if other.config.Communicator == e.config.Communicator {
			return
		}
	}
	t.closeIdle(e.ownsIdle)
}

func (e *Endpoint) closePollers() {
	for _, ls := range e.links {
		ls.poller.close()
	}
}

// closeSockets ends all sockets. The kernel still delivers what it has taken.
func (e *Endpoint) closeSockets() {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.closePollers()
	e.eachOpen(func(l *Link, index int, s *socket) {
		l.all[index].Store(nil)
		release(s.fd)
	})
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
	for peer, rank := range e.ranks {
		bytes := 0
		e.eachOpenTo(peer, func(_ *Link, _ int, s *socket) { bytes += inFlight(s.fd) })
		if bytes > 0 && e.config.Owner.PeerExit(rank) == nil {
			total += bytes
		}
	}
	return total
}

// eachOpenTo calls f, which runs under e.mu, for each open socket to a world rank on all channels. It is safe from any goroutine.
func (e *Endpoint) eachOpenTo(peer int, f func(l *Link, index int, s *socket)) {
	rank, isPeer := e.ranks[peer]
	if !isPeer {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, ls := range e.links {
		l := ls.links[rank]
		for index := range l.all {
			if s := l.all[index].Load(); s != nil && s.open() {
				f(l, index, s)
			}
		}
	}
}

// eachOpen is eachOpenTo for all peers.
func (e *Endpoint) eachOpen(f func(l *Link, index int, s *socket)) {
	for peer := range e.ranks {
		e.eachOpenTo(peer, f)
	}
}
