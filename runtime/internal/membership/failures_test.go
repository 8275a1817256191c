package membership

import (
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

func newUnattachedGroup() *Group {
	g := new(Group)
	g.initFailures(&g.Endpoints)
	return g
}

func TestOnlyAFailureFailsTheGroupAndItsView(t *testing.T) {
	g, view := newUnattachedGroup(), newUnattachedGroup()
	g.view.Store(view)
	exit, peers, own := fault.New(errcode.RankFailed, "exit"), fault.New(errcode.Aborted, "peer's"), fault.New(errcode.Timeout, "own")

	g.addExit(peerExit{rank: 1, kind: disconnected, err: exit})
	if !g.ErrorFlag() || g.PeerExit(1) != exit || g.PeerExit(2) != nil || g.AsyncError() != nil || view.ErrorFlag() {
		t.Errorf("after an exit, the group has %v and the view %v", g.AsyncError(), view.AsyncError())
	}

	g.addExit(peerExit{rank: 2, kind: failed, err: peers})
	<-g.asyncSet
	if g.AsyncError() != peers || g.Failure() != nil || view.Failure() != peers || g.hasLeft(2) || !g.hasLeft(1) {
		t.Errorf("after a peer's failure, the group has %v and the view %v", g.AsyncError(), view.AsyncError())
	}

	if !g.FailLocally(own) || g.FailLocally(exit) || g.Failure() != own || g.AsyncError() != own {
		t.Errorf("after two failures of its own, the group has %v", g.AsyncError())
	}
}
