// Package bootstrap brings the ranks of a communicator together.
//
// Ranks meet at a rendezvous, in three stages. Identity: each proves the secret
// and claims a rank. Capabilities: each gets all ranks' and draws the same
// agreement from them. Resources: each reserves its pool, connects to every
// peer and attaches theirs. The rendezvous then gives all ranks one verdict.
package bootstrap

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/control"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// verdictGrace is how long a rank that gives up waits to hear who is to blame.
const verdictGrace = 2 * time.Second

// Request is one rank's wish to join.
type Request struct {
	Place                 Place
	Rank, Size            int
	Capabilities          Capabilities
	BuffSize, BuffSizeMax int64
	Timeout               time.Duration // 0 means none
}

// World is what a rank has once all have met. Slices are indexed by rank.
type World struct {
	Agreement
	Pool *shm.Pool
	// Segments each start the first block of their owner's pool.
	Segments []shm.Segment
	Conns    []*control.Conn // nil at the rank's own place
}

// Close is for a world that no session has taken over.
func (w *World) Close() {
	for peer, c := range w.Conns {
		if c != nil {
			c.Close()
			w.Segments[peer].Release()
		}
	}
	if w.Pool != nil {
		w.Pool.Close()
	}
}

// Meet returns once all ranks have succeeded, or all that came have been told why not.
func Meet(ctx context.Context, r Request) (*World, error) {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout,
			fault.New(errcode.Timeout, "%s of %v ran out", param.ConnectTimeout, r.Timeout))
		defer cancel()
	}
	if r.Size == 1 && r.Place.Name == "" {
		return connect(ctx, r, &roster{Joins: []join{{Capabilities: r.Capabilities}}}, nil)
	}

	door := "goccl/rank/" + randomName()
	listener, err := control.Listen(door)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	me := join{Wire: wireVersion, Rank: r.Rank, Size: r.Size, Process: process, Door: door, Capabilities: r.Capabilities}

	var server *Server
	defer func() {
		// This process may exit as soon as it has the result.
		if server != nil {
			server.Wait(ctx)
		}
	}()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if server == nil && r.Place.FirstComerServes {
			if server, err = Serve(r.Place, r.Rank, 0); err != nil && !errors.Is(err, syscall.EADDRINUSE) {
				return nil, err
			}
		}
		g, err := arrive(ctx, r.Place, me)
		if err == nil {
			defer g.conn.Close()
			return g.attend(ctx, r, listener)
		}
		if _, final := errors.AsType[*fault.Error](err); final {
			return nil, err
		}
		if ctx.Err() == nil && (!r.Place.FirstComerServes || server != nil) {
			return nil, fault.New(errcode.InvalidUsage, "nobody serves the rendezvous (%w): a unique id works once, "+
				"on the host that made it, within %s and while the process that made it runs", err, param.ConnectTimeout)
		}
		// The server went away before it took this rank in: elect another.
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, gaveUp(ctx, r.Rank).In("the rendezvous did not answer")
		}
	}
}

// guest is a rank that the rendezvous has taken in.
type guest struct {
	conn *control.Conn
	host int // the serving rank, or noRank
}

// arrive is the identity stage. Only a *fault.Error is final.
func arrive(ctx context.Context, place Place, me join) (_ *guest, err error) {
	conn, err := control.Dial(ctx, place.Name)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, conn.Close)
	defer func() {
		stop()
		if err != nil {
			conn.Close()
		}
	}()
	if err := conn.Prove(control.Dialer, place.Secret); err != nil {
		if refusal, ok := errors.AsType[*fault.Error](err); ok {
			return nil, refusal.In("rank %d cannot enter the rendezvous", me.Rank)
		}
		return nil, err
	}
	if err := conn.Send(me); err != nil {
		return nil, err
	}
	var a answer
	if err := conn.Receive(&a); err != nil {
		return nil, err
	}
	if a.Failed != nil {
		return nil, a.Failed
	}
	return &guest{conn, a.Host}, nil
}

// attend goes through the other two stages.
func (g *guest) attend(ctx context.Context, r Request, listener *control.Listener) (*World, error) {
	rosters, verdicts := make(chan *roster, 1), make(chan *fault.Error, 1)
	working, interrupt := context.WithCancel(ctx)
	defer interrupt()
	go func() {
		verdicts <- g.listen(rosters)
		interrupt()
	}()

	var world *World
	var own *fault.Error
	select {
	case all := <-rosters:
		var err error
		if world, err = connect(working, r, all, listener); err == nil {
			_ = g.conn.Send(report{}) // a lost rendezvous shows in the verdict
		} else if working.Err() == nil {
			own = fault.From(err)
			_ = g.conn.Send(report{Failed: own})
		}
	case <-working.Done():
	}

	var verdict *fault.Error
	select {
	case verdict = <-verdicts:
	case <-ctx.Done():
		if own == nil {
			own = gaveUp(ctx, r.Rank)
			_ = g.conn.Send(report{Failed: own, GaveUp: true})
		}
		select {
		case verdict = <-verdicts:
		case <-time.After(verdictGrace):
			verdict = own.In("%s does not answer", g.hostName())
		}
	}
	if verdict == nil && world != nil {
		return world, nil
	}
	if world != nil {
		world.Close()
	}
	if verdict == nil {
		verdict = fault.New(errcode.Internal, "the rendezvous ended before rank %d was ready", r.Rank)
	}
	if own != nil && own.Code == verdict.Code {
		verdict.Cause = own.Cause
	}
	return nil, verdict
}

// listen passes on the roster, and returns the verdict: nil for success.
func (g *guest) listen(rosters chan<- *roster) *fault.Error {
	for {
		var a answer
		if err := g.conn.Receive(&a); err != nil {
			gone := fault.New(errcode.RankFailed, "%s exited", g.hostName())
			if g.host != noRank {
				gone = gone.Blaming(g.host)
			}
			return gone
		}
		if a.Roster == nil || rosters == nil {
			return a.Failed
		}
		rosters <- a.Roster
		rosters = nil
	}
}

func (g *guest) hostName() string {
	if g.host == noRank {
		return "the process that made the unique id"
	}
	return fault.Ranks([]int{g.host}) + ", which serves the rendezvous,"
}

func gaveUp(ctx context.Context, rank int) *fault.Error {
	err := fault.New(fault.From(ctx.Err()).Code, "rank %d gave up: %v", rank, context.Cause(ctx))
	err.Cause = ctx.Err()
	return err.Blaming(rank)
}
