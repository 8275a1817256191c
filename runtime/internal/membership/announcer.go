package membership

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// partingCalls is how many of its last calls a rank reports unasked, when it fails or closes.
const partingCalls = 4

// announcer spreads the news of a failure among a group's members.
type announcer struct {
	group *Group
	// announcing is held until this rank's failure has been passed on, which Close must not cut short.
	announcing sync.Mutex

	mu sync.Mutex
	// earliest is the lowest last completed call among the failures that this rank has passed on, or nil.
	earliest *uint32
}

// fail implements Group.Fail.
func (a *announcer) fail(err *fault.Error) *fault.Error {
	g := a.group
	a.announcing.Lock()
	defer a.announcing.Unlock()
	if !g.FailLocally(err) || g.isView {
		return g.Failure()
	}
	status, isClosed := g.Status.snapshot(partingCalls)
	if isClosed {
		return err
	}
	m := message{Group: a.describe(err, status)}
	peers := a.uninformedPeers(err)
	if !g.hasRemote {
		g.session.tell(m, peers...)
		return err
	}
	// A group that failed before it was attached has no overlay yet.
	g.connectOverlay()
	a.isEarliest(status.Finished)
	g.session.tell(m, peers...)
	a.flush(err)
	return err
}

// describe returns the message for this rank's failure. It cuts the error's text to what a
// socket takes at once, so that the message is sent even if the process exits.
func (a *announcer) describe(err *fault.Error, status *diagnose.Snapshot) *groupMessage {
	const longestText = 4000
	if len(err.Message) > longestText {
		cut := *err
		cut.Message = strings.ToValidUTF8(err.Message[:longestText], "") + "..."
		err = &cut
	}
	g := a.group
	return &groupMessage{ID: g.id, Rank: g.rank, Failed: err, Status: status, Returned: resultID(g.Views.returned.Load())}
}

// uninformedPeers returns the world ranks of the members, less the local ones that have failed already. Local
// peers see an exit for themselves, and sooner than if each had to hear all the others. So after an exit it
// waits for as long as many are left and their number falls.
func (a *announcer) uninformedPeers(err *fault.Error) []int {
	const manyPeers, pause = 8, 2 * time.Millisecond
	g := a.group
	for before := len(g.members) + 1; ; time.Sleep(pause) {
		ranks := g.members
		g.Endpoints.whileAttached(func() {
			ranks = slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool {
				page := g.Endpoints.pages[rank]
				return page != nil && page.Failed()
			})
		})
		if err.Code != errcode.RankFailed || len(ranks) <= manyPeers || len(ranks) == before {
			return g.WorldRanksOf(ranks)
		}
		before = len(ranks)
	}
}

// relay passes on a failure that is earlier than any that this rank has passed on, and so fails more calls.
func (a *announcer) relay(m *groupMessage) {
	g := a.group
	if !g.hasRemote || m.Status == nil || m.Rank < 0 || m.Rank >= len(g.worldRanks) || !a.isEarliest(m.Status.Finished) {
		return
	}
	peers := g.worldRanks
	if g.IsLocal(m.Rank) {
		// The local peers have it first hand.
		peers = slices.DeleteFunc(slices.Clone(peers), func(peer int) bool { return !g.mesh.IsRemote(peer) })
	}
	relayed := *m
	relayed.Answer = 0
	g.session.tell(message{Group: &relayed}, peers...)
	a.flush(m.Failed)
}

// isEarliest reports whether a failure after call number done is the earliest so far, and records it if so.
func (a *announcer) isEarliest(done uint32) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.earliest != nil && plan.Reached(done, *a.earliest) {
		return false
	}
	a.earliest = &done
	return true
}

// flush gives the news of err a moment to leave, since the program may exit once it has the
// error. It does not wait for the ranks that err says have gone.
func (a *announcer) flush(err *fault.Error) {
	var gone []int
	for _, rank := range err.Ranks {
		if err.Code == errcode.RankFailed && rank >= 0 && rank < len(a.group.worldRanks) {
			gone = append(gone, a.group.worldRanks[rank])
		}
	}
	a.group.session.flush(gone...)
}

// close waits for an announcement in progress, and prevents later ones. It returns this rank's last status.
func (a *announcer) close() *diagnose.Snapshot {
	a.announcing.Lock()
	defer a.announcing.Unlock()
	status, _ := a.group.Status.snapshot(partingCalls)
	a.group.Endpoints.markClosed()
	return status
}
