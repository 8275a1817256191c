package membership

import (
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// A relayed failure can overtake an answer that its rank sent earlier. If that answer
// replaced the failure's status, a call that the rank has completed would fail.
func TestALateAnswerDoesNotReplaceTheStatusOfAFailure(t *testing.T) {
	g := newUnattachedGroup()
	p := &g.Status
	p.group = g

	p.record(1, &diagnose.Snapshot{Finished: 20}, 1)
	p.record(1, &diagnose.Snapshot{Finished: 8}, 2) // The call numbers have wrapped.
	if got := p.snapshots[1].Finished; got != 8 {
		t.Errorf("after an answer that shows call 8, the status shows call %d", got)
	}

	p.record(1, &diagnose.Snapshot{Finished: 10}, 0)
	g.addExit(peerExit{rank: 1, kind: failed, final: true, err: fault.New(errcode.Aborted, "aborted")})
	p.record(1, &diagnose.Snapshot{Finished: 9}, 3)
	if got := p.snapshots[1].Finished; got != 10 || !p.hasAnswered(1, 3) {
		t.Errorf("after a failure past call 10 and a late answer, the status shows call %d", got)
	}
}
