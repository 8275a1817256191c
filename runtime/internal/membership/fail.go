package membership

import (
	"strings"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Fail fails the communicator on all ranks and interrupts the calls in progress.
// It returns the first error that it was given. It is safe from any goroutine.
func (g *Group) Fail(err *fault.Error) *fault.Error {
	err = err.BlameIfSystem(g.rank)
	g.telling.Lock()
	defer g.telling.Unlock()
	if !g.FailLocally(err) || g.isTeam {
		return g.Failure()
	}
	g.mu.Lock()
	closed, n := g.closed, notice{Group: g.id, Rank: g.rank, Failed: brief(err), Report: g.report(parting), Returned: result(g.returned.Load())}
	g.mu.Unlock()
	if closed {
		return err
	}
	unaware := g.unaware()
	// Neighbours see an exit for themselves, and sooner than if each had to hear all the others.
	for before := len(g.peers) + 1; err.Code == errcode.RankFailed && len(unaware) > manyPeers && len(unaware) < before; unaware = g.unaware() {
		before = len(unaware)
		time.Sleep(noticePause)
	}
	if !g.spread {
		g.session.tell(unaware, n)
		return err
	}
	// A group that failed before it was attached has no outposts yet.
	g.connectOverlay()
	g.isEarliest(n.Report.Finished)
	g.session.tell(unaware, n)
	g.session.awaitPosts(g.mourned(err)...)
	return err
}

const (
	manyPeers   = 8
	noticePause = 2 * time.Millisecond
)

// unaware returns the peers, but for the neighbours that have failed already.
func (g *Group) unaware() (peers []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for rank, peer := range g.peers {
		if !g.attached || g.statuses[rank] == nil || !g.statuses[rank].Failed() {
			peers = append(peers, peer)
		}
	}
	return peers
}

// mourned returns the peers that an error says have gone.
func (g *Group) mourned(err *fault.Error) (peers []int) {
	for _, rank := range err.Ranks {
		if err.Code == errcode.RankFailed && rank >= 0 && rank < len(g.peers) {
			peers = append(peers, g.peers[rank])
		}
	}
	return peers
}

// brief cuts an error's text to what a socket takes at once, so that it is sent even if the process exits.
func brief(err *fault.Error) *fault.Error {
	const most = 4000
	if len(err.Message) <= most {
		return err
	}
	cut := *err
	cut.Message = strings.ToValidUTF8(err.Message[:most], "") + "..."
	return &cut
}
