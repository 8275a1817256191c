package membership

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/status"
)

// StatusPoll finds out which call each member is in, and whether it answers. A local peer's status is read from its
// page, and a remote one is asked for a snapshot. A failure of any rank cuts every wait short, since its error says more.
// The methods are safe from any goroutine.
type StatusPoll struct {
	group *Group

	mu        sync.Mutex
	snapshots map[int]*diagnose.Snapshot // the latest of each remote member
	query     uint64                     // the number of the last query
	answered  map[int]uint64             // the last query that each remote member has answered
}

// of returns what is known of a member, or nil. The caller must be in a call of the group, or in Endpoints.whileAttached.
func (p *StatusPoll) of(rank int) diagnose.Status {
	if page := p.group.Endpoints.pages[rank]; page != nil {
		return page
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if snapshot := p.snapshots[rank]; snapshot != nil {
		return snapshot
	}
	return nil
}

// ranks returns what is known of all members. Using it has the same condition as of.
func (p *StatusPoll) ranks() diagnose.Ranks {
	return diagnose.Ranks{Self: p.group.rank, Members: p.group.members, Status: p.of}
}

// snapshot copies this rank's last calls, if there is a remote member that could need them.
func (p *StatusPoll) snapshot(calls uint32) (status *diagnose.Snapshot, isClosed bool) {
	e := &p.group.Endpoints
	if !p.group.hasRemote {
		return nil, e.whileAttached(func() {})
	}
	status = new(diagnose.Snapshot)
	isClosed = e.whileAttached(func() { status = diagnose.NewSnapshot(e.own, calls) })
	if isClosed {
		return nil, true
	}
	return status, false
}

// answer tells a peer this rank's status, and its failure if it has one.
func (p *StatusPoll) answer(peer int, query uint64) {
	g := p.group
	// An excluded rank keeps its failure to itself, as a view does. The failure is read before the status that goes with it.
	failure := g.Failure()
	if g.isView || g.session.isExcluded() {
		failure = nil
	}
	status, isClosed := p.snapshot(transport.RememberedCalls)
	m := &groupMessage{ID: g.id, Status: status, Closed: isClosed}
	if failure != nil && !isClosed {
		m = g.announcer.describe(failure, status)
	}
	m.Answer = query
	g.session.tell(message{Group: m}, peer)
}

// record keeps a remote member's snapshot, and reports whether it says anything new. answer is 0 if it came unasked.
func (p *StatusPoll) record(rank int, status *diagnose.Snapshot, answer uint64) bool {
	// Only the relayed news of a rank's failure can have overtaken its answer.
	isLatest := answer != 0 && p.group.PeerExit(rank) == nil
	p.mu.Lock()
	defer p.mu.Unlock()
	// A relayed snapshot may be older than the last. The last may also be so old that the call numbers have wrapped.
	const mostOvertaken = 1 << 20
	if p.snapshots == nil {
		p.snapshots, p.answered = map[int]*diagnose.Snapshot{}, map[int]uint64{}
	}
	last := p.snapshots[rank]
	if isLatest || last == nil || last.Finished-status.Finished-1 >= mostOvertaken {
		p.snapshots[rank] = status
	}
	p.answered[rank] = max(p.answered[rank], answer)
	return last == nil || last.Finished != status.Finished || !slices.Equal(last.Calls, status.Calls)
}

// answersFromNow returns a test of whether a rank has answered a query that has yet to be sent.
func (p *StatusPoll) answersFromNow() func(rank int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := p.query + 1
	return func(rank int) bool { return p.hasAnswered(rank, next) }
}

func (p *StatusPoll) hasAnswered(rank int, query uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.answered[rank] >= query
}

// ask queries the remote ones among the ranks. It returns a count of those that have neither answered nor left.
func (p *StatusPoll) ask(ranks ...int) (outstanding func() int) {
	g := p.group
	p.mu.Lock()
	p.query++
	query := p.query
	p.mu.Unlock()
	ranks = slices.DeleteFunc(slices.Clone(ranks), g.IsLocal)
	for _, rank := range ranks {
		g.session.topic.Post(g.worldRanks[rank], message{Group: &groupMessage{ID: g.id, Query: query}})
	}
	return func() int {
		ranks = slices.DeleteFunc(ranks, func(rank int) bool { return g.hasLeft(rank) || p.hasAnswered(rank, query) })
		return len(ranks)
	}
}

func (p *StatusPoll) hasFailed() bool { return p.group.AsyncError() != nil }

// refresh asks, and waits for the answers.
func (p *StatusPoll) refresh(ranks ...int) {
	if p.group.hasRemote && !p.hasFailed() {
		p.awaitAnswers(p.ask(ranks...))
	}
}

// refreshAll brings the status of every member up to date, and returns the failure that has cut it short, if any.
// That takes a connection to every rank, and ranks tend to time out together. So they ask in waves of doubling
// size, and the first to finish tells the rest of its error.
func (p *StatusPoll) refreshAll() *fault.Error {
	const timePerRank, longestWave = time.Millisecond, 100 * time.Millisecond
	g := p.group
	if !g.hasRemote {
		return nil
	}
	wave := min(time.Duration(len(g.worldRanks))*timePerRank, longestWave)
	stopwatch.Poll(time.Duration(bits.Len(uint(g.rank)))*wave, p.hasFailed)
	p.refresh(g.members...)
	return g.AsyncError()
}

// awaitAnswers waits for as long as answers keep coming.
func (p *StatusPoll) awaitAnswers(outstanding func() int) {
	before, left := math.MaxInt, outstanding()
	for left > 0 && left < before && !p.hasFailed() {
		stopwatch.Poll(p.group.session.pinger.replyTime(), func() bool { return outstanding() < left || p.hasFailed() })
		before, left = left, outstanding()
	}
}

// pingAll pings some world ranks, and waits for their answers. It returns what pinger.ask does.
func (p *StatusPoll) pingAll(peers []int) (answerOf func(peer int) *pong) {
	s := p.group.session
	answerOf = s.pinger.ask(peers...)
	pending := slices.Clone(peers)
	p.awaitAnswers(func() int {
		pending = slices.DeleteFunc(pending, func(peer int) bool { return answerOf(peer) != nil || s.causeOfLoss(peer) != nil })
		return len(pending)
	})
	return answerOf
}

// blameCollective asks all members, and names those that hold up collective number seq. It falls back on
// the awaited ranks. It names nobody if a failure cuts it short.
func (p *StatusPoll) blameCollective(seq uint32, awaited []int) diagnose.Blame {
	g := p.group
	hasAnswered := p.answersFromNow()
	if p.refreshAll() != nil {
		return diagnose.Blame{}
	}
	var absences diagnose.Absences
	g.Endpoints.whileAttached(func() { absences = p.ranks().Absences(seq) })
	if absences.Conclusive() {
		return absences.Blame(nil, awaited)
	}
	// A status page does not show that its owner is stopped, so the local peers are pinged.
	local := slices.DeleteFunc(g.otherMembers(), func(rank int) bool { return !g.IsLocal(rank) })
	pongOf := p.pingAll(g.WorldRanksOf(local))
	if p.hasFailed() {
		return diagnose.Blame{}
	}
	silent := slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool {
		return rank == g.rank || pongOf(g.worldRanks[rank]) != nil || hasAnswered(rank) || g.PeerExit(rank) != nil
	})
	return absences.Blame(silent, awaited)
}

