package membership

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// exitGraceInCall is how long a call waits for what a remote rank may have sent before it exited.
const exitGraceInCall = 20 * time.Millisecond

// CallMonitor decides whether a group's collective in progress can still succeed. Only the goroutine that runs the collective uses it.
type CallMonitor struct {
	group *Group
	// IsAwaited reports whether the program is waiting for the collective. A started call that nobody waits for is
	// not what holds its rank up. It is set before the first collective, and nil means that the program always waits.
	IsAwaited func() bool

	ctx  context.Context
	sig  *plan.Signature
	wait waitState
	// These are when the awaited rank, and the overlay peers, were last asked for their status.
	askedAwaited, askedOverlay time.Time
}

// waitState is what Check remembers during one collective.
type waitState struct {
	begun      bool // Check has been called, so this state must be reset.
	timer      Timer
	comparedAt time.Duration // timer.Waited when the ranks' calls were last compared
	// These two belong to findsLateRank: how many ranks its next step asks beside the overlay peers, and whether it has ended.
	searchWidth int
	searchEnded bool
}

// Enter begins a collective. Complete or Fail must follow, whatever it returns, and sig must last until then.
func (m *CallMonitor) Enter(ctx context.Context, sig *plan.Signature) error {
	m.ctx, m.sig = ctx, sig
	m.group.Endpoints.own.Enter(ctx, sig)
	if !m.group.ErrorFlag() && ctx.Err() == nil {
		return nil
	}
	return m.Poll()
}

// Poll returns an error if the collective cannot succeed. It never blocks, and is cheap while all is well.
// Finding the ranks at fault for an ended context may block, so that is left to Fail.
func (m *CallMonitor) Poll() error {
	if m.group.ErrorFlag() {
		if err := m.obstacle(); err != nil {
			return err
		}
	}
	if m.ctx.Err() != nil {
		return errContextEnded
	}
	return nil
}

var errContextEnded = errors.New("the context of a collective has ended")

// Complete ends a collective that has succeeded.
func (m *CallMonitor) Complete() {
	m.group.Endpoints.own.Complete(m.sig.Seq())
	m.ctx = nil
	if m.wait.begun {
		m.endWait()
	}
}

func (m *CallMonitor) endWait() {
	m.ctx, m.wait = nil, waitState{}
	m.group.Timeouts.SetAwaited(transport.Collectives, nil)
}

// Fail ends a collective with an error. It fails the group, and returns the error that all ranks are told.
// It may block to find out which ranks are at fault.
func (m *CallMonitor) Fail(err error) error {
	defer m.endWait()
	g := m.group
	if errors.Is(err, errContextEnded) {
		err = g.Timeouts.contextError(m.ctx, m.call())
	} else if mismatch, ok := errors.AsType[*transport.Mismatch](err); ok {
		err = m.explain(mismatch)
	} else if lost, ok := errors.AsType[*transport.Lost](err); ok {
		err = g.Status.ExplainLoss(lost, m.sig.Name())
		if _, differs := m.firstDifference(); differs {
			err = m.explain(&transport.Mismatch{Peer: lost.Peer}) // The peer has left after a different call.
		}
	}
	return g.Fail(fault.From(err))
}

// obstacle returns the failure or exit that ends the collective, or nil. It ignores peers that
// completed the call before they left, or may have. A call that still needs one of those finds its link lost.
func (m *CallMonitor) obstacle() *fault.Error {
	own, exits := m.group.current()
	if own != nil {
		return own
	}
	for _, exit := range exits {
		switch {
		case !exit.final, diagnose.Completed(m.group.Status.of(exit.rank), m.sig.Seq()):
		case exit.kind == failed:
			return exit.err
		default:
			return exit.err.InCall(m.sig.Name())
		}
	}
	return nil
}

// Check is called before each sleep of a collective that waits for a peer, and may block. stalled and waited are as in Timer.
// It returns an error if the collective is to fail, and otherwise the longest sleep until the next Check.
func (m *CallMonitor) Check(peer int, stalled, waited time.Duration) (time.Duration, error) {
	g, timer := m.group, &m.wait.timer
	m.wait.begun = true
	if err := m.obstacle(); err != nil {
		return 0, err
	}
	timer.Stalled, timer.Waited = stalled, waited
	if m.ctx.Err() != nil {
		return 0, g.Timeouts.contextError(m.ctx, m.call(peer))
	}
	sleep := tuning.CompareTime.Duration()
	if waited < sleep {
		sleep -= waited
	} else if m.compareCalls(peer) {
		return 0, &transport.Mismatch{Peer: peer}
	}
	if exit := m.pendingExit(); exit != nil {
		switch {
		case stalled < exitGraceInCall:
			sleep = min(sleep, exitGraceInCall-stalled)
		case m.findsLateRank():
			return 0, exit.InCall(m.sig.Name())
		case g.AsyncError() == nil:
			sleep = 0 // The search goes on, unless a message has come.
		}
	}
	if g.Timeouts.Remaining(m.ctx, timer) <= 0 {
		if err := g.Timeouts.Check(m.ctx, timer, m.call(peer)); err != nil {
			return 0, err
		}
	}
	return min(sleep, g.Timeouts.Remaining(m.ctx, timer)), nil
}

// call describes the collective to Timeouts. The awaited ranks are blamed if no others are found.
func (m *CallMonitor) call(awaited ...int) Call {
	g, seq := m.group, m.sig.Seq()
	return Call{
		Name: m.sig.Name(),
		Blame: func(thorough bool) diagnose.Blame {
			if thorough {
				return g.Status.blameCollective(seq, awaited)
			}
			// Only the ranks that compareCalls keeps asking have a recent status.
			isStale := func(rank int) bool { return !g.isAlwaysConnected(rank) && !slices.Contains(awaited, rank) }
			return diagnose.Absences{Late: slices.DeleteFunc(g.Status.ranks().Late(seq), isStale)}.Blame(nil, awaited)
		},
		Positions: func(ranks []int) string { return g.Status.ranks().Positions(ranks, seq) },
	}
}

