package membership

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
)

// Network is how a rank reaches the peers that are not its neighbours.
type Network struct {
	Rank   int
	Door   *route.Door // the session closes it
	Dialer *route.Dialer
	Key    control.Key // the session's; see KeyOf
	Peers  []Address
	// Sockets is how many carry large messages to another machine.
	Sockets int
}

// Address is where a peer listens.
type Address struct {
	// Machine is the same for ranks that share a network stack, whatever their GOCCL_HOST_ID.
	Machine int              `json:"machine"`
	At      []netip.AddrPort `json:"at"` // best first
}

// KeyOf returns the key to a peer's door, so that a dial that reaches anybody else fails.
func (n *Network) KeyOf(peer int) control.Key { return n.Key.For(strconv.Itoa(peer)) }

// Elsewhere reports whether a peer is on another machine.
func (n *Network) Elsewhere(peer int) bool { return n.Peers[peer].Machine != n.Peers[n.Rank].Machine }

// Dial returns a new connection to a peer, which must then be sent a Hello.
func (n *Network) Dial(ctx context.Context, peer int) (conn *control.Conn, err error) {
	// A door hangs up on a caller that has been stopped for long in the handshake.
	for range 2 {
		if conn, err = n.Dialer.Dial(ctx, n.Peers[peer].At, n.Elsewhere(peer), n.KeyOf(peer)); !route.HungUp(err) {
			break
		}
	}
	return conn, err
}

// Hello says what a connection is for: a socket of a group's link, a probe of the heartbeat, or else the control path.
type Hello struct {
	From  int         `json:"from"`
	Life  int         `json:"life,omitempty"` // of a control path; see contact
	Link  *linkSocket `json:"link,omitempty"`
	Probe bool        `json:"probe,omitempty"`
}

type linkSocket struct {
	Group   uint64            `json:"group"`
	Channel transport.Channel `json:"channel"`
	Index   int               `json:"index"`
}

type settler = func(*control.Conn, error)

const (
	evicted  route.Verdict = "evicted"  // the dialler has been voted out
	outdated route.Verdict = "outdated" // it must dial for a later life of the control path
)

// setback is a control path that broke while it was being made, which says nothing of the peer.
type setback struct{ error }

func (s setback) Unwrap() error { return s.error }

var errNoGroup = errors.New("it has closed the communicator")

// spawn runs f unless the session has ended, which waits for it.
func (s *Session) spawn(f func()) bool {
	s.spawning.Lock()
	defer s.spawning.Unlock()
	if s.running.Err() == nil {
		s.goroutines.Go(f)
	}
	return s.running.Err() == nil
}

// pair dials a peer in the background, unless either has begun to. It calls settle unless the peer's dial wins.
func (s *Session) pair(ctx context.Context, c *contact, h Hello, p *route.Pairing, settle settler) {
	if !p.Begin() {
		return
	}
	peer := c.peer
	h.From = s.rank
	s.spawn(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.wanted, cancel)()
		retry := backoff.Policy{First: time.Millisecond, Max: 100 * time.Millisecond}
		for attempt := 0; !p.Accepted(); attempt++ {
			conn, verdict, err := s.knock(ctx, peer, h)
			switch {
			case verdict == route.Accepted:
				settle(conn, nil)
				return
			case verdict == route.Crossed && peer < s.rank:
				// The peer's dial is on its way, unless it has died, which the next try shows.
				time.Sleep(retry.Delay(attempt))
			default:
				if p.GiveUp() {
					settle(nil, err)
				}
				return
			}
		}
	})
}

func (s *Session) knock(ctx context.Context, peer int, h Hello) (conn *control.Conn, verdict route.Verdict, err error) {
	persists := s.configured.Load() // init has a time limit of its own
	if persists {
		conn, err = s.persist(ctx, peer, h.Link != nil)
	} else {
		conn, err = s.network.Dial(ctx, peer)
	}
	if err != nil {
		return nil, "", err
	}
	stop := context.AfterFunc(ctx, conn.Close)
	if err = conn.Send(h); err == nil {
		err = conn.Receive(&verdict)
	}
	switch {
	case !stop():
		return nil, "", context.Cause(ctx)
	case verdict == route.Accepted:
		return conn, verdict, nil
	case verdict == evicted:
		s.doom(errcode.RankFailed)
		err = errEvicted
	case verdict == outdated:
		err = setback{syscall.ECONNRESET}
	case err == nil:
		err = errNoGroup
	case persists && h.Link == nil:
		err = setback{err}
	}
	conn.Close()
	return nil, verdict, err
}

