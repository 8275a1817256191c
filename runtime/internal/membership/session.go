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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// postGrace is how long a rank that may exit waits for its last notices to be
// written. Only a peer that is stopped needs longer.
const postGrace = 100 * time.Millisecond

// notice is a message between two ranks.
type notice struct {
	// On TCP, Seq numbers the notice, and Ack is the last number that its sender has received. See contact.
	Seq uint64 `json:"seq,omitempty"`
	Ack uint64 `json:"ack,omitempty"`

	// These are about a member of a group: the sender, unless it relays a failure.
	Group  uint64       `json:"group,omitempty"`
	Rank   int          `json:"rank,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
	Closed bool         `json:"closed,omitempty"`
	Report *report      `json:"report,omitempty"`
	// Returned goes with Failed, with recovery on.
	Returned result `json:"returned,omitempty"`
	// Stalled has the receiver end a socket whose packets vanish.
	Stalled *linkSocket `json:"stalled,omitempty"`
	// Ask wants a Report, with the same number in Answer.
	Ask    uint64 `json:"ask,omitempty"`
	Answer uint64 `json:"answer,omitempty"`

	Lend   *loanTerms `json:"lend,omitempty"`
	Recall uint64     `json:"recall,omitempty"`
	Ping   uint64     `json:"ping,omitempty"`
	Pong   uint64     `json:"pong,omitempty"`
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
	rank     int
	conns    []*control.Conn // by peer; nil except at neighbours
	contacts []*contact      // by peer; nil at neighbours and at this rank
	network  *Network        // nil if all are neighbours
	loans    loans
	pings    pings
	watch    watch
	ballot   ballot
	sabotage sabotage
	settings atomic.Pointer[Settings]
	// configured is set once init is over.
	configured atomic.Bool

	running    context.Context
	end        context.CancelFunc
	spawning   sync.Mutex // orders new goroutines and the end
	goroutines sync.WaitGroup

	mu     sync.Mutex // taken before any group's
	groups map[uint64]*Group
	// These three are by peer.
	gone  []error        // why this rank has given up on it
	ended []bool         // it is a neighbour that will never touch shared memory again
	out   []bool         // it has been voted out
	exits map[int]uint64 // the last votes of the peers that will never act again
	epoch uint64
	fate  *errcode.Code // why this rank cannot go on
	// cutOff says that fate is set because no other machine answers. cutOffFromSeveral adds that there are several.
	cutOff, cutOffFromSeveral bool
	lineages                  map[uint64]*lineage
	stirred                   chan struct{} // closed and replaced when a muster may have something to do
	pool                      *shm.Pool
	retired                   []retiree
}

// Start takes over what init has gathered, and returns the group of all ranks.
// A peer that is not a neighbour has no connection and no segment.
func Start(rank int, conns []*control.Conn, pool *shm.Pool, segments []shm.Segment, network *Network) *Group {
	n := len(conns)
	s := &Session{rank: rank, conns: conns, contacts: make([]*contact, n), network: network, groups: map[uint64]*Group{}, gone: make([]error, n), exits: map[int]uint64{}, pool: pool}
	s.running, s.end = context.WithCancel(context.Background())
	s.ended, s.out, s.lineages, s.stirred = make([]bool, n), make([]bool, n), map[uint64]*lineage{}, make(chan struct{})
	s.watch = watch{session: s, origin: time.Now(), nudged: make(chan struct{}, 1), wards: map[int]*ward{}, askers: map[int][]int{}}
	s.ballot.open(s, shm.PageOf(segments[rank].Region))
	s.settings.Store(&Settings{})
	s.pings.underway = map[uint64]ping{}
	s.loans.open(s, rank, segments)
	peers := make([]int, n)
	for peer := range peers {
		if peers[peer] = peer; segments[peer].Region != nil {
			segments[peer].Retain()
		} else {
			s.contacts[peer] = newContact(s, peer)
		}
	}
	g := s.open(&Group{rank: rank, peers: peers, limits: newLimits(Limits{})}, 0)
	g.segment = segments[rank]
	g.attach(segments)
	for peer, conn := range conns {
		if conn != nil {
			segments[peer].Retain()
			s.spawn(func() { s.attend(peer, segments[peer].Region) })
		}
	}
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
	g.link()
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

// listen returns what ended the connection.
func (s *Session) listen(peer int, conn *control.Conn) error {
	defer context.AfterFunc(s.running, conn.Close)()
	for {
		var n notice
		file, err := conn.ReceiveFile(&n)
		s.sabotage.awaitThaw()
		if err == nil {
			s.noteSignOfLife(peer)
		}
		switch {
		case err != nil:
			return err
		case !s.sabotage.hears(peer):
			discard(file)
		case s.contacts[peer] != nil && !s.contacts[peer].isNew(&n):
		case n.Vote != nil:
			s.ballot.do(func(node *consensus.Node) { node.Step(peer, *n.Vote) })
		case n.Evicted:
			s.doom(errcode.RankFailed)
		case s.shuns(peer):
			discard(file)
		case n.Beat != 0, n.Echo != 0, n.Try != nil, n.Alive != nil:
			s.watch.hear(peer, &n)
		case n.Word != nil:
			s.hearWord(peer, n.Word)
		case n.Bye != nil && s.contacts[peer] != nil:
			s.contacts[peer].dismiss()
			s.lose(peer, io.EOF)
			s.testify(peer, n.Bye)
			s.hearExits(n.Exits)
		case n.Lend != nil:
			s.loans.accept(peer, *n.Lend, file)
			s.ringAll()
		case n.Recall != 0:
			s.loans.giveBack(peer, n.Recall)
		case n.Ping != 0:
			s.tell([]int{peer}, notice{Pong: n.Ping, Awaits: s.awaited()})
		case n.Pong != 0:
			s.pings.end(n.Pong, &pong{awaits: n.Awaits})
		case n.Stalled != nil:
			s.hearStall(peer, n.Stalled)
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
}

func discard(file control.File) {
	if file != nil {
		_ = file.Close()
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
	for _, r := range s.retired {
		if r.group == n.Group && n.Closed {
			delete(r.users, peer)
		}
	}
	s.mu.Unlock()
	if g == nil {
		s.reclaim()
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
	if c := s.contacts[peer]; c != nil && isSilence(cause) {
		c.sever()
	}
	s.loans.forget(peer)
	s.watch.nudge()
}

func (s *Session) ringAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		g.Wake()
	}
	s.stir()
}

// neighbour is the control path to a peer that shares memory.
type neighbour struct{ *control.Conn }

func (n neighbour) post(message notice) { n.Post(message) }

// reach returns the control path to a peer, and starts to make it if need be.
func (s *Session) reach(peer int) poster {
	c := s.contacts[peer]
	if c == nil {
		return neighbour{s.conns[peer]}
	}
	c.connect(s.running)
	return c
}

type poster interface{ post(notice) }

// tell sends n to those of peers that are connected, without waiting for them.
// One that cannot be reached has gone, which its listener reports.
func (s *Session) tell(peers []int, n notice) {
	for _, peer := range peers {
		if c := s.conns[peer]; c != nil {
			c.Post(n)
		} else if c := s.contacts[peer]; c != nil {
			c.post(n)
		}
	}
}

// awaitPosts gives notices a moment to reach the kernel, but for those to lost peers.
func (s *Session) awaitPosts(lost ...int) {
	await(s.pings.stretch(postGrace), func() bool {
		for peer, conn := range s.conns {
			if c := s.contacts[peer]; (conn != nil && !conn.Posted() || c != nil && !c.posted()) && !s.shuns(peer) && !slices.Contains(lost, peer) {
				return false
			}
		}
		return true
	})
}
