package membership

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// This file decides how long a running job tries to make a connection, and whose fault it is if none is made.

// longestRedialPause keeps the end of an outage from going unnoticed for long.
const longestRedialPause = time.Duration(tuning.MaxNetworkRetryPause)

// shortestDial is how long one try may take, at least, however short the node timeout is.
const shortestDial = 2 * time.Second

// persist dials until it is clear that no connection can be made. A closed port is clear at once. Silence may be
// an outage, so it must outlast the node timeout, and the peer must meanwhile answer on some other path.
// If it does not, the heartbeat gives up on the peer, which ends ctx.
func (s *Session) persist(ctx context.Context, peer int, forData bool) (*control.Conn, error) {
	node, _ := s.pace()
	outage, cancel := stopwatch.WithTimeout(ctx, node, nil)
	defer cancel()
	s.watch.probe(peer)
	tryLimit := time.Duration(tuning.DialTime.Value())
	if node > 0 {
		tryLimit = min(tryLimit, max(node, shortestDial))
	}
	hangUps := retryDelays(int64(s.settings.Load().Retries), tuning.RetryPause.Value())
	redial := backoff.Policy{First: time.Duration(tuning.NetworkRetryPause.Value()), Max: longestRedialPause}
	for attempt := 0; ; attempt++ {
		lastTry := node > 0 && outage.Err() != nil && s.watch.answers(peer)
		try, endTry := stopwatch.WithTimeout(ctx, tryLimit, nil)
		conn, err := s.network.Dial(try, peer)
		endTry()
		_, stranger := errors.AsType[*fault.Error](err)
		pause := redial.Delay(attempt)
		switch {
		case err == nil, stranger, fault.Is(err, syscall.ECONNREFUSED), s.isGone(peer):
			return conn, err
		case fault.OutOfDescriptors(err):
			// A control connection is tried until there are some, since to give up would be to accuse the peer.
			if forData {
				return nil, err
			}
		case route.HungUp(err) && len(hangUps) > 0:
			pause, hangUps = hangUps[0], hangUps[1:]
		case route.HungUp(err), lastTry && s.watch.answers(peer):
			return nil, err
		}
		if !backoff.Sleep(ctx, pause) {
			return nil, err
		}
	}
}

// Unreachable is the error of a rank that cannot connect to another.
func Unreachable(from, to int, cause error) *fault.Error {
	if fault.OutOfDescriptors(cause) {
		return outOfDescriptors(from, to, cause)
	}
	return fault.New(errcode.Remote, "rank %d cannot reach rank %d: %v; check firewalls, %s, %s and %s",
		from, to, cause, param.SocketIfname, param.SocketFamily, param.PortRange).Blaming(from, to)
}

func outOfDescriptors(rank, peer int, cause error) *fault.Error {
	return fault.New(errcode.System, "rank %d has no descriptor left for a connection to rank %d: %w; raise ulimit -n", rank, peer, cause).Blaming(rank)
}
