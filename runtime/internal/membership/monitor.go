package membership

import (
	"errors"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
)

// monitor is a session as its mesh sees it. It implements control.Monitor and control.Handler.
type monitor struct{ session *Session }

func (m monitor) Receive(message control.Message) {
	var n notice
	message.Discard()
	if message.Decode(&n) {
		m.session.receive(message.From, n)
	}
}

func (m monitor) Heard(peer int) { m.session.noteSignOfLife(peer) }

// Connected measures the round trip, by which the time for answers is stretched.
func (m monitor) Connected(peer int) { m.session.pings.send(m.session.reach(peer), nil) }

func (m monitor) Disconnected(peer int, cause error, exited <-chan struct{}) {
	s := m.session
	if errors.Is(cause, control.ErrEvicted) {
		cause = errEvicted
	}
	s.lose(peer, cause)
	if s.mesh.IsRemote(peer) {
		s.testify(peer, nil)
	} else {
		s.awaitTermination(peer, exited)
	}
}

func (m monitor) Evicted() { m.session.doom(errcode.RankFailed) }

func (m monitor) IsActive() bool { return !m.session.isDoomed() }

func (m monitor) NodeTimeout() (timeout, heartbeat time.Duration) { return m.session.pace() }

func (m monitor) Watch(peer int) { m.session.watch.probe(peer) }

func (m monitor) Answers(peer int) bool { return m.session.watch.answers(peer) }
