package membership

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

const (
	// answerGrace is how long a failing rank waits for others to say where they stand. Only one that is stopped needs longer.
	answerGrace = time.Duration(tuning.StatusReplyTime)
	// relayGrace is how long the news of a failure may lag behind the exit that it caused.
	relayGrace = 20 * time.Millisecond
	// censusPerRank is about what it takes to connect to a rank and ask it.
	censusPerRank = time.Millisecond
	longestWave   = 100 * time.Millisecond
	// parting is how many of its last calls a rank reports unasked, when it fails or closes.
	parting = 4
)

// standing is where a rank stands: a neighbour's status page, or any other's last report.
type standing interface {
	Call(seq uint32) (plan.Signature, bool)
	Completed(seq uint32) bool
	Done() uint32
	Entered(seq uint32) bool
}

// report is a copy of a status page. It is immutable, and nil is a rank that has not reported.
type report struct {
	Finished uint32           `json:"done"`
	Calls    []plan.Signature `json:"calls,omitempty"` // consecutive
}

func (r *report) Call(seq uint32) (plan.Signature, bool) {
	if r != nil && len(r.Calls) > 0 {
		if i := seq - r.Calls[0].Seq(); i < uint32(len(r.Calls)) {
			return r.Calls[i], true
		}
	}
	return plan.Signature{}, false
}

// Done returns the number of the call that the rank completed last.
func (r *report) Done() uint32 {
	if r == nil {
		return 0
	}
	return r.Finished
}

func (r *report) Completed(seq uint32) bool { return r != nil && plan.Reached(r.Finished, seq) }

func (r *report) Entered(seq uint32) bool {
	_, ok := r.Call(seq)
	return ok || r.Completed(seq)
}

// report copies the end of this rank's status page, if anybody needs that. It needs g.mu.
func (g *Group) report(calls uint32) *report {
	if !g.spread {
		return nil
	}
	r := new(report)
	if g.attached {
		r.Finished = g.own.Done()
		for seq := r.Finished + 2 - calls; seq != r.Finished+2; seq++ {
			if sig, ok := g.own.Call(seq); ok {
				r.Calls = append(r.Calls, sig)
			} else if len(r.Calls) > 0 {
				break
			}
		}
	}
	return r
}

// reports are what the members that are not neighbours have said.
type reports struct {
	mu       sync.Mutex // taken after any other
	latest   map[int]*report
	round    uint64         // of the last question
	answered map[int]uint64 // by rank, the last round
}

// keep reports whether the notice says anything new.
func (rs *reports) keep(rank int, n notice) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.latest == nil {
		rs.latest, rs.answered = map[int]*report{}, map[int]uint64{}
	}
	// A relayed notice may come after a later report. The last report may also be so old that the count has wrapped.
	const mostOvertaken = 1 << 20
	last := rs.latest[rank]
	if n.Answer != 0 || last == nil || last.Finished-n.Report.Finished-1 >= mostOvertaken {
		rs.latest[rank] = n.Report
	}
	rs.answered[rank] = max(rs.answered[rank], n.Answer)
	return last == nil || last.Finished != n.Report.Finished || !slices.Equal(last.Calls, n.Report.Calls)
}

// fromNow returns a test of whether a rank has answered a question that is yet to be asked.
func (rs *reports) fromNow() (answered func(rank int) bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	round := rs.round
	return func(rank int) bool {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		return rs.answered[rank] > round
	}
}

func (g *Group) standing(rank int) standing {
	if s := g.statuses[rank]; s != nil {
		return s
	}
	g.reports.mu.Lock()
	defer g.reports.mu.Unlock()
	return g.reports.latest[rank]
}

// answer tells a peer where this rank stands.
func (g *Group) answer(peer int, round uint64) {
	doomed := g.session.isDoomed() // that is this rank's own affair
	g.mu.Lock()
	n := notice{Group: g.id, Rank: g.rank, Answer: round, Report: g.report(transport.RememberedCalls), Closed: g.closed}
	if g.closed {
		n.Report = nil // the page is gone
	} else if g.failure != nil && !g.isTeam && !doomed {
		n.Failed, n.Returned = brief(g.failure), result(g.returned.Load())
	}
	g.mu.Unlock()
	g.session.tell([]int{peer}, n)
}

// ask has those of the ranks that are not neighbours report, and returns a count of those that have neither done so nor gone.
func (g *Group) ask(ranks ...int) (owing func() int) {
	rs := &g.reports
	rs.mu.Lock()
	rs.round++
	round := rs.round
	rs.mu.Unlock()
	ranks = slices.DeleteFunc(slices.Clone(ranks), g.IsLocal)
	for _, rank := range ranks {
		g.session.reach(g.peers[rank]).post(notice{Group: g.id, Ask: round})
	}
	return func() int {
		ranks = slices.DeleteFunc(ranks, func(rank int) bool {
			gone := g.exited(rank)
			rs.mu.Lock()
			defer rs.mu.Unlock()
			return gone || rs.answered[rank] >= round
		})
		return len(ranks)
	}
}

// survey asks, and awaits the answers.
func (g *Group) survey(ranks ...int) {
	if g.spread && g.AsyncError() == nil {
		g.awaitAnswers(g.ask(ranks...))
	}
}

// awaitAnswers waits for as long as answers keep coming. It stops for a failure elsewhere, which then says more.
func (g *Group) awaitAnswers(owing func() int) {
	for before, left := math.MaxInt, owing(); left > 0 && left < before && g.AsyncError() == nil; before, left = left, owing() {
		await(g.session.pings.stretch(answerGrace), func() bool { return owing() < left || g.AsyncError() != nil })
	}
}

// Loss finds out why a link has ended, and words that for a call. It is safe from any goroutine.
func (g *Group) Loss(l *transport.Lost, call any) *fault.Error {
	if fault.OutOfDescriptors(l.Cause) {
		return control.Unreachable(g.rank, l.Peer, l.Cause).InCall(call)
	}
	if !g.isTeam { // whose muster finds out
		g.survey(l.Peer)
		await(g.session.pings.stretch(relayGrace), func() bool { return g.AsyncError() != nil })
	}
	gone := g.PeerExit(l.Peer)
	switch trouble := g.AsyncError(); {
	case trouble != nil:
		return trouble
	case gone != nil:
		return gone.InCall(call)
	}
	return fault.New(errcode.Remote, "rank %d lost its connection to rank %d: %w", g.rank, l.Peer, l.Cause).InCall(call).Blaming(g.rank, l.Peer)
}

// relay passes on a failure that is earlier than any that this rank has passed on, and so fails more calls.
func (g *Group) relay(n notice) {
	if !g.spread || n.Report == nil || n.Rank < 0 || n.Rank >= len(g.peers) || !g.isEarliest(n.Report.Finished) {
		return
	}
	s := g.session
	peers := g.peers
	if g.IsLocal(n.Rank) {
		// The neighbours have it first hand.
		peers = slices.DeleteFunc(slices.Clone(peers), func(peer int) bool { return !s.mesh.IsRemote(peer) })
	}
	s.tell(peers, notice{Group: n.Group, Rank: n.Rank, Failed: n.Failed, Report: n.Report, Returned: n.Returned})
	s.awaitPosts(g.mourned(n.Failed)...) // this rank may exit once it has heard
}

func (g *Group) isEarliest(done uint32) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.earliest != nil && plan.Reached(done, *g.earliest) {
		return false
	}
	g.earliest = &done
	return true
}
