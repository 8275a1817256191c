package membership

import (
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
)

// A lineage is a communicator's group and all that are made from it without the
// dead: its teams, and the groups that Shrink gives. Its members muster to make
// the next. The session's lock guards it.
type lineage struct {
	id     uint64
	peers  []int // of the first group, by rank
	groups int   // that are open; it ends with the last
	// generation counts its musters that have got as far as the roll.
	generation uint64
	quit       map[int]bool // the peers known to have closed all their groups of it
	// inbox has the last word of each kind from each peer.
	inbox    map[slot]*word
	attempts uint64 // that this rank has made as the marshal
	entered  uint64 // the last attempt that it has answered
	awaited  []int  // the peers that its muster is waiting for, if it is in one
	// team runs the collectives, with recovery on. mend is called, with the lock held, when others want another.
	team *Group
	mend func()
}

type slot struct {
	peer int
	kind wordKind
}

type wordKind int

// The marshal is the first member that is left. The others answer it.
const (
	plea    wordKind = iota // to the marshal: hold a muster
	summons                 // from it
	entry                   // the member's standing
	roll                    // who takes part, and what becomes of their last call
	stake                   // the member's segment
	start                   // its neighbours' segments
	retreat                 // to all: the sender has given up the group of a Shrink, which they may not have opened yet
	quit                    // in answer to anything: the sender has closed the lineage
	query                   // to the marshal, from a member that gives up: whom is it waiting for?
	excuse                  // the answer, in Absent
)

// word is a message of a muster.
type word struct {
	Lineage uint64   `json:"lineage"`
	Kind    wordKind `json:"kind"`
	Shrink  bool     `json:"shrink,omitempty"`
	Epoch   uint64   `json:"epoch,omitempty"`
	// Attempt is the marshal's count of its summonses. In a plea, it is the last that the sender answered.
	Attempt    uint64 `json:"attempt,omitempty"`
	Generation uint64 `json:"generation,omitempty"`

	Standing *consensus.Standing `json:"standing,omitempty"`
	Absent   []int               `json:"absent,omitempty"` // peers
	Complete uint64              `json:"complete,omitempty"`
	// Address is a member's, and Addresses are those of the members on the receiver's machine, by peer.
	Address   []byte         `json:"address,omitempty"`
	Addresses map[int][]byte `json:"addresses,omitempty"`
	// Idle has the connections that a member offers each peer, and then those that each peer has offered the receiver.
	Idle   map[int][]byte `json:"idle,omitempty"`
	Failed *fault.Error   `json:"failed,omitempty"`

	from int // the sender, once the word is in an inbox
}

var errSummoned = fault.New(errcode.RankFailed, "another rank has begun a recovery")

// stir wakes every muster. It needs the session's lock.
func (s *Session) stir() {
	close(s.stirred)
	s.stirred = make(chan struct{})
}

// join needs the session's lock.
func (s *Session) join(id uint64, peers []int) *lineage {
	l := s.lineages[id]
	if l == nil {
		l = &lineage{id: id, peers: peers}
		s.lineages[id] = l
	}
	l.groups++
	return l
}

// part needs the session's lock.
func (s *Session) part(l *lineage) {
	if l.groups--; l.groups > 0 {
		return
	}
	delete(s.lineages, l.id)
	for from := range l.inbox {
		s.tell([]int{from.peer}, notice{Word: &word{Lineage: l.id, Kind: quit}})
	}
}

func (s *Session) hearWord(peer int, w *word) {
	s.mu.Lock()
	behind := w.Epoch > s.epoch
	switch l := s.lineages[w.Lineage]; {
	case l == nil && w.Kind != quit:
		s.tell([]int{peer}, notice{Word: &word{Lineage: w.Lineage, Kind: quit}})
	case l == nil:
	case w.Kind == query:
		s.tell([]int{peer}, notice{Word: &word{Lineage: l.id, Kind: excuse, Absent: slices.Clone(l.awaited)}})
	case w.Kind == quit:
		if l.quit == nil {
			l.quit = map[int]bool{}
		}
		l.quit[peer] = true
	default:
		l.put(peer, w)
		if l.calls(w) {
			l.disband()
		}
	}
	s.stir()
	s.mu.Unlock()
	if behind {
		s.ballot.do(func(n *consensus.Node) { n.Ask(peer) })
	}
}

func (l *lineage) put(peer int, w *word) {
	if l.inbox == nil {
		l.inbox = map[slot]*word{}
	}
	w.from = peer
	l.inbox[slot{peer, w.Kind}] = w
}

// calls reports whether a word asks for a team after the present one.
func (l *lineage) calls(w *word) bool {
	return !w.Shrink && (w.Kind == summons || w.Kind == plea && w.Generation >= l.generation)
}

func (l *lineage) disband() {
	if l.team != nil {
		l.team.FailLocally(errSummoned)
		l.mend()
	}
}

// Employ makes team the one of g's communicator, or ends that for nil. mend must
// not block: it is to have Muster called again, if no call is there to do that.
func (g *Group) Employ(team *Group, mend func()) {
	s, l := g.session, g.lineage
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := g.team.Swap(team); team == nil {
		if l.team == old {
			l.team = nil
		}
		return
	}
	l.team, l.mend = team, mend
	if err := g.AsyncError(); err != nil {
		team.FailLocally(err)
	}
	for from, w := range l.inbox {
		if l.calls(w) && !s.out[from.peer] && !l.quit[from.peer] {
			l.disband()
		}
	}
}

// Resign leaves the lineage to the group that has been shrunk from g, though g stays open.
func (g *Group) Resign() {
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	g.resign()
}

// resign needs the session's lock.
func (g *Group) resign() {
	if !g.resigned {
		g.resigned = true
		g.session.part(g.lineage)
	}
}

// result identifies a call's result: the call's number, and below it the generation of the team that computed it.
type result uint64

func resultOf(seq uint32, team uint64) result { return result(seq)<<32 | result(uint32(team)) }

// Returned records, on a communicator's own group, that a call has returned with a team's result.
func (g *Group) Returned(seq uint32, team uint64) {
	g.returned.Store(uint64(resultOf(seq, team)))
	g.own.Complete(seq)
}

// FailedAfter reports whether a rank that has told of a failure had just returned that team's result of a call.
// One that made the call again in a later team has returned another result.
func (g *Group) FailedAfter(seq uint32, team uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.departures, func(d departure) bool { return d.told && d.returned == resultOf(seq, team) })
}

// left returns the peers that have neither been voted out nor quit, by rank, and whether any of those has gone.
func (s *Session) left(l *lineage) (peers []int, doubt bool) {
	peers = slices.DeleteFunc(slices.Clone(l.peers), func(peer int) bool { return s.out[peer] || l.quit[peer] })
	return peers, slices.ContainsFunc(peers, func(peer int) bool { return s.gone[peer] != nil })
}