// Accept takes over a connection that a peer has made to the session's door. It is safe from any goroutine.
func (g *Group) Accept(conn *control.Conn, h Hello) {
	s := g.session
	if !s.sabotage.hears(h.From) {
		conn.Close()
		return
	}
	if h.Probe {
		s.answerProbe(conn, h.From)
		return
	}
	verdict := route.Closed
	p, settle := s.pairingOf(h)
	s.mu.Lock()
	out := h.From >= 0 && h.From < len(s.out) && s.out[h.From]
	s.mu.Unlock()
	if out {
		verdict = evicted
	} else if p != nil {
		verdict = p.Judge(s.rank < h.From)
	}
	if verdict == route.Closed && h.Link == nil && s.isContact(h.From) && s.contacts[h.From].alive() {
		verdict = outdated
	}
	// The verdict is written before anybody else can use the connection.
	err := conn.Send(verdict)
	if err != nil || verdict != route.Accepted {
		conn.Close()
	}
	if err != nil && h.Link == nil {
		err = setback{err}
	}
	if verdict == route.Accepted {
		settle(conn, err)
	}
}

func (s *Session) isContact(peer int) bool {
	return peer >= 0 && peer < len(s.contacts) && s.contacts[peer] != nil
}

func (s *Session) pairingOf(h Hello) (*route.Pairing, settler) {
	if !s.isContact(h.From) {
		return nil, nil
	}
	l := h.Link
	if l == nil {
		return s.contacts[h.From].accept(h.Life)
	}
	if g := s.group(l.Group); g != nil && l.Channel >= 0 && l.Channel < transport.Channels && l.Index >= 0 && l.Index < tcp.MaxSockets {
		if rank := g.rankOf(h.From); rank >= 0 {
			return g.links[l.Channel].LinkTo(rank).Accept(l.Index)
		}
	}
	return nil, nil
}

// outpostRanks returns the members 1, 2, 4... ranks on that are not neighbours.
// With a connection to each, every member can pass news to every other, even past dead ones.
func (g *Group) outpostRanks() (ranks []int) {
	seat, _ := slices.BinarySearch(g.members, g.rank)
	for d := 1; d < len(g.members); d *= 2 {
		if rank := g.members[(seat+d)%len(g.members)]; !g.IsLocal(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (g *Group) outposts() (contacts []*contact) {
	for _, rank := range g.outpostRanks() {
		contacts = append(contacts, g.session.contacts[g.peers[rank]])
	}
	return contacts
}

// Reach connects the group of all ranks to its outposts, and returns one that it cannot reach, and why.
func (g *Group) Reach(ctx context.Context) (rank int, err error) {
	outposts := g.outposts()
	for _, c := range outposts {
		c.connect(ctx)
	}
	for _, c := range outposts {
		<-c.settled // its dial ends with ctx
		c.mu.Lock()
		rank, err = c.peer, c.err
		c.mu.Unlock()
		if err != nil {
			return rank, err
		}
	}
	return 0, nil
}

// Connect implements tcp.Connector. The control path is made beside each link, to tell why it ends.
func (g *Group) Connect(c transport.Channel, rank, index int, p *route.Pairing, settle settler) {
	s, peer := g.session, g.peers[rank]
	s.contacts[peer].connect(s.running)
	s.pair(g.open, s.contacts[peer], Hello{Link: &linkSocket{g.id, c, index}}, p, settle)
}

// NoDescriptor implements tcp.Connector. The peer would otherwise take the end of its connection for the network's fault.
func (g *Group) NoDescriptor(rank int, cause error) {
	g.session.spawn(func() { _ = g.Fail(outOfDescriptors(g.rank, rank, cause)) })
}

// Links returns the TCP links of a channel, or nil if all ranks are neighbours.
func (g *Group) Links(c transport.Channel) *tcp.Links { return g.links[c] }

// link gives a new group its TCP links, so that peers can connect as soon as they know of it.
func (g *Group) link() {
	s := g.session
	sockets := make([]int, len(g.peers))
	for _, rank := range g.members {
		if peer := g.peers[rank]; s.contacts[peer] != nil {
			if sockets[rank], g.spread = 1, true; s.network.Elsewhere(peer) {
				sockets[rank] = s.network.Sockets
			}
		}
	}
	if g.spread {
		g.open, g.shut = context.WithCancel(s.running)
		for c := range transport.Channels {
			g.links[c] = tcp.NewLinks(c, g.rank, sockets, g)
		}
	}
}

// lingerTime is how long Close waits for a peer's kernel that answers, but has no room.
const lingerTime = time.Second

// linger waits until the peers' kernels have all that was sent, since this host may go with the process.
// It does not wait for their programs: a peer that hears of the close absorbs what is left.
// It does wait out an outage, and the backoff that follows one, unless the peer is given up on.
func (g *Group) linger() {
	collectives, transfers := g.links[transport.Collectives], g.links[transport.PointToPoint]
	inFlight := func() int { return collectives.InFlight() + transfers.InFlight() }
	longestOutage := cmp.Or(g.Limits().Node, time.Duration(tuning.DialTime.Value()))
	for left, stood := inFlight(), time.Duration(0); left > 0 && g.AsyncError() == nil; {
		before := left
		await(lingerTime, func() bool { return inFlight() < before })
		left, stood = inFlight(), stood+lingerTime
		if left < before {
			stood = 0
		} else if len(collectives.Unanswered())+len(transfers.Unanswered()) == 0 || stood > 2*longestOutage {
			return
		}
	}
}

func (g *Group) unlink() {
	if g.spread {
		g.shut()
		for _, ls := range g.links {
			ls.Close()
		}
	}
}
