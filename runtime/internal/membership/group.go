package membership

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// groupMessage is about one member of a group: the sender, unless it relays another's failure.
type groupMessage struct {
	ID uint64 `json:"id"`
	// Failed is the error that has failed the member with this Rank. With recovery on, Returned goes with it.
	Failed   *fault.Error `json:"failed,omitempty"`
	Rank     int          `json:"rank,omitempty"`
	Returned resultID     `json:"returned,omitempty"`
	// Closed says that the member has closed the group, or will never open it.
	Closed bool               `json:"closed,omitempty"`
	Status *diagnose.Snapshot `json:"status,omitempty"`
	// Query asks for the receiver's Status. The answer has the same number in Answer.
	Query  uint64 `json:"query,omitempty"`
	Answer uint64 `json:"answer,omitempty"`
	// Drain says that the sender's link for sends to the receiver has no room.
	Drain bool `json:"drain,omitempty"`
}

// Group is one rank's membership of one communicator or view: the members, and which of them have failed or exited.
// Its own methods are safe from any goroutine unless they say otherwise. The package comment lists its parts.
type Group struct {
	rankMap
	failures
	Endpoints   Endpoints
	Status      StatusPoll
	Timeouts    Timeouts
	CallMonitor CallMonitor
	Views       Views
	announcer   announcer
	drainer     atomic.Pointer[Drainer]

	session *Session
	id      uint64
	// A view keeps its failure to itself, and takes on that of its communicator.
	isView bool
	// isWatched says that a Watchdog takes any exit before the notice of a close for a failure.
	isWatched atomic.Bool
}

// groupConfig describes a new group.
type groupConfig struct {
	id         uint64
	comm       uint64 // as in reconfig.Config
	worldRanks []int  // by rank
	timing     Timing
	fromSplit  bool // as in transport.Config
	// A view has the world ranks of its members, and shares the timing of its communicator.
	viewMembers []int
	viewTiming  *atomic.Pointer[Timing]
}

func newGroup(s *Session, c groupConfig) *Group {
	g := &Group{session: s, id: c.id, isView: c.viewMembers != nil, rankMap: newRankMap(s.mesh, c.worldRanks, c.viewMembers)}
	g.initFailures(&g.Endpoints)
	g.Timeouts.init(g, c)
	g.Status.group, g.CallMonitor.group, g.Views.group, g.announcer.group = g, g, g, g
	g.Endpoints.open(g, &c)
	return g
}

// ID is the same on all members, and differs from that of any other group of theirs.
func (g *Group) ID() uint64 { return g.id }

// Session returns the session that the group belongs to.
func (g *Group) Session() *Session { return g.session }

// Recovers reports whether recovery is on.
func (g *Group) Recovers() bool { return g.session.settings.Load().Recovery }

// Open starts a group of some of g's ranks, this one among them. Endpoints.Attach, Discard or Close must follow.
func (g *Group) Open(name uint64, ranks []int) *Group {
	worldRanks := make([]int, len(ranks))
	for i, rank := range ranks {
		worldRanks[i] = g.worldRanks[rank]
	}
	id := plan.Digest(g.id, name)
	return g.session.open(groupConfig{id: id, comm: id, worldRanks: worldRanks, timing: g.Timeouts.Timing(), fromSplit: true})
}

// OpenFirstView follows Open, with recovery on. It starts a view of all g's ranks. That needs
// no recovery round, since they have no earlier view to leave. The view is then treated as g is.
func (g *Group) OpenFirstView() *Group {
	return g.session.open(groupConfig{
		id: firstViewID(g.id), comm: g.id, worldRanks: g.worldRanks, fromSplit: true, viewMembers: g.worldRanks, viewTiming: g.Timeouts.timing,
	})
}

func firstViewID(group uint64) uint64 { return plan.Digest(group, 0) }

