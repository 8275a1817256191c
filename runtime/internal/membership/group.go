package membership

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// departure is a rank that will take part in no further call.
type departure struct {
	rank int
	err  *fault.Error
	// told is true if the rank sent err, which then names its own call.
	told bool
	// final is true if the rank's standing shows the last call that it completed.
	final bool
	// silent is true if the rank may still be running.
	silent bool
	// closed is true if the rank said that it closed the group.
	closed bool
	// returned is the last call that the rank had returned from when it told of its failure, with recovery on.
	returned result
}

// Group is one rank's view of one communicator.
type Group struct {
	session *Session
	id      uint64 // the same on all members, and on no other group of theirs
	rank    int
	peers   []int // by rank
	// members are the ranks that take part, ascending, and audience their peers. Only a team lacks any.
	members, audience []int
	lineage           *lineage
	resigned          bool // from the lineage; the session's lock guards it
	limits            *atomic.Pointer[Limits]
	// A team runs the collectives of a communicator with recovery on, until a member
	// is lost. It keeps its failure to itself, and takes on that of the communicator's group.
	isTeam bool
	team   atomic.Pointer[Group]

	endpoints transport.Endpoints
	statuses  []transport.Status // by rank; nil except at this rank and its neighbours
	own       transport.OwnStatus

	// spread says that not all members are neighbours. reports are for that case.
	spread  bool
	reports reports

	// awaited has the ranks that each channel's calls are waiting for. The channel's user writes it.
	awaited [transport.Channels]atomic.Pointer[[]int]
	// callerWaits reports whether the program is waiting for the collective in progress. nil means that it is.
	callerWaits func() bool
	// returned is the last call that has returned, with recovery on.
	returned atomic.Uint64

	// alarm is set after failure or departures, so calls need no lock until then.
	alarm atomic.Bool

	// telling is held until a failure has been passed on, which Close must not cut short.
	telling sync.Mutex

	mu         sync.Mutex
	failure    *fault.Error
	departures []departure // in the order heard
	attached   bool        // the status pages may be touched
	closed     bool
	troubled   chan struct{} // closed once AsyncError is not nil
	earliest   *uint32       // the least Done of the failures that have been passed on

	// The collective in progress. Only the goroutine that runs it uses these.
	ctx context.Context
	sig *plan.Signature
	// These are when it last asked an awaited rank, and the outposts, for a report.
	asked, askedAround time.Time
	patience           Patience
}

// Open starts a group of some of g's ranks, this one among them. It hears their
// notices from now on. Attach, Discard or Close must follow.
func (g *Group) Open(name uint64, ranks []int) *Group {
	peers := make([]int, len(ranks))
	for i, rank := range ranks {
		peers[i] = g.peers[rank]
	}
	id := plan.Digest(g.id, name)
	return g.session.open(&Group{id: id, rank: slices.Index(ranks, g.rank), peers: peers, limits: newLimits(g.Limits())}, id)
}

// Renounce tells g's ranks that this one will never use the group of that name.
func (g *Group) Renounce(name uint64) {
	g.session.tell(g.peers, notice{Group: plan.Digest(g.id, name), Closed: true})
}

// IsLocal reports whether a rank is this one, or shares memory with it.
func (g *Group) IsLocal(rank int) bool { return !g.session.mesh.IsRemote(g.peers[rank]) }

// Members returns the ranks that take part, ascending, and Peers each rank's number at init. Neither may be changed.
func (g *Group) Members() []int    { return g.members }
func (g *Group) WorldRanks() []int { return g.peers }

// WorldRanksOf returns the numbers that ranks had at init, ascending.
func (g *Group) WorldRanksOf(ranks []int) (peers []int) {
	for _, rank := range ranks {
		peers = append(peers, g.peers[rank])
	}
	slices.Sort(peers)
	return peers
}

// Recovers reports whether the session goes on without the dead.
func (g *Group) Recovers() bool { return g.session.settings.Load().Recovery }

// rankOf is -1 for a peer that is no member.
func (g *Group) rankOf(peer int) int {
	if i := slices.Index(g.audience, peer); i >= 0 {
		return g.members[i]
	}
	return -1
}