// compareCalls is for a collective that has long been waiting for a peer. Ranks in different calls may never send
// each other anything, so it reports whether the known statuses show a mismatch, and otherwise asks for newer ones.
//
// If ranks differ and wait for each other, two that differ are side by side in that cycle, so the awaited rank is asked often.
// The overlay peers are asked ever more seldom. They may show a mismatch before the last ranks have arrived.
func (m *CallMonitor) compareCalls(awaited int) (differ bool) {
	g, waited, period := m.group, m.wait.timer.Waited, tuning.CompareTime.Duration()
	if m.IsAwaited == nil || m.IsAwaited() {
		g.Timeouts.SetAwaited(transport.Collectives, []int{awaited})
	}
	if waited-m.wait.comparedAt >= period/2 {
		m.wait.comparedAt = waited
		_, differ = m.firstDifference()
	}
	if differ || !g.hasRemote {
		return differ
	}
	now := time.Now()
	if !g.IsLocal(awaited) && now.Sub(m.askedAwaited) >= period {
		m.askedAwaited = now
		g.Status.ask(awaited)
	}
	if now.Sub(m.askedOverlay) >= waited/2 {
		m.askedOverlay = now
		g.Status.ask(g.overlay()...)
	}
	return false
}

func (m *CallMonitor) firstDifference() (seq uint32, found bool) {
	return m.group.Status.ranks().FirstDifference(m.sig.Seq(), transport.RememberedCalls)
}

// explain words a mismatch. It gives the other ranks a moment to arrive, so that it can blame the minority.
func (m *CallMonitor) explain(mismatch *transport.Mismatch) *fault.Error {
	g, ranks := m.group, m.group.Status.ranks()
	if err := m.earlierLocalFailure(); err != nil {
		return err
	}
	if err := g.Status.refreshAll(); err != nil {
		return err
	}
	if seq, found := m.firstDifference(); found {
		stopwatch.Poll(tuning.CompareTime.Duration(), func() bool {
			g.Status.refresh(ranks.Late(seq)...)
			return len(ranks.Late(seq)) == 0 || g.Failure() != nil
		})
		if err := g.AsyncError(); err != nil && g.hasRemote {
			return err // Some statuses may be missing.
		}
		if err := ranks.Mismatch(seq); err != nil {
			return err
		}
	}
	return diagnose.MessageMismatch(g.rank, mismatch.Peer, mismatch.Got, mismatch.Want, m.sig.Layout()).InCall(m.sig.Name())
}

// earlierLocalFailure returns the error of a local peer that has failed without completing the collective, or nil.
// The peer's status page shows the failure before its message arrives, and all ranks are to get the same error.
func (m *CallMonitor) earlierLocalFailure() *fault.Error {
	g := m.group
	hasFailed := func(page transport.Status) bool { return page != nil && page.Failed() && !page.Completed(m.sig.Seq()) }
	if !slices.ContainsFunc(g.Endpoints.pages, hasFailed) {
		return nil
	}
	stopwatch.Poll(g.session.pinger.replyTime(), func() bool { return m.obstacle() != nil })
	return m.obstacle()
}

// pendingExit returns the error of a remote rank that exited without reporting its last call. It can have finished
// a collective that is not one-way only if every rank had entered it, so the caller must look for one that has not.
func (m *CallMonitor) pendingExit() *fault.Error {
	if !m.group.ErrorFlag() || m.wait.searchEnded || m.sig.Collective().IsOneWay() {
		return nil
	}
	return m.group.firstExit(func(e peerExit) bool { return !e.final && e.kind != failed })
}

// findsLateRank takes one step in the search for a rank that has not entered the collective. Only a fresh status proves that.
//
// Every rank may know of the exit, and if each dialled all the others, the news of a failure would wait behind those
// dials. So a step asks the overlay peers, which are mostly connected, and twice as many other ranks as the last step.
// A view takes only the first step: its news waits for a vote, and it recovers when the late rank comes, if not before.
func (m *CallMonitor) findsLateRank() bool {
	g := m.group
	hasAnswered, overlay := g.Status.answersFromNow(), g.overlay()
	var asked []int
	more := m.wait.searchWidth
	for _, rank := range m.unseen() {
		switch {
		case g.IsLocal(rank):
			return g.AsyncError() == nil
		case slices.Contains(overlay, rank):
			asked = append(asked, rank)
		case more > 0:
			asked = append(asked, rank)
			more--
		}
	}
	g.Status.refresh(asked...)
	// The answers are counted before the statuses are read. Otherwise an answer between the two would make its rank look late.
	asked = slices.DeleteFunc(asked, func(rank int) bool { return !hasAnswered(rank) })
	unseen := m.unseen()
	m.wait.searchWidth = min(2*m.wait.searchWidth+1, len(g.members))
	m.wait.searchEnded = len(unseen) == 0 || g.isView
	return slices.ContainsFunc(asked, func(rank int) bool { return slices.Contains(unseen, rank) }) && g.AsyncError() == nil
}

// unseen returns the members that are not known to have entered the collective or exited, starting after this rank.
func (m *CallMonitor) unseen() []int {
	g := m.group
	return slices.DeleteFunc(g.otherMembers(), func(rank int) bool {
		return diagnose.Entered(g.Status.of(rank), m.sig.Seq()) || g.PeerExit(rank) != nil
	})
}