// trace follows the wait-for graph from the blamed ranks to the cause. If no other machine can be reached, it blames this one.
func (p *StatusPoll) trace(b diagnose.Blame) diagnose.Blame {
	g, s := p.group, p.group.session
	others := slices.DeleteFunc(slices.Clone(b.Ranks), func(rank int) bool { return rank == g.rank })
	began := s.now()
	waits := p.followWaits(b, math.MaxInt)
	if slices.ContainsFunc(others, g.isElsewhere) && !p.hasFailed() && s.heartbeat.otherMachines() > 1 && s.heartbeat.isIsolated(began) {
		return diagnose.Blame{Ranks: g.membersOnThisMachine(), Omission: diagnose.Isolated, Guessed: true}
	}
	return waits.Trace(b, p.ranks(), g.worldRanks)
}

// followWaits pings the blamed ranks, then those that they wait for, and so on. It stops before it has asked more than so many.
func (p *StatusPoll) followWaits(b diagnose.Blame, most int) diagnose.Waits {
	g, s := p.group, p.group.session
	w := diagnose.Waits{
		Self: s.rank, Name: p.nameWorldRank,
		Graph: diagnose.WaitGraph{s.rank: g.WorldRanksOf(b.Ranks)}, Comms: map[int][]status.Comm{s.rank: s.pinger.waiting()},
	}
	for !p.hasFailed() {
		peers := w.Graph.Unasked(s.rank, s.mesh.Size())
		if len(peers) == 0 || len(w.Graph)-1+len(peers) > most {
			break
		}
		pongOf := p.pingAll(peers)
		for _, peer := range peers {
			w.Graph[peer] = nil
			if answer := pongOf(peer); answer != nil {
				w.Graph[peer], w.Comms[peer] = answer.Awaits, answer.Comms
			}
		}
	}
	return w
}

