package control

import (
	"context"
	"encoding/json"
	"errors"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Hello is the first message on a connection to a remote peer's listener, which answers with a Verdict.
// It asks for a topic's socket, for the answer to a probe, or else for the control connection.
type Hello struct {
	From       int             `json:"from"`
	Generation int             `json:"generation,omitempty"` // of the control connection; see remotePeer
	Probe      bool            `json:"probe,omitempty"`
	Topic      string          `json:"topic,omitempty"`
	Body       json.RawMessage `json:"body,omitempty"`
}

func (h *Hello) isControl() bool { return h.Topic == "" }

// brokenHandshake is a control connection that broke while it was being made, which says nothing of the peer.
type brokenHandshake struct{ error }

func (b brokenHandshake) Unwrap() error { return b.error }

var (
	errRefused = errors.New("it has closed the communicator")
	// ErrEvicted is the failure of a dial whose listener says that this rank has been voted out.
	ErrEvicted = errors.New("was evicted by the other ranks")
)

// pair dials a peer in the background, unless either end has begun to. It calls settle unless the peer's dial wins.
func (m *Mesh) pair(ctx context.Context, peer int, h Hello, p *Pairing, settle Settle) {
	if !p.Begin() {
		return
	}
	h.From = m.Rank()
	m.Go(func() {
		dials, cancel := context.WithCancel(m.peers[peer].remote.dials)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		retry := backoff.Policy{First: time.Millisecond, Max: 100 * time.Millisecond}
		for attempt := 0; !p.peerWon(); attempt++ {
			conn, verdict, err := m.sendHello(dials, peer, h)
			switch {
			case verdict == Accepted:
				if p.win() {
					settle(conn, nil)
				} else {
					conn.Close()
				}
				return
			case verdict == Crossed && peer < m.Rank():
				// The peer's dial is on its way, unless the peer has died, which the next try shows.
				time.Sleep(retry.Delay(attempt))
			default:
				if p.giveUp() {
					settle(nil, err)
				}
				return
			}
		}
	})
}

// sendHello makes one connection, and returns it if the peer accepts it.
func (m *Mesh) sendHello(ctx context.Context, peer int, h Hello) (conn *Conn, verdict Verdict, err error) {
	persistent := m.persistent.Load()
	if persistent {
		conn, err = m.dialPersistently(ctx, peer, h.isControl())
	} else {
		conn, err = m.config.Network.Dial(ctx, peer)
	}
	if err != nil {
		return nil, "", err
	}
	var asked MessageConn = conn
	if h.isControl() {
		asked = m.wrap(peer, conn)
	}
	err = Exchange(ctx, asked, h, &verdict)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, "", context.Cause(ctx)
	case verdict == Accepted:
		return conn, verdict, nil
	case verdict == evicted:
		m.monitor.Evicted()
		err = ErrEvicted
	case verdict == outdated:
		err = brokenHandshake{syscall.ECONNRESET}
	case err == nil:
		err = errRefused
	case persistent && h.isControl():
		err = brokenHandshake{err}
	}
	conn.Close()
	return nil, verdict, err
}

// shortestDial is how long one try may take, at least, however short the node timeout is.
const shortestDial = 2 * time.Second

