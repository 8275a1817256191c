// Package membership keeps track of ranks: who has failed or left a communicator,
// and whether that ends the call in progress.
//
// The communicators that stem from one init share a Session. It has a control
// connection to each neighbour, and to other peers as they are needed: a few
// outposts in each group, and all that it exchanges data with. In each group, a
// rank tells the members that it is connected to, once, the error that failed
// it, which they relay, and then that it has closed. A connection that ends is
// a process that has exited, or has closed all its groups.
package membership

import (
	"context"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// notice is a message between two ranks.
type notice struct {
	// These are about a member of a group: the sender, unless it relays a failure.
	Group  uint64       `json:"group,omitempty"`
	Rank   int          `json:"rank,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
	Closed bool         `json:"closed,omitempty"`
	Report *report      `json:"report,omitempty"`
	// Returned goes with Failed, with recovery on.
	Returned result `json:"returned,omitempty"`
	// Ask wants a Report, with the same number in Answer.
	Ask    uint64 `json:"ask,omitempty"`
	Answer uint64 `json:"answer,omitempty"`

	Ping uint64 `json:"ping,omitempty"`
	Pong uint64 `json:"pong,omitempty"`
	// Awaits goes with Pong, and lists the peers that the sender's calls are waiting for.
	Awaits []int `json:"awaits,omitempty"`

	// The heartbeat. Echo returns a Beat, and Alive answers a request to Try a third peer.
	Beat  time.Duration `json:"beat,omitempty"`
	Echo  time.Duration `json:"echo,omitempty"`
	Try   *int          `json:"try,omitempty"`
	Alive *int          `json:"alive,omitempty"`

	Vote *consensus.Message `json:"vote,omitempty"`
	Word *word              `json:"word,omitempty"`
	// Bye ends the sender's session, and has the last epoch that it voted on.
	Bye     *uint64        `json:"bye,omitempty"`
	Exits   map[int]uint64 `json:"exits,omitempty"`   // the same of other peers that will never act again
	Evicted bool           `json:"evicted,omitempty"` // the receiver has been
}

// Session numbers ranks as init did, and calls them peers. It ends with its last group.
type Session struct {
	rank       int
	mesh       *control.Mesh
	topic      *control.Topic
	transports transport.Transports
	votePages  transport.VotePages
	pings      pings
	watch      watch
	ballot     ballot
	settings   atomic.Pointer[Settings]

	running context.Context // ends with the session

	mu     sync.Mutex // taken before any group's
	groups map[uint64]*Group
	// These two are by peer.
	gone  []error        // why this rank has given up on it
	out   []bool         // it has been voted out
	exits map[int]uint64 // the last votes of the peers that will never act again
	epoch uint64
	fate  *errcode.Code // why this rank cannot go on
	// cutOff says that fate is set because no other machine answers. cutOffFromSeveral adds that there are several.
	cutOff, cutOffFromSeveral bool
	lineages                  map[uint64]*lineage
	stirred                   chan struct{} // closed and replaced when a muster may have something to do
}

// Start takes over a mesh and its transports, and returns the group of all ranks, which has yet to be reserved and attached.
// The transports have been started, and the mesh has not. One of them must reach this rank itself, and keep vote and status pages.
func Start(mesh *control.Mesh, transports transport.Transports) *Group {
	n, rank := mesh.Size(), mesh.Rank()
	s := &Session{
		rank: rank, mesh: mesh, transports: transports, running: mesh.Context(),
		groups: map[uint64]*Group{}, gone: make([]error, n), out: make([]bool, n), exits: map[int]uint64{},
		lineages: map[uint64]*lineage{}, stirred: make(chan struct{}),
	}
	s.topic = mesh.Register("membership", monitor{s})
	s.votePages, _ = transport.Ability[transport.VotePages](transports)
	s.watch = watch{session: s, origin: time.Now(), nudged: make(chan struct{}, 1), wards: map[int]*ward{}, askers: map[int][]int{}}
	s.ballot.open(s, s.votePages.VotePage(rank))
	s.settings.Store(&Settings{})
	s.pings.underway = map[uint64]ping{}
	peers := make([]int, n)
	for peer := range peers {
		peers[peer] = peer
	}
	g := s.open(&Group{rank: rank, peers: peers, limits: newLimits(Limits{})}, 0)
	mesh.Start(monitor{s})
	return g
}

// open completes a group that has its id, rank, peers and limits, and its members if it is a team.
func (s *Session) open(g *Group, lineage uint64) *Group {
	g.session, g.troubled = s, make(chan struct{})
	for rank := 0; !g.isTeam && rank < len(g.peers); rank++ {
		g.members = append(g.members, rank)
	}
	for _, rank := range g.members {
		g.audience = append(g.audience, g.peers[rank])
	}
	g.openEndpoints(lineage)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[g.id], g.lineage = g, s.join(lineage, g.peers)
	for _, peer := range g.audience {
		if s.gone[peer] != nil {
			g.lose(peer, s.gone[peer])
		}
	}
	if s.fate != nil {
		g.FailLocally(g.doomed(*s.fate))
	}
	return g
}

func (s *Session) group(id uint64) *Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groups[id]
}

// receive takes a peer's notice, on the goroutine that reads its connection.
func (s *Session) receive(peer int, n notice) {
	switch {
	case n.Vote != nil:
		s.ballot.do(func(node *consensus.Node) { node.Step(peer, *n.Vote) })
	case n.Evicted:
		s.doom(errcode.RankFailed)
	case s.shuns(peer):
	case n.Beat != 0, n.Echo != 0, n.Try != nil, n.Alive != nil:
		s.watch.hear(peer, &n)
	case n.Word != nil:
		s.hearWord(peer, n.Word)
	case n.Bye != nil && s.mesh.IsRemote(peer):
		s.mesh.Disconnect(peer)
		s.lose(peer, io.EOF)
		s.testify(peer, n.Bye)
		s.hearExits(n.Exits)
	case n.Ping != 0:
		s.tell([]int{peer}, notice{Pong: n.Ping, Awaits: s.awaited()})
	case n.Pong != 0:
		s.pings.end(n.Pong, &pong{awaits: n.Awaits})
	case n.Ask != 0:
		// A peer cannot know of a group before this rank has opened it.
		if g := s.group(n.Group); g != nil {
			g.answer(peer, n.Ask)
		} else {
			s.tell([]int{peer}, notice{Group: n.Group, Closed: true})
		}
	default:
		s.deliver(peer, n)
	}
}

// shuns reports whether a peer has been given up on while it may still be running. Only its votes count then.
func (s *Session) shuns(peer int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gone[peer] != nil && isSilence(s.gone[peer])
}

func (s *Session) deliver(peer int, n notice) {
	if g := s.group(n.Group); g != nil && n.Failed != nil {
		g.relay(n)
	}
	s.mu.Lock()
	g := s.groups[n.Group]
	if g != nil {
		g.hear(peer, n)
	}
	s.stir()
	s.mu.Unlock()
	if n.Closed {
		s.transports.PeerClosed(peer, n.Group)
	}
}

func (s *Session) lose(peer int, cause error) {
	s.mu.Lock()
	if s.gone[peer] != nil {
		s.mu.Unlock()
		return
	}
	s.gone[peer] = cause
	for _, g := range s.groups {
		g.lose(peer, cause)
	}
	s.stir()
	s.mu.Unlock()
	// The groups know why before the transports end any link.
	if isSilence(cause) {
		s.mesh.Fence(peer)
		s.transports.PeerGone(peer, transport.Fenced)
	} else {
		s.transports.PeerGone(peer, transport.Disconnected)
	}
	s.watch.nudge()
}

// poster sends notices to one peer, and connects first if need be.
type poster struct {
	topic *control.Topic
	peer  int
}

func (p poster) post(n notice) { p.topic.Post(p.peer, n) }

func (s *Session) reach(peer int) poster { return poster{s.topic, peer} }

// tell sends n to those of peers that are connected, without waiting for them.
func (s *Session) tell(peers []int, n notice) { s.topic.PostToConnected(peers, n) }

// awaitPosts gives notices a moment to reach the kernel, but for those to lost peers.
func (s *Session) awaitPosts(lost ...int) { s.mesh.Flush(s.pings.stretch(control.FlushTime), lost...) }

// drop closes a group's endpoints and forgets it. The session ends with its last group.
func (s *Session) drop(g *Group) {
	g.endpoints.Close()
	s.mu.Lock()
	delete(s.groups, g.id)
	g.resign()
	last := len(s.groups) == 0
	s.mu.Unlock()
	if last {
		s.close()
	} else {
		s.watch.nudge()
	}
}

func (s *Session) close() {
	settings := s.settings.Load()
	if settings.End != nil {
		defer settings.End()
	}
	lastVote := s.ballot.close()
	bye := notice{Bye: &lastVote}
	if settings.Recovery {
		s.mu.Lock()
		bye.Exits = maps.Clone(s.exits) // This rank may be the last that knows.
		s.mu.Unlock()
	}
	var remote []int
	for peer := range s.mesh.Size() {
		if s.mesh.IsRemote(peer) {
			remote = append(remote, peer)
		}
	}
	s.tell(remote, bye)
	s.awaitPosts()
	s.mesh.Close()
	s.transports.Close()
}
