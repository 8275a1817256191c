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

// Gate accepts connections and has each prove a key. It caps those that have yet to do so, in number
// and in time, so that strangers cannot use up the process's descriptors. Several listeners may share one.
type Gate struct {
	Key Key
	// Admit takes over a connection that has proved the key, on a goroutine of its own.
	Admit func(context.Context, *Conn)
	// TurnAway, if not nil, is told of each refusal, and of each failure to accept.
	TurnAway func(error)

	mu       sync.Mutex
	unproven []arrival // oldest first
}

type arrival struct {
	conn *Conn
	at   time.Time
}

// Serve calls accept until its listener is closed. It adds all its goroutines to work,
// and the end of ctx closes the connections that have yet to prove the key.
func (g *Gate) Serve(ctx context.Context, work *sync.WaitGroup, accept func() (*Conn, error)) {
	work.Go(func() {
		for {
			conn, err := accept()
			switch {
			case err == nil:
				for !g.enter(conn) {
					time.Sleep(time.Millisecond)
				}
				work.Go(func() { g.prove(ctx, conn) })
			case errors.Is(err, net.ErrClosed):
				return
			default:
				g.turnAway(fault.From(err))
				time.Sleep(10 * time.Millisecond) // out of descriptors, perhaps not for long
			}
		}
	})
}

// enter reports false if there is no room yet. It makes room by closing the
// oldest connection, once that has had time enough for a handshake.
func (g *Gate) enter(conn *Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if int64(len(g.unproven)) >= tuning.UnauthenticatedConnections.Value() {
		if time.Since(g.unproven[0].at) < time.Duration(tuning.HandshakeTime.Value()) {
			return false
		}
		g.unproven[0].conn.Close()
		g.unproven = slices.Delete(g.unproven, 0, 1)
	}
	g.unproven = append(g.unproven, arrival{conn, time.Now()})
	return true
}

// leave reports false if enter has closed the connection.
func (g *Gate) leave(conn *Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.unproven)
	g.unproven = slices.DeleteFunc(g.unproven, func(a arrival) bool { return a.conn == conn })
	return len(g.unproven) < before
}

func (g *Gate) prove(ctx context.Context, conn *Conn) {
	limited, cancel := stopwatch.WithTimeout(ctx, time.Duration(tuning.DialTime.Value()), nil)
	stop := context.AfterFunc(limited, conn.Close)
	err := conn.Prove(Acceptor, g.Key)
	inTime, kept := stop(), g.leave(conn)
	cancel()
	if err == nil && inTime && kept {
		g.Admit(ctx, conn)
		return
	}
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		if conn.Remote().IsValid() {
			refusal = refusal.In("from %v", conn.Remote())
		}
		g.turnAway(refusal)
	}
	conn.Close()
}

func (g *Gate) turnAway(err error) {
	if g.TurnAway != nil {
		g.TurnAway(err)
	}
}
