package bootstrap

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// lingerTime is how long a rank keeps serving after a failure, so that ranks which
// are still starting learn the reason instead of waiting for a timeout.
const lingerTime = time.Duration(tuning.RendezvousLinger)

// shortageTime is how long a server may be out of descriptors before it fails the meeting.
const shortageTime = time.Second

// Server is one rendezvous.
type Server struct {
	place Place
	// running ends with the server, and closes every connection.
	running context.Context
	stop    context.CancelFunc

	mu sync.Mutex // guards the rest, and every clientConn
	// rank is the one that serves, or noRank until the process of a unique id has come as a rank.
	rank int
	// listeners has a function that frees each of the server's names and ports.
	listeners []func()
	idle      stopwatch.Watch // since the last arrival

	clients []*clientConn       // by rank, once all have met
	claimed map[int]*clientConn // the first of each rank
	size    int                 // the largest that a client has claimed
	met     bool
	ports   int // how many ranks have reported theirs
	ready   int
	failure *fault.Error
	refused *fault.Error // why the last connection was refused
	// gaveUp is the timeout of a rank. All are then polled, to find the ones that are stopped.
	gaveUp  *fault.Error
	polling stopwatch.Watch
	// No rank could be let in between these times, for want of descriptors.
	shortageFrom, shortageTo time.Time
}

// clientConn is the server's connection to a rank that has proved the secret.
type clientConn struct {
	conn     *control.Conn
	join     join
	admitted bool
	port     *portInfo
	ready    bool
	present  bool // it has answered the poll
}

// startServer takes over a place's abstract socket on behalf of a rank, or of noRank.
func startServer(place Place, listener *control.Listener, rank int) *Server {
	s := &Server{place: place, listeners: []func(){listener.Close}, claimed: map[int]*clientConn{}}
	s.running, s.stop = context.WithCancel(context.Background())
	s.setRank(rank)
	authenticator := &control.Authenticator{Key: control.Key{Secret: place.Secret}, Accept: s.receive, Refused: s.refuse}
	authenticator.Serve(s.running, new(sync.WaitGroup), listener.Accept)
	return s
}

// servePort takes over a port, by which ranks come that the abstract socket does not reach.
func (s *Server) servePort(port *route.Listener, tls bool) {
	s.update(func() { s.listeners = append(s.listeners, port.Stop) })
	port.Serve(control.Key{Secret: s.place.Secret, TLS: tls}, s.receive, s.refuse)
	context.AfterFunc(s.running, port.Close)
}

// setRank records which rank the serving process is.
func (s *Server) setRank(rank int) {
	s.rank = rank
	if rank == noRank || s.place.server == rankZero {
		return
	}
	// Only the error of a timeout needs the mark.
	if mark, err := control.Listen(s.place.serverMark(rank)); err == nil {
		s.listeners = append(s.listeners, mark.Close)
	}
}

// closeListeners frees the place. Its name goes last, since the next server takes that first.
func (s *Server) closeListeners() {
	for _, free := range slices.Backward(s.listeners) {
		free()
	}
}

// update runs f under the lock, unless the server has ended. It ends the server if that leaves nothing to do.
func (s *Server) update(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() != nil {
		return
	}
	f()
	if s.finished() {
		s.end()
	}
}

// eachTick updates the server with f until it ends, often enough for f to read a stopwatch.
func (s *Server) eachTick(f func()) {
	for backoff.Sleep(s.running, stopwatch.Tick) {
		s.update(f)
	}
}

// expire ends the server once it has had no rank to serve for the given time.
func (s *Server) expire(after time.Duration) {
	s.eachTick(func() {
		if (len(s.clients) == 0 || s.failure != nil) && s.idle.Elapsed() >= after {
			s.end()
		}
	})
}

func (s *Server) end() {
	s.closeListeners()
	s.stop()
}

// Close ends the server at once.
func (s *Server) Close() { s.update(s.end) }

// Wait ends the server once it has done its work, or ctx is done.
func (s *Server) Wait(ctx context.Context) {
	select {
	case <-s.running.Done():
	case <-ctx.Done():
	case <-time.After(lingerTime):
	}
	s.Close()
}

func (s *Server) refuse(why *fault.Error) {
	s.update(func() {
		s.refused = why
		if fault.OutOfDescriptors(why.Cause) {
			s.outOfDescriptors(why)
		}
	})
}

func (s *Server) receive(_ context.Context, conn *control.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.running, conn.Close)()
	c := &clientConn{conn: conn}
	if conn.Receive(&c.join) != nil {
		return
	}
	s.update(func() { s.admit(c) })
	for gone := false; !gone; {
		var r report
		gone = conn.Receive(&r) != nil
		s.update(func() { s.handle(c, r, gone) })
	}
}
