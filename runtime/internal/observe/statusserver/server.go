package statusserver

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/status"
)

const (
	// maxRelayed is how many ranks a server polls at a time for one client.
	maxRelayed = 128
	// maxConnectionTime is how long a client may stay connected.
	maxConnectionTime = time.Minute
	// listenRetry is how often a server tries again for a TCP address that it could not have.
	listenRetry = time.Second
)

// Server answers queries for one rank. Its methods are safe from any goroutine.
type Server struct {
	report func() status.Report
	now    func() time.Duration
	rank   int

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	registration atomic.Pointer[registration] // nil before Register and after Close
}

// registration is a server's place in a job.
type registration struct {
	job        string
	size       int
	listener   *control.Listener // nil if listening failed
	dialRemote func(rank int) DialFunc
}

// New returns a server that does not listen anywhere yet. The caller must close it.
func New(rank int, report func() status.Report) *Server {
	s := &Server{report: report, now: observe.Now, rank: rank}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Register lets this user's monitors on this machine find the rank under a job's name, which
// replaces any earlier name. dialRemote reaches the ranks on other machines, and is nil if there are none.
func (s *Server) Register(job string, size int, dialRemote func(rank int) DialFunc) error {
	listener, err := control.Listen(socketName(job, s.rank))
	s.setRegistration(&registration{job, size, listener, dialRemote})
	if err != nil {
		return err
	}
	gate := &control.Authenticator{Accept: s.ServeConn}
	gate.Serve(s.ctx, &s.workers, listener.Accept)
	return nil
}

func (s *Server) setRegistration(r *registration) {
	old := s.registration.Swap(r)
	if old != nil && old.listener != nil {
		old.listener.Close()
	}
}

// MonitorKey returns the key that a monitor must prove at a job's TCP address.
func MonitorKey(secret []byte, tls bool) control.Key {
	return control.Key{Secret: secret, TLS: tls}.For("monitor")
}

// Listen makes the server also answer at a TCP address. All ranks are given the same
// address, so while another process holds it, or this machine does not have it, the
// server keeps trying in the background. On any other error it calls warn and gives up.
func (s *Server) Listen(address string, key control.Key, warn func(error)) {
	s.workers.Go(func() {
		err := s.serveTCP(address, key)
		if err != nil && s.ctx.Err() == nil {
			warn(err)
		}
	})
}

// serveTCP returns nil once the server is closed.
func (s *Server) serveTCP(address string, key control.Key) error {
	resolved, err := route.Resolve(s.ctx, address)
	if err != nil {
		return err
	}
	var only []netip.Addr // empty for all of the machine's addresses
	if addr := resolved[0].Addr(); !addr.IsUnspecified() {
		only = append(only, addr)
	}
	for {
		listener, err := route.Listen(only, resolved[0].Port())
		if err == nil {
			listener.Serve(key, s.ServeConn, nil)
			<-s.ctx.Done()
			listener.Close()
			return nil
		}
		if !fault.Is(err, syscall.EADDRINUSE) && !fault.Is(err, syscall.EADDRNOTAVAIL) {
			return err
		}
		if !backoff.Sleep(s.ctx, listenRetry) {
			return nil
		}
	}
}

// ServeConn answers queries on a connection that has proved its key, and then closes it.
func (s *Server) ServeConn(ctx context.Context, conn *control.Conn) {
	ctx, cancel := context.WithTimeout(ctx, maxConnectionTime)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	for {
		var q Query
		if err := conn.Receive(&q); err != nil {
			return
		}
		if err := s.answer(ctx, conn, q); err != nil {
			return
		}
	}
}

func (s *Server) answer(ctx context.Context, conn *control.Conn, q Query) error {
	switch {
	case q.Clock:
		return conn.Send(Response{Rank: s.rank, Now: s.now()})
	case len(q.Relay) > 0:
		s.relay(ctx, conn, q)
		return nil
	}
	report := s.report()
	return conn.Send(Response{Rank: s.rank, Report: &report})
}

// relay polls the ranks that a query lists, and sends their responses as they come.
func (s *Server) relay(ctx context.Context, conn *control.Conn, q Query) {
	var polls sync.WaitGroup
	semaphore := make(chan struct{}, maxRelayed)
	for _, rank := range q.Relay {
		semaphore <- struct{}{}
		polls.Go(func() {
			response, _ := Poll(ctx, s.Dial(rank), rank, q.Timeout) // The response describes the error.
			_ = conn.Send(response)                                 // If the connection is broken, the next Receive fails too.
			<-semaphore
		})
	}
	polls.Wait()
}

// Dial returns a function that connects to the server of another rank of the job. That tries this machine first.
func (s *Server) Dial(rank int) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		r := s.registration.Load()
		if r == nil || rank < 0 || rank >= r.size {
			return nil, fmt.Errorf("rank %d knows no rank %d", s.rank, rank)
		}
		conn, err := DialLocal(r.job, rank)(ctx)
		if err != nil && r.dialRemote != nil && ctx.Err() == nil {
			return r.dialRemote(rank)(ctx)
		}
		return conn, err
	}
}

// Close stops listening, and closes the connections that the server has accepted. One
// that was passed to ServeConn from outside ends with the context that came with it.
func (s *Server) Close() {
	s.cancel()
	s.setRegistration(nil)
	s.workers.Wait()
}
