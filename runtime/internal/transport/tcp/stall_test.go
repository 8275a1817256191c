package tcp

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/runtime/internal/transport"
)

// pingedPeer is a control plane whose one peer answers pings while it is reachable.
type pingedPeer struct {
	transport.Control
	detector  *stallDetector
	reachable bool
	pending   []uint64
	watched   bool
}

func (p *pingedPeer) Post(_ int, message any) {
	p.pending = append(p.pending, message.(stallMessage).Ping)
}
func (p *pingedPeer) Watch(int) { p.watched = true }

func (p *pingedPeer) answer() {
	for p.reachable && len(p.pending) > 0 {
		p.detector.receive(1, stallMessage{Pong: p.pending[0]})
		p.pending = p.pending[1:]
	}
}

func TestSocketFailsOnlyIfItsPeerAnswersMeanwhile(t *testing.T) {
	const node, step, never = 3 * time.Second, 10 * time.Millisecond, time.Minute
	for name, c := range map[string]struct {
		outage        time.Duration
		retransmits   bool
		from, through time.Duration
	}{
		"the peer answers":           {0, true, 2 * node / 3, node},
		"the kernel is backing off":  {0, false, never, never},
		"the peer is silent":         {never, true, never, never},
		"it answers after an outage": {2 * node, true, 2*node + node/2, 3 * node},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tr := New(1)
				peer := &pingedPeer{detector: &tr.stalls}
				tr.control = peer
				s, tries := &stall{tries: 1}, 1
				var elapsed time.Duration
				for elapsed < never && !tr.stalls.hasFailed(s, 1, tries, false, node) {
					peer.reachable = elapsed >= c.outage
					peer.answer()
					time.Sleep(step)
					elapsed += step
					if c.retransmits {
						tries++
					}
				}
				if elapsed < c.from || elapsed > c.through || peer.watched != (c.outage > 0) {
					t.Errorf("it failed after %v, and the peer is watched: %v", elapsed, peer.watched)
				}
			})
		})
	}
}
