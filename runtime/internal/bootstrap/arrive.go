package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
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

// seeker takes a rank to the rendezvous, and serves that if it falls to this rank.
type seeker struct {
	place  Place
	key    control.Key
	me     join
	server *Server // if this rank serves

	dialer   *route.Dialer
	at       []netip.AddrPort
	resolved time.Time
	unknown  error // why at is empty
}

// seek is the identity stage.
func (s *seeker) seek(ctx context.Context) (*guest, error) {
	// Rank 0 should not be flooded by a large job while it starts.
	longest := max(10*time.Millisecond, time.Duration(s.me.Size)*100*time.Microsecond)
	retry := backoff.Policy{First: time.Millisecond, Max: longest}
	var last error
	hangUps := 0
	for attempt := 0; ; attempt++ {
		if s.server == nil && (s.place.server == firstComer || s.place.server == rankZero && s.me.Rank == 0) {
			if err := s.serve(ctx); err != nil {
				return nil, err
			}
		}
		tried := time.Now()
		g, err := s.arrive(ctx)
		if err == nil {
			return g, nil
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
		// A crowded rendezvous hangs up on a caller that is slow in the handshake.
		if route.HungUp(err) && hangUps < mostHangUps {
			hangUps++
		} else if ctx.Err() == nil && (s.place.server == idMaker || s.server != nil) {
			return nil, fault.New(errcode.InvalidUsage, "nobody serves the rendezvous (%v): a unique id works once, "+
				"within %s and while the process that made it runs", err, param.ConnectTimeout)
		}
		if !backoff.Sleep(ctx, retry.Delay(attempt)) {
			if s.place.server != rankZero {
				return nil, serverIsSilent(gaveUp(ctx, s.me.Rank), s.place.findServer(s.me.Size))
			}
			return nil, gaveUp(ctx, s.me.Rank).In("rank 0 did not answer at %v: %v", s.place.address, last).Blaming(0)
		}
	}
}

// serve starts the rendezvous, unless another process of this machine has.
func (s *seeker) serve(ctx context.Context) error {
	server, err := listen(s.place, s.me.Rank)
	if fault.Is(err, syscall.EADDRINUSE) {
		return nil
	} else if err != nil {
		return err
	}
	var door *route.Door
	if s.place.server == rankZero {
		door, err = s.openPort(ctx)
	}
	if err != nil {
		server.closeListeners()
		return err
	}
	s.server = server
	server.start(door, s.key.TLS, 0)
	if s.place.server == rankZero && s.place.mayBeElsewhere {
		go server.lookForRival(seeker{place: s.place, key: s.key, me: s.me})
	}
	return nil
}

func (s *seeker) openPort(ctx context.Context) (*route.Door, error) {
	a := s.place.address
	var bound []netip.Addr
	if ip, loopback := a.loopback(); loopback {
		bound = []netip.Addr{ip}
	}
	if bound != nil && control.HostWide {
		// This user's ranks come by the abstract socket, so they can do without the port.
		door, _ := route.Listen(bound, a.port)
		return door, nil
	}
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		door, err := route.Listen(bound, a.port)
		if err == nil {
			return door, nil
		}
		if !fault.Is(err, syscall.EADDRINUSE) || time.Since(start) > portGrace || ctx.Err() != nil {
			return nil, fault.New(errcode.System, "rank 0 cannot listen at %v: %w; give all ranks %s with a free port", a, err, param.CommID).Blaming(0)
		}
	}
}

// arrive makes one try. Only an error that is a *fault.Error itself is final.
func (s *seeker) arrive(ctx context.Context) (_ *guest, err error) {
	defer func() {
		if ctx.Err() != nil && errors.Is(err, net.ErrClosed) {
			err = errUnanswered
		}
	}()
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, conn.Close)
	defer func() {
		if stop(); err != nil {
			conn.Close()
		}
	}()
	var a answer
	if err = conn.Send(s.me); err == nil {
		err = conn.Receive(&a)
	}
	switch {
	case err != nil:
		return nil, err
	case a.Failed != nil:
		return nil, a.Failed
	case a.Away != "":
		return nil, errors.New(a.Away)
	}
	g := &guest{conn: conn}
	g.server.Store(int64(a.Server))
	return g, nil
}

// dial returns a connection that has proved the key: the abstract socket's if there is one.
func (s *seeker) dial(ctx context.Context) (*control.Conn, error) {
	conn, err := control.Dial(ctx, s.place.Name)
	if err == nil {
		defer context.AfterFunc(ctx, conn.Close)()
		if err = conn.Prove(control.Dialer, s.key); err == nil {
			return conn, nil
		}
		conn.Close()
	} else if !s.place.OneHost() && ctx.Err() == nil {
		if conn, err = s.dialPort(ctx); err == nil {
			if !control.Listening(s.place.Name) {
				return conn, nil
			}
			// The server started between the two dials. By the port, this rank would count as another machine's.
			conn.Close()
			return s.dial(ctx)
		}
	}
	causes := []error{err}
	if u, ok := errors.AsType[*route.Unreachable](err); ok {
		causes = u.Unwrap()
	}
	for _, cause := range causes {
		if fault.OutOfDescriptors(cause) {
			return nil, fault.New(errcode.System, "rank %d cannot reach the rendezvous: %w; raise ulimit -n", s.me.Rank, cause).Blaming(s.me.Rank)
		}
		if refusal, ok := errors.AsType[*fault.Error](cause); ok && refusal != control.ErrStranger {
			return nil, refusal.In("rank %d cannot enter the rendezvous", s.me.Rank)
		}
	}
	return nil, fmt.Errorf("%w", err)
}

func (s *seeker) dialPort(ctx context.Context) (*control.Conn, error) {
	if s.dialer == nil {
		own, _ := route.Interfaces() // they only rule addresses out
		s.dialer, s.at = route.NewDialer(own), slices.Clone(s.place.at)
	}
	if s.place.server == rankZero && time.Since(s.resolved) > resolveEvery {
		s.at, s.unknown = s.place.address.resolve(ctx)
		s.resolved = time.Now()
	}
	if len(s.at) == 0 {
		return nil, s.unknown
	}
	// Whatever holds the port may never speak, and rank 0 may have it later.
	ctx, cancel := stopwatch.WithTimeout(ctx, time.Duration(tuning.DialTime.Value()), nil)
	defer cancel()
	// An id's maker on this host would have been found by its name, if names reach that far.
	return s.dialer.Dial(ctx, s.at, s.place.server == idMaker && control.HostWide, s.key)
}
