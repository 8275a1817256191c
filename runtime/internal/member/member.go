// Package member keeps track of a communicator's ranks: who has failed or left,
// and whether that ends the call in progress.
//
// A rank tells every peer, once, the error that failed it, and then that it has
// closed. A connection that ends with neither is a process that exited.
package member

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/control"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// notice is a message between two members. One field is set.
type notice struct {
	Failed *fault.Error `json:"failed,omitempty"`
	Closed bool         `json:"closed,omitempty"`
	Lend   *loanTerms   `json:"lend,omitempty"`
	Recall uint64       `json:"recall,omitempty"`
}

// departure is a peer that will take part in no further call.
type departure struct {
	peer int
	err  *fault.Error
	// told is true if the peer sent err, which then names its own call.
	told bool
}

// Group is one rank's view of its communicator.
type Group struct {
	rank       int
	conns      []*control.Conn // nil at rank
	statuses   []*shm.Status
	own        *shm.Status
	jobTimeout time.Duration
	listeners  sync.WaitGroup
	loans      loans

	// alarm is set after failure or departures, so calls need no lock until then.
	alarm atomic.Bool

	mu         sync.Mutex
	failure    *fault.Error
	departures []departure // in the order heard
	closed     bool        // the status pages may be unmapped

	// The call in progress. Only the calling goroutine uses these.
	ctx context.Context
	sig plan.Signature
}

// New takes over conns and starts to listen. The segments must outlive Close.
// A call may wait for jobTimeout in all, or for ever if that is 0.
func New(rank int, conns []*control.Conn, segments []*shm.Region, jobTimeout time.Duration) *Group {
	g := &Group{rank: rank, conns: conns, jobTimeout: jobTimeout}
	for _, s := range segments {
		g.statuses = append(g.statuses, shm.StatusOf(s))
	}
	g.own = g.statuses[rank]
	g.loans.open(g)
	for peer := range conns {
		if peer != rank {
			g.listeners.Go(func() { g.listen(peer) })
		}
	}
	return g
}

func (g *Group) listen(peer int) {
	for {
		var n notice
		file, err := g.conns[peer].ReceiveFile(&n)
		switch {
		case err != nil:
			g.depart(departure{peer: peer, err: fault.New(errcode.RankFailed, "rank %d exited", peer).Blaming(peer)})
			return
		case n.Closed:
			g.depart(departure{peer: peer, err: fault.New(errcode.RankFailed, "rank %d closed its communicator", peer).Blaming(peer)})
			return
		case n.Failed != nil:
			g.depart(departure{peer: peer, err: n.Failed, told: true})
		case n.Lend != nil:
			g.loans.accept(peer, *n.Lend, file)
			g.own.Ring()
		case n.Recall != 0:
			g.loans.giveBack(peer, n.Recall)
		}
	}
}

func (g *Group) depart(d departure) {
	g.mu.Lock()
	g.departures = append(g.departures, d)
	g.mu.Unlock()
	g.alarm.Store(true)
	g.own.Ring()
}

// tell sends n to all peers. One that cannot be reached has gone, which its listener reports.
func (g *Group) tell(n notice) {
	for _, c := range g.conns {
		if c != nil {
			_ = c.Send(n)
		}
	}
}

// Fail fails the communicator on all ranks and interrupts the call in progress.
// It returns the first error that it was given. It is safe from any goroutine.
func (g *Group) Fail(err *fault.Error) *fault.Error {
	g.mu.Lock()
	if g.failure != nil {
		defer g.mu.Unlock()
		return g.failure
	}
	g.failure = err
	g.alarm.Store(true)
	open := !g.closed
	if open {
		g.own.SetFailed()
		g.own.Ring()
	}
	g.mu.Unlock()
	if open {
		g.tell(notice{Failed: err})
	}
	return err
}

// Failed reports whether Fail has been called. It is safe from any goroutine.
func (g *Group) Failed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure != nil
}

// Close leaves the group. No call may be in progress.
func (g *Group) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.tell(notice{Closed: true})
	for _, c := range g.conns {
		if c != nil {
			c.Close()
		}
	}
	g.listeners.Wait()
	g.loans.close()
}