// hear takes a peer's notice.
func (g *Group) hear(peer int, n notice) {
	rank := g.rankOf(peer)
	if rank >= 0 && n.Failed != nil {
		rank = n.Rank
	}
	if rank < 0 || rank >= len(g.peers) || rank == g.rank || n.Failed != nil && g.session.out[g.peers[rank]] {
		return
	}
	final := n.Report != nil || g.IsLocal(rank)
	news := n.Report == nil || g.reports.keep(rank, n)
	switch {
	case n.Failed != nil:
		g.depart(departure{rank: rank, err: n.Failed, told: true, final: final, returned: n.Returned})
	case n.Closed:
		g.depart(departure{rank: rank, err: fault.New(errcode.RankFailed, "rank %d closed its communicator", rank).Blaming(rank), final: final, closed: true})
	case news:
		g.Wake()
	}
}

// lose takes the end of a peer's connection, or the failure to make one.
func (g *Group) lose(peer int, cause error) {
	rank := g.rankOf(peer)
	if rank < 0 {
		return
	}
	err := fault.New(errcode.RankFailed, "rank %d exited", rank).Blaming(rank)
	silent := isSilence(cause)
	switch {
	case silent:
		err.Message = fmt.Sprint("rank ", rank, " ", cause)
	case g.IsLocal(rank), control.HungUp(cause):
	case control.NotListening(cause):
		err.Message += " or closed its communicator"
	default:
		err = control.Unreachable(g.rank, rank, cause)
	}
	if hosts := g.session.settings.Load().Hosts; hosts != nil && err.Code == errcode.RankFailed {
		err.Message += " (on host " + hosts[peer] + ")"
	}
	g.depart(departure{rank: rank, err: err, final: silent || g.IsLocal(rank), silent: silent})
}

func (g *Group) depart(d departure) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.ContainsFunc(g.departures, func(e departure) bool { return e.rank == d.rank && e.told == d.told && e.final == d.final }) {
		g.departures = append(g.departures, d)
	}
	g.alarm.Store(true)
	if g.ring(); d.told {
		g.upset(d.err)
	}
}

// upset follows a failure of any rank. It needs g.mu.
func (g *Group) upset(err *fault.Error) {
	select {
	case <-g.troubled:
	default:
		close(g.troubled)
	}
	if team := g.team.Load(); team != nil {
		team.FailLocally(err)
	}
}

// FailLocally is Fail on this rank alone. It reports whether err is the first. It is safe from any goroutine.
func (g *Group) FailLocally(err *fault.Error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failure != nil {
		return false
	}
	g.failure = err
	g.alarm.Store(true)
	if g.attached {
		g.own.SetFailed()
	}
	g.ring()
	g.upset(err)
	return true
}

// Wake wakes the rank on every channel. It is safe from any goroutine.
func (g *Group) Wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ring()
	if team := g.team.Load(); team != nil {
		team.Wake()
	}
}

// ring needs g.mu.
func (g *Group) ring() {
	if g.attached {
		g.endpoints.Wake()
	}
}

// Alarmed reports whether any rank has failed or left. It is safe from any goroutine.
func (g *Group) Alarmed() bool { return g.alarm.Load() }

// Failure returns the error that Fail kept, or nil. It is safe from any goroutine, and cheap while all is well.
func (g *Group) Failure() *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure
}

// Close leaves the group. No call may be in progress.
func (g *Group) Close() {
	g.telling.Lock()
	g.mu.Lock()
	n := notice{Group: g.id, Closed: true, Report: g.report(parting)}
	g.attached, g.closed = false, true
	disbanded := g.isTeam && g.failure != nil // its members are being summoned
	g.mu.Unlock()
	g.telling.Unlock() // a later Fail finds the group closed, and the session may have to wait for it
	g.endpoints.Detach()
	if disbanded {
		g.keepIdle()
	} else {
		g.session.tell(g.audience, n)
	}
	g.session.drop(g)
}

// Discard ends a group that no member will attach.
func (g *Group) Discard() { g.session.drop(g) }

// AsyncError returns the error that has failed the communicator on any rank, or nil.
// It is safe from any goroutine, and cheap while all is well.
func (g *Group) AsyncError() *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.departures, func(d departure) bool { return d.told }); g.failure == nil && i >= 0 {
		return g.departures[i].err
	}
	return g.failure
}

// PeerExit returns why a rank will send nothing more, or nil. All that it sent
// before can still be read. It is safe from any goroutine, and cheap while all is well.
func (g *Group) PeerExit(rank int) *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.departures, func(d departure) bool { return d.rank == rank }); i >= 0 {
		return g.departures[i].err
	}
	return nil
}

// exited reports whether a rank has closed the group, or is gone.
func (g *Group) exited(rank int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.departures, func(d departure) bool { return d.rank == rank && !d.told })
}
