package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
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

const (
	// portGrace is how long rank 0 waits for its port, which the job's last run may still hold.
	portGrace = 2 * time.Second
	// resolveEvery is how often the rendezvous's name is looked up again. Under Kubernetes it appears late.
	resolveEvery = 500 * time.Millisecond
	// unansweredFrom is how long the last try must have waited to say more than the one before it.
	unansweredFrom = 500 * time.Millisecond
	// mostHangUps is how often a rank tries again at a rendezvous that is known to have started.
	mostHangUps = 3
)

// errUnanswered is a try that was connected when time ran out.
var errUnanswered = errors.New("it took the connection and then fell silent: it may be stopped, or the path may lose large packets (compare the MTUs)")

// client takes a rank to the rendezvous, and starts the server if this rank is the one to run it.
type client struct {
	place  Place
	key    control.Key
	me     join
	server *Server // if this rank serves

	dialer   *route.Dialer
	at       []netip.AddrPort
	resolved time.Time
	unknown  error // why at is empty
}

// findServer is the identity stage.
func (c *client) findServer(ctx context.Context) (*serverConn, error) {
	// Rank 0 should not be flooded by a large job while it starts.
	longest := max(10*time.Millisecond, time.Duration(c.me.Size)*100*time.Microsecond)
	retry := backoff.Policy{First: time.Millisecond, Max: longest}
	var last error
	hangUps := 0
	for attempt := 0; ; attempt++ {
		if c.server == nil && (c.place.server == firstToArrive || c.place.server == rankZero && c.me.Rank == 0) {
			if err := c.serve(ctx); err != nil {
				return nil, err
			}
		}
		tried := time.Now()
		server, err := c.tryJoin(ctx)
		if err == nil {
			return server, nil
		}
		if refusal, final := err.(*fault.Error); final { //nolint:errorlint // one that is wrapped is not final
			return nil, refusal
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
			<-ctx.Done() // a dial may notice first
		}
		if last == nil || ctx.Err() == nil || errors.Is(err, errUnanswered) && time.Since(tried) > unansweredFrom {
			last = err
		}
		// A busy rendezvous hangs up on a rank that is slow in the handshake.
		if control.HungUp(err) && hangUps < mostHangUps {
			hangUps++
		} else if ctx.Err() == nil && (c.place.server == idOwner || c.server != nil) {
			return nil, fault.New(errcode.InvalidUsage, "nobody serves the rendezvous (%v): a unique id works once, "+
				"within %s and while the process that made it runs", err, param.ConnectTimeout)
		}
		if !backoff.Sleep(ctx, retry.Delay(attempt)) {
			if c.place.server != rankZero {
				return nil, serverIsSilent(gaveUp(ctx, c.me.Rank), c.place.findServingRank(c.me.Size))
			}
			return nil, gaveUp(ctx, c.me.Rank).In("rank 0 did not answer at %v: %v", c.place.address, last).Blaming(0)
		}
	}
}

// serve starts the rendezvous, unless another process of this machine has.
func (c *client) serve(ctx context.Context) error {
	listener, err := control.Listen(c.place.Name)
	if fault.Is(err, syscall.EADDRINUSE) {
		return nil
	} else if err != nil {
		return err
	}
	port, err := c.openPort(ctx)
	if err != nil {
		listener.Close()
		return err
	}
	c.server = startServer(c.place, listener, c.me.Rank)
	if port != nil {
		c.server.servePort(port, c.key.TLS)
		if c.place.mayBeElsewhere {
			go checkForDuplicate(*c)
		}
	}
	return nil
}

// checkForDuplicate joins whatever answers at rank 0's address. If that is another process's rendezvous,
// rank 0 has been claimed on two hosts, and the verdict that says so fails this rank's rendezvous too.
func checkForDuplicate(c client) {
	c.me.DuplicateCheck = true
	s := c.server
	retry := backoff.Policy{First: 10 * time.Millisecond, Max: resolveEvery}
	for attempt := 0; s.running.Err() == nil; attempt++ {
		var a answer
		conn, err := c.dialPort(s.running)
		if err == nil {
			err = control.Exchange(s.running, conn, c.me, &a)
			conn.Close()
		}
		if err == nil {
			s.update(func() {
				if a.Failed != nil && s.failure == nil && !s.met {
					s.fail(a.Failed)
				}
			})
			return
		}
		backoff.Sleep(s.running, retry.Delay(attempt))
	}
}