// nameWorldRank names a world rank by its number in the communicator, if it has one.
func (p *StatusPoll) nameWorldRank(worldRank int) string {
	if rank := slices.Index(p.group.worldRanks, worldRank); rank >= 0 {
		return diagnose.ByNumber(rank)
	}
	return diagnose.ByNumber(worldRank) + " of the job"
}

// ExplainLoss finds out why a link has ended, and words that for a call.
func (p *StatusPoll) ExplainLoss(l *transport.Lost, call any) *fault.Error {
	// relayTime is how long the news of a failure may lag behind the exit that it caused.
	const relayTime = 20 * time.Millisecond
	g := p.group
	if fault.OutOfDescriptors(l.Cause) {
		return control.Unreachable(g.rank, l.Peer, l.Cause).InCall(call)
	}
	if !g.isView { // For a view, the recovery round finds out.
		p.refresh(l.Peer)
		stopwatch.Poll(g.session.pinger.stretch(relayTime), p.hasFailed)
	}
	exit := g.PeerExit(l.Peer)
	if err := g.AsyncError(); err != nil {
		return err
	}
	if exit != nil {
		return exit.InCall(call)
	}
	return fault.New(errcode.Remote, "rank %d lost its connection to rank %d: %w", g.rank, l.Peer, l.Cause).InCall(call).Blaming(g.rank, l.Peer)
}

// RoundTrip returns the shortest of a few round trips to a rank on the control connection.
func (p *StatusPoll) RoundTrip(ctx context.Context, rank int) (time.Duration, error) {
	if rank == p.group.rank {
		return 0, nil
	}
	var trips [8]time.Duration
	for i := range trips {
		var err error
		if trips[i], err = p.ping(ctx, rank); err != nil {
			return 0, err
		}
	}
	return slices.Min(trips[:]), nil
}

func (p *StatusPoll) ping(ctx context.Context, rank int) (time.Duration, error) {
	g, peer := p.group, p.group.worldRanks[rank]
	pongOf := g.session.pinger.ask(peer)
	var watch stopwatch.Watch
	for {
		changed := g.session.nextChange()
		if answer := pongOf(peer); answer != nil {
			return answer.trip, nil
		}
		if g.hasLeft(rank) {
			return 0, g.PeerExit(rank)
		}
		if t := g.Timeouts.Timing(); watch.Elapsed() >= t.Job && t.Job > 0 {
			return 0, diagnose.Blame{Ranks: []int{rank}, Omission: diagnose.NoAnswer}.JobTimeout(t.Job, t.JobSetter)
		}
		select {
		case <-ctx.Done():
			return 0, fault.From(ctx.Err()).In("rank %d did not answer", rank).Blaming(rank)
		case <-g.mesh.Context().Done():
			return 0, fault.From(g.mesh.Context().Err()).In("the communicator was closed")
		case <-changed:
		case <-time.After(10 * time.Millisecond):
		}
	}
}
