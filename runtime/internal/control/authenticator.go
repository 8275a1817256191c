package control

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Authenticator accepts connections and has each prove a key. It caps those that have yet to do so, in number
// and in time, so that other programs cannot use up the process's descriptors. Several listeners may share one.
type Authenticator struct {
	Key Key
	// Accept takes over a connection that has proved the key, on a goroutine of its own.
	Accept func(context.Context, *Conn)
	// Refused, if not nil, is told of each refusal, and of each failure to accept.
	Refused func(*fault.Error)

	mu      sync.Mutex
	pending []pendingConn // oldest first
}

type pendingConn struct {
	conn *Conn
	at   time.Time
}

// Serve calls accept until its listener is closed. It adds all its goroutines to work,
// and the end of ctx closes the connections that have yet to prove the key.
func (a *Authenticator) Serve(ctx context.Context, work *sync.WaitGroup, accept func() (*Conn, error)) {
	work.Go(func() {
		for {
			conn, err := accept()
			switch {
			case err == nil:
				for !a.addPending(conn) {
					time.Sleep(time.Millisecond)
				}
				work.Go(func() { a.prove(ctx, conn) })
			case errors.Is(err, net.ErrClosed):
				return
			default:
				a.refused(fault.From(err))
				time.Sleep(10 * time.Millisecond) // The process is out of descriptors, perhaps not for long.
			}
		}
	})
}

// addPending reports false if there is no room yet. It makes room by closing the
// oldest connection, once that has had time enough for a handshake.
func (a *Authenticator) addPending(conn *Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if int64(len(a.pending)) >= tuning.UnauthenticatedConnections.Value() {
		if time.Since(a.pending[0].at) < tuning.HandshakeTime.Duration() {
			return false
		}
		a.pending[0].conn.Close()
		a.pending = slices.Delete(a.pending, 0, 1)
	}
	a.pending = append(a.pending, pendingConn{conn, time.Now()})
	return true
}

// removePending reports false if addPending has closed the connection.
func (a *Authenticator) removePending(conn *Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.pending)
	a.pending = slices.DeleteFunc(a.pending, func(p pendingConn) bool { return p.conn == conn })
	return len(a.pending) < before
}

func (a *Authenticator) prove(ctx context.Context, conn *Conn) {
	limited, cancel := stopwatch.WithTimeout(ctx, tuning.DialTime.Duration(), nil)
	err := conn.Prove(limited, Acceptor, a.Key)
	cancel()
	kept := a.removePending(conn)
	if err == nil && kept {
		a.Accept(ctx, conn)
	} else if refusal, ok := errors.AsType[*fault.Error](err); ok {
		if _, remote := conn.Addresses(); remote.IsValid() {
			refusal = refusal.In("from %v", remote)
		}
		a.refused(refusal)
	}
}

func (a *Authenticator) refused(err *fault.Error) {
	if a.Refused != nil {
		a.Refused(err)
	}
}