// openPort returns nil if the rendezvous does without a port.
func (c *client) openPort(ctx context.Context) (*route.Listener, error) {
	if c.place.server != rankZero {
		return nil, nil
	}
	a := c.place.address
	var bound []netip.Addr
	if ip, loopback := a.loopback(); loopback {
		bound = []netip.Addr{ip}
	}
	if bound != nil && control.HostWide {
		// This user's ranks come by the abstract socket, so they can do without the port.
		listener, _ := route.Listen(bound, a.port)
		return listener, nil
	}
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		listener, err := route.Listen(bound, a.port)
		if err == nil {
			return listener, nil
		}
		if !fault.Is(err, syscall.EADDRINUSE) || time.Since(start) > portGrace || ctx.Err() != nil {
			return nil, fault.New(errcode.System, "rank 0 cannot listen at %v: %w; give all ranks %s with a free port", a, err, param.CommID).Blaming(0)
		}
	}
}

// tryJoin makes one try. Only an error that is a *fault.Error itself is final.
func (c *client) tryJoin(ctx context.Context) (*serverConn, error) {
	var a answer
	conn, err := c.dial(ctx)
	if err == nil {
		err = control.Exchange(ctx, conn, c.me, &a)
	}
	switch {
	case errors.Is(err, net.ErrClosed):
		return nil, errUnanswered
	case err != nil:
		return nil, err
	case a.Failed != nil:
		conn.Close()
		return nil, a.Failed
	case a.Refused != "":
		conn.Close()
		return nil, errors.New(a.Refused)
	}
	server := &serverConn{conn: conn, summaries: make(chan *summary, 1), tables: make(chan *table, 1)}
	server.server.Store(int64(a.Server))
	return server, nil
}

// dial returns a connection that has proved the key: the abstract socket's if there is one.
func (c *client) dial(ctx context.Context) (*control.Conn, error) {
	conn, err := control.Dial(ctx, c.place.Name)
	if err == nil {
		if err = conn.Prove(ctx, control.Dialer, c.key); err == nil {
			return conn, nil
		}
	} else if !c.place.OneHost() && ctx.Err() == nil {
		if conn, err = c.dialPort(ctx); err == nil {
			if !control.Listening(c.place.Name) {
				return conn, nil
			}
			// The server started between the two dials. By the port, this rank would count as another machine's.
			conn.Close()
			return c.dial(ctx)
		}
	}
	causes := []error{err}
	if u, ok := errors.AsType[*route.Unreachable](err); ok {
		causes = u.Unwrap()
	}
	for _, cause := range causes {
		if fault.OutOfDescriptors(cause) {
			return nil, fault.New(errcode.System, "rank %d cannot reach the rendezvous: %w; raise ulimit -n", c.me.Rank, cause).Blaming(c.me.Rank)
		}
		if refusal, ok := errors.AsType[*fault.Error](cause); ok && refusal != control.ErrNotGoccl {
			return nil, refusal.In("rank %d cannot enter the rendezvous", c.me.Rank)
		}
	}
	return nil, fmt.Errorf("%w", err)
}

func (c *client) dialPort(ctx context.Context) (*control.Conn, error) {
	if c.dialer == nil {
		own, _ := route.Interfaces() // they only rule addresses out
		c.dialer, c.at = route.NewDialer(own), c.place.at
	}
	if c.place.server == rankZero && time.Since(c.resolved) > resolveEvery {
		c.at, c.unknown = c.place.address.resolve(ctx)
		c.resolved = time.Now()
	}
	if len(c.at) == 0 {
		return nil, c.unknown
	}
	// Whatever holds the port may never speak, and rank 0 may have it later.
	ctx, cancel := stopwatch.WithTimeout(ctx, tuning.DialTime.Duration(), nil)
	defer cancel()
	// A process on this host that made the id would have been found by its name, if names reach that far.
	return c.dialer.Dial(ctx, c.at, c.place.server == idOwner && control.HostWide, c.key)
}
