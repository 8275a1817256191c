package statusserver

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/status"
)

const (
	// mostRelayed is how many ranks one is asking at a time, for one caller.
	mostRelayed = 128
	// longestVisit ends a caller that stays connected.
	longestVisit = time.Minute
)

// Server answers for one rank. Its methods are safe from any goroutine.
type Server struct {
	report func() status.Report
	now    func() time.Duration
	rank   int
	open   context.Context
	shut   context.CancelFunc
	work   sync.WaitGroup

	seat atomic.Pointer[seat] // Seat's caller writes it
}

// seat is a desk's place in a job.
type seat struct {
	job      string
	size     int
	listener *control.Listener // nil if the name was taken
	far      func(rank int) DialFunc
}

// New returns a desk that nobody can find yet. Close must follow.
func New(rank int, report func() status.Report) *Server {
	d := &Server{report: report, now: observe.Now, rank: rank}
	d.open, d.shut = context.WithCancel(context.Background())
	return d
}

// Register lets this user's monitors find the rank under a job's name, instead of any earlier one.
// far reaches the ranks of other machines, and is nil if there are none.
func (d *Server) Register(job string, size int, far func(rank int) DialFunc) error {
	listener, err := control.Listen(socketName(job, d.rank))
	d.move(&seat{job, size, listener, far})
	if err != nil {
		return err
	}
	gate := &control.Gate{Admit: d.ServeConn}
	gate.Serve(d.open, &d.work, listener.Accept)
	return nil
}

func (d *Server) move(to *seat) {
	if from := d.seat.Swap(to); from != nil && from.listener != nil {
		from.listener.Close()
	}
}

// MonitorKey is what a monitor proves at a job's address.
func MonitorKey(secret []byte, tls bool) control.Key {
	return control.Key{Secret: secret, TLS: tls}.For("monitor")
}

// Listen also answers at a TCP address, whenever this machine has it and no other process holds it. It calls warn for any other error.
func (d *Server) Listen(address string, key control.Key, warn func(error)) {
	d.work.Go(func() {
		at, err := route.Resolve(d.open, address)
		for err == nil {
			var bound []netip.Addr
			if !at[0].Addr().IsUnspecified() {
				bound = append(bound, at[0].Addr())
			}
			var door *route.Door
			if door, err = route.Listen(bound, at[0].Port()); err == nil {
				door.Serve(key, d.ServeConn, nil)
				<-d.open.Done()
				door.Close()
			} else if fault.Is(err, syscall.EADDRINUSE) || fault.Is(err, syscall.EADDRNOTAVAIL) {
				err = nil
			}
			select {
			case <-d.open.Done():
				return
			case <-time.After(time.Second):
			}
		}
		if d.open.Err() == nil {
			warn(err)
		}
	})
}

// ServeConn answers on a connection that has proved its key, and closes it.
func (d *Server) ServeConn(ctx context.Context, conn *control.Conn) {
	ctx, cancel := context.WithTimeout(ctx, longestVisit)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	for err := error(nil); err == nil; {
		var q Query
		switch err = conn.Receive(&q); {
		case err != nil:
		case q.Clock:
			err = conn.Send(Response{Rank: d.rank, Now: d.now()})
		case len(q.Relay) > 0:
			d.relay(ctx, conn, q)
		default:
			report := d.report()
			err = conn.Send(Response{Rank: d.rank, Report: &report})
		}
	}
}

func (d *Server) relay(ctx context.Context, conn *control.Conn, q Query) {
	var asking sync.WaitGroup
	turns := make(chan struct{}, mostRelayed)
	for _, rank := range q.Relay {
		turns <- struct{}{}
		asking.Go(func() {
			_ = conn.Send(Poll(ctx, d.Dial(rank), rank, q.Timeout)) // the next Receive finds the error
			<-turns
		})
	}
	asking.Wait()
}

// Dial reaches another rank of the job.
func (d *Server) Dial(rank int) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		s := d.seat.Load()
		if s == nil || rank < 0 || rank >= s.size {
			return nil, fmt.Errorf("rank %d knows no rank %d", d.rank, rank)
		}
		conn, err := DialLocal(s.job, rank)(ctx)
		if err != nil && s.far != nil && ctx.Err() == nil {
			return s.far(rank)(ctx)
		}
		return conn, err
	}
}

// Close ends all visits but those that Attend was given, which end with their contexts.
func (d *Server) Close() {
	d.shut()
	d.move(nil)
	d.work.Wait()
}