// dialPersistently dials until it is clear that no connection can be made. A closed port is clear at once. Silence may be
// an outage, so it must outlast the node timeout, and the peer must meanwhile answer on some other path.
// If it does not, the failure detector fences the peer, which ends ctx.
func (m *Mesh) dialPersistently(ctx context.Context, peer int, isControl bool) (*Conn, error) {
	node, _ := m.monitor.NodeTimeout()
	outage, cancel := stopwatch.WithTimeout(ctx, node, nil)
	defer cancel()
	m.monitor.Watch(peer)
	tryLimit := tuning.DialTime.Duration()
	if node > 0 {
		tryLimit = min(tryLimit, max(node, shortestDial))
	}
	afterHangUp := backoff.Policy{First: tuning.RetryPause.Duration(), Max: 64 * tuning.RetryPause.Duration()}.Jittered(m.config.Retries)
	// The longest pause keeps the end of an outage from going unnoticed for long.
	redial := backoff.Policy{First: tuning.NetworkRetryPause.Duration(), Max: tuning.MaxNetworkRetryPause.Duration()}
	for attempt := 0; ; attempt++ {
		lastTry := node > 0 && outage.Err() != nil && m.monitor.Answers(peer)
		try, endTry := stopwatch.WithTimeout(ctx, tryLimit, nil)
		conn, err := m.config.Network.Dial(try, peer)
		endTry()
		pause := redial.Delay(attempt)
		switch {
		case err == nil, keyRefused(err), fault.Is(err, syscall.ECONNREFUSED), m.isGone(peer):
			return conn, err
		case fault.OutOfDescriptors(err):
			// A control connection is tried until there are some, since to give up would be to blame the peer.
			if !isControl {
				return nil, err
			}
		case HungUp(err) && len(afterHangUp) > 0:
			pause, afterHangUp = afterHangUp[0], afterHangUp[1:]
		case HungUp(err), lastTry && m.monitor.Answers(peer):
			return nil, err
		}
		if !backoff.Sleep(ctx, pause) {
			return nil, err
		}
	}
}

// Accept takes over a connection that a peer has made to this rank's listener, and whose hello has been read.
func (m *Mesh) Accept(conn *Conn, h Hello) {
	if h.Probe {
		m.answerProbe(conn, h.From)
		return
	}
	verdict, settle := m.answerHello(h)
	// The verdict is written before anybody else can use the connection.
	err := conn.Send(verdict)
	if err != nil || verdict != Accepted {
		conn.Close()
	}
	if err != nil && h.isControl() {
		err = brokenHandshake{err}
	}
	if verdict == Accepted {
		settle(conn, err)
	}
}

func (m *Mesh) answerHello(h Hello) (Verdict, Settle) {
	if !m.IsRemote(h.From) {
		return Refused, nil
	}
	from := m.peers[h.From]
	if from.evicted.Load() {
		return evicted, nil
	}
	var pairing *Pairing
	var settle Settle
	if h.isControl() {
		pairing, settle = from.remote.accept(h.Generation)
	} else if handler, ok := m.handlers[h.Topic].(SocketHandler); ok {
		pairing, settle = handler.AcceptSocket(Message{From: h.From, body: h.Body})
	}
	verdict := Refused
	if pairing != nil {
		verdict = pairing.Answer(m.Rank() < h.From)
	}
	if verdict == Refused && h.isControl() && from.remote.failure() == nil {
		verdict = outdated
	}
	return verdict, settle
}

// Probe reports whether a remote peer answers on a new connection within the limit.
func (m *Mesh) Probe(peer int, limit time.Duration) bool {
	ctx, cancel := stopwatch.WithTimeout(m.running, limit, nil)
	defer cancel()
	socket, err := m.config.Network.Dial(ctx, peer)
	if err == nil || errors.Is(err, ErrNoHandshake) || NotListening(err) {
		m.monitor.Heard(peer) // Its kernel has answered, at least.
	}
	if err != nil {
		return false
	}
	defer socket.Close()
	var verdict Verdict
	_ = Exchange(ctx, m.wrap(peer, socket), Hello{From: m.Rank(), Probe: true}, &verdict) // An error is no answer.
	if verdict == evicted {
		m.monitor.Evicted()
	}
	return verdict == Accepted
}

// answerProbe accepts the probe of any peer whose heartbeats this rank would answer.
func (m *Mesh) answerProbe(conn *Conn, from int) {
	defer conn.Close()
	if !m.IsRemote(from) {
		return
	}
	verdict := Accepted
	if m.peers[from].evicted.Load() {
		verdict = evicted
	} else if !m.monitor.IsActive() || m.isGone(from) {
		verdict = Refused
	}
	_ = m.wrap(from, conn).SendFile(verdict, nil) // The peer then finds no answer.
}