// Decline tells g's ranks that this one will never open the group of that name, or its first view.
func (g *Group) Decline(name uint64) {
	ids := []uint64{plan.Digest(g.id, name)}
	if g.Recovers() {
		ids = append(ids, firstViewID(ids[0]))
	}
	for _, id := range ids {
		g.session.tell(message{Group: &groupMessage{ID: id, Closed: true}}, g.worldRanks...)
	}
}

// Close leaves the group. No call may be in progress.
func (g *Group) Close() {
	// The members of a failed view learn of its end from the recovery round.
	silently := g.isView && g.Failure() != nil
	quietly := g.AsyncError() == nil && !g.isWatched.Load() && g.Endpoints.closeQuietly()
	notice := &groupMessage{ID: g.id, Closed: true, Status: g.announcer.close()}
	g.Endpoints.all.Detach()
	switch {
	case silently:
		g.Endpoints.keepIdle()
	case quietly:
		g.session.closeNotices.add(notice, g.Endpoints.all)
	default:
		g.session.tell(message{Group: notice}, g.memberWorldRanks...)
	}
	g.session.drop(g)
}

// Discard ends a group that no member will attach.
func (g *Group) Discard() { g.session.drop(g) }

// Fail fails the communicator on all ranks and interrupts the calls in progress.
// It returns the first error that it was given, and may wait for the peers to be told.
func (g *Group) Fail(err *fault.Error) *fault.Error {
	return g.announcer.fail(err.BlameIfSystem(g.rank))
}

// Evict gives up on a rank that may still be running, and has the job vote. why is worded to follow the rank's name.
func (g *Group) Evict(rank int, why string) { g.session.suspect(g.worldRanks[rank], silence(why)) }

// Lost returns the members that this rank has given up on.
func (g *Group) Lost() []int {
	s := g.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return s.causes[g.worldRanks[rank]] == nil })
}

// receive takes a peer's news of a member. It needs the session's lock.
func (g *Group) receive(peer int, m *groupMessage) {
	rank := g.rankOf(peer)
	if rank >= 0 && m.Failed != nil {
		rank = m.Rank
	}
	if rank < 0 || rank >= len(g.worldRanks) || rank == g.rank || m.Failed != nil && g.session.membership.Evicted[g.worldRanks[rank]] {
		return
	}
	final := m.Status != nil || g.IsLocal(rank)
	isNew := m.Status == nil || g.Status.record(rank, m.Status, m.Answer)
	switch {
	case m.Failed != nil:
		g.addExit(peerExit{rank: rank, kind: failed, err: m.Failed, final: final, returned: m.Returned})
	case m.Closed:
		g.addClose(rank, final)
	case isNew:
		g.Wake()
	}
}

func (g *Group) addClose(rank int, final bool) {
	g.addExit(peerExit{rank: rank, kind: closed, err: fault.New(errcode.RankFailed, "rank %d closed its communicator", rank).Blaming(rank), final: final})
}

// lose takes the end of a peer's control connection, or the failure to make one.
func (g *Group) lose(peer int, cause error) {
	rank := g.rankOf(peer)
	if rank < 0 {
		return
	}
	if !g.isView && g.IsLocal(rank) && g.Endpoints.isQuietlyClosedBy(rank) {
		g.addClose(rank, true) // The peer may have gone before it sent its notice.
	}
	exit := peerExit{rank: rank, kind: disconnected, final: g.IsLocal(rank)}
	exit.err = fault.New(errcode.RankFailed, "rank %d exited", rank).Blaming(rank)
	switch {
	case isSilence(cause):
		exit.kind, exit.final = fenced, true
		exit.err.Message = fmt.Sprint("rank ", rank, " ", cause)
	case g.IsLocal(rank), control.HungUp(cause):
	case control.NotListening(cause):
		exit.err.Message += " or closed its communicator"
	default:
		exit.err = control.Unreachable(g.rank, rank, cause)
	}
	if hosts := g.session.settings.Load().Hosts; hosts != nil && exit.err.Code == errcode.RankFailed {
		exit.err.Message += " (on host " + hosts[peer] + ")"
	}
	g.addExit(exit)
}
