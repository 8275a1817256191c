package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// World is what a rank knows once all have met.
type World struct {
	*summary
	*table

	// LocalPeers is valid until Meet returns.
	LocalPeers control.LocalPeers
	// Network is nil if all ranks are local. Meet closes it if it fails, and otherwise the caller must.
	Network *route.Network
	// NIC is the interface that this rank offers first, or "" if all ranks are on one machine. WhyNIC is the reason.
	NIC, WhyNIC string

	acceptor *acceptor // nil if Network is
}

// setTable completes the world. listener is the rank's, for its local peers.
func (w *World) setTable(r *Request, t *table, listener *control.Listener) error {
	if len(t.Sites) != r.Size || w.Network != nil && len(t.Addresses) != r.Size {
		return fmt.Errorf("the table has %d ranks, not %d", len(t.Sites), r.Size)
	}
	w.table = t
	w.LocalPeers = control.LocalPeers{Rank: r.Rank, Size: r.Size, Key: control.Key{Secret: r.Place.Secret}, Listener: listener, Names: map[int]string{}}
	for _, other := range w.SameMachine {
		if other.Rank != r.Rank && t.Sites[other.Rank].LocalGroup == t.Sites[r.Rank].LocalGroup {
			w.LocalPeers.Names[other.Rank] = other.Listener
		}
	}
	if w.Network != nil {
		w.Network.Addresses = t.Addresses
	}
	return nil
}

// ServePeers hands every connection that a remote peer makes to accept, with its hello.
// Until then those connections wait. It is called at most once.
func (w *World) ServePeers(accept func(*control.Conn, control.Hello)) {
	if w.acceptor != nil {
		w.acceptor.acceptPeer = accept
		close(w.acceptor.serving)
	}
}

// StatusDialer returns how to reach a rank's status server through its port, or nil if ranks have no ports.
func (w *World) StatusDialer() func(rank int) statusserver.DialFunc {
	if w.acceptor == nil {
		return nil
	}
	return func(rank int) statusserver.DialFunc {
		return func(ctx context.Context) (*control.Conn, error) { return w.dial(ctx, rank, hello{StatusQuery: true}) }
	}
}

// blameGrace is how long a rank that has lost a peer waits for the rendezvous to say why.
const blameGrace = time.Second

// AwaitVerdict is for a setup that has lost a peer, and is given the setup's context. The peer has usually failed
// for a reason of its own, so the rendezvous gets a moment to report that, before this rank reports the loss.
func AwaitVerdict(ctx context.Context) { backoff.Sleep(ctx, blameGrace) }

// DialRemote runs some of init's dials, which return a peer that they could not reach, and why. They get less time than
// init as a whole, so that the error can say what was tried.
func DialRemote(ctx context.Context, rank int, dial func(context.Context) (peer int, err error)) error {
	limit := min(3*tuning.DialTime.Duration(), stopwatch.Left(ctx, time.Hour)*2/3)
	dials, cancel := stopwatch.WithTimeout(ctx, limit, nil)
	defer cancel()
	peer, err := dial(dials)
	if err == nil {
		return nil
	}
	if control.NotListening(err) {
		AwaitVerdict(ctx)
	}
	if errors.Is(err, control.ErrNoHandshake) {
		return fault.New(errcode.Remote, "rank %d cannot reach rank %d: %v; it may be stopped", rank, peer, err).Blaming(peer)
	}
	return control.Unreachable(rank, peer, err)
}
