package bootstrap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// verdictGrace is how long a rank that gives up waits to hear who is to blame.
const verdictGrace = 2 * time.Second

// serverConn is a rank's connection to a rendezvous that has accepted it.
type serverConn struct {
	conn      *control.Conn
	server    atomic.Int64 // the serving rank, or noRank; receive writes it
	summaries chan *summary
	tables    chan *table // from the server, or from the rank's parent in the tree
}

// runStages goes through the stages after the first.
func (c *serverConn) runStages(ctx context.Context, r *Request, listener *control.Listener) (*World, error) {
	verdicts := make(chan *fault.Error, 1)
	working, interrupt := context.WithCancel(ctx)
	defer interrupt()
	go func() {
		verdicts <- c.receive()
		interrupt()
	}()

	var own *fault.Error
	world := new(World)
	err := c.prepare(working, r, world, listener)
	if err == nil {
		_ = c.conn.Send(report{}) // A lost rendezvous shows in the verdict.
	} else if working.Err() == nil {
		own = fault.From(err)
		if len(own.Ranks) == 0 {
			own = own.In("rank %d", r.Rank).Blaming(r.Rank)
		}
		_ = c.conn.Send(report{Failed: own})
	}

	var verdict *fault.Error
	select {
	case verdict = <-verdicts:
	case <-ctx.Done():
		if own == nil {
			own = gaveUp(ctx, r.Rank)
			_ = c.conn.Send(report{Failed: own, GaveUp: true})
		}
		grace, cancel := stopwatch.WithTimeout(context.WithoutCancel(ctx), verdictGrace, nil)
		defer cancel()
		select {
		case verdict = <-verdicts:
		case <-grace.Done():
			verdict = serverIsSilent(own, int(c.server.Load()))
		}
	}
	if verdict == nil && err == nil {
		return world, nil
	}
	if world.Network != nil {
		world.Network.Close()
	}
	if verdict == nil {
		verdict = fault.New(errcode.Internal, "the rendezvous ended before rank %d was ready", r.Rank)
	}
	if own != nil && own.Code == verdict.Code {
		verdict.Cause = own.Cause
	}
	return nil, verdict
}

// prepare does this rank's part of each stage, and fills in w as it goes.
func (c *serverConn) prepare(ctx context.Context, r *Request, w *World, listener *control.Listener) (err error) {
	select {
	case w.summary = <-c.summaries:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := r.IgnoreAliases(w.IgnoredAliases); err != nil {
		return err
	}
	if w.Nonce != nil {
		port, err := w.openPort(r, c.tables)
		if err != nil {
			return err
		}
		_ = c.conn.Send(report{Port: port}) // A lost rendezvous ends ctx.
	}
	select {
	case t := <-c.tables:
		err = w.setTable(r, t, listener)
	case <-ctx.Done():
		return ctx.Err()
	}
	if err == nil && w.Network != nil {
		err = DialRemote(ctx, r.Rank, w.forwardTable)
	}
	if err != nil {
		return err
	}
	return r.Setup(ctx, w)
}

// putFirst puts a value into a channel that holds one, unless one is there.
func putFirst[T any](c chan T, value T) {
	select {
	case c <- value:
	default:
	}
}

// receive passes on the summary and the table, and returns the verdict: nil for success.
func (c *serverConn) receive() *fault.Error {
	for {
		var a answer
		switch err := c.conn.Receive(&a); {
		case err != nil:
			server := int(c.server.Load())
			return blameServer(fault.New(errcode.RankFailed, "%s exited", serverName(server)), server)
		case a.Poll:
			c.server.Store(int64(a.Server))
			c.conn.Post(report{Present: true})
		case a.Summary != nil:
			putFirst(c.summaries, a.Summary)
		case a.Table != nil:
			putFirst(c.tables, a.Table)
		default:
			return a.Failed
		}
	}
}

func serverName(rank int) string {
	if rank == noRank {
		return "the process that made the unique id"
	}
	return fault.FormatRanks([]int{rank}) + ", which serves the rendezvous,"
}

// blameServer blames nobody if the serving process is not known to be a rank.
func blameServer(err *fault.Error, rank int) *fault.Error {
	if rank == noRank {
		return err.Blaming()
	}
	return err.Blaming(rank)
}

// serverIsSilent is the verdict of a rank that has had none from the rendezvous. If all
// that happened to this rank is that its time ran out, the server is at fault.
func serverIsSilent(own *fault.Error, server int) *fault.Error {
	err := own.In("%s does not answer", serverName(server))
	if own.Code == errcode.Timeout {
		return blameServer(err, server)
	}
	return err
}

func gaveUp(ctx context.Context, rank int) *fault.Error {
	err := fault.New(fault.From(ctx.Err()).Code, "rank %d gave up: %v", rank, context.Cause(ctx))
	err.Cause = ctx.Err()
	return err.Blaming(rank)
}
