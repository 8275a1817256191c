package bootstrap

import (
	"context"
	"errors"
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
	place    Place
	rank     int // that serves it, or noRank until the process of a unique id has come as a rank
	listener *control.Listener
	mark     *control.Listener // see serverMark; nil if there is none
	port     *route.Listener   // nil if only this machine's ranks can come
	events   chan event
	// running ends every connection when it is cancelled.
	running context.Context
	stop    context.CancelFunc
	ended   chan struct{}

	// Only the run goroutine uses these.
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

// event is a client's arrival or report, its end (gone), a refusal, or the verdict of another rendezvous of the job.
type event struct {
	client    *clientConn
	report    *report
	gone      bool
	refused   *fault.Error
	duplicate *fault.Error
}

// listen takes a place's abstract socket on behalf of a rank. start must follow, or the listener be closed.
func listen(place Place, rank int) (*Server, error) {
	listener, err := control.Listen(place.Name)
	if err != nil {
		return nil, err
	}
	s := &Server{place: place, rank: noRank, listener: listener, events: make(chan event), ended: make(chan struct{}), claimed: map[int]*clientConn{}}
	if rank != noRank {
		s.setRank(rank)
	}
	return s, nil
}

// setRank records which rank the serving process is.
func (s *Server) setRank(rank int) {
	s.rank = rank
	if s.place.server != rankZero {
		s.mark, _ = control.Listen(s.place.serverMark(rank)) // Only the error of a timeout needs it.
	}
}

// closeListeners frees the place's names.
func (s *Server) closeListeners() {
	if s.mark != nil {
		s.mark.Close()
	}
	s.listener.Close()
}

// checkForDuplicate joins whatever answers at rank 0's address. If that is another process's rendezvous,
// rank 0 has been claimed on two hosts, and the verdict that says so fails this rendezvous too.
func (s *Server) checkForDuplicate(self client) {
	retry := backoff.Policy{First: 10 * time.Millisecond, Max: resolveEvery}
	for attempt := 0; s.running.Err() == nil; attempt++ {
		var a answer
		conn, err := self.dialPort(s.running)
		if err == nil {
			stop := context.AfterFunc(s.running, conn.Close)
			err = errors.Join(conn.Send(self.me.asDuplicateCheck()), conn.Receive(&a))
			stop()
			conn.Close()
		}
		if a.Failed != nil {
			s.post(event{duplicate: a.Failed})
		}
		if err == nil {
			return
		}
		backoff.Sleep(s.running, retry.Delay(attempt))
	}
}

// start takes over the port, which may be nil. If expiry is not 0, the server
// ends by itself when it has had no rank to serve for that long.
func (s *Server) start(port *route.Listener, tls bool, expiry time.Duration) {
	s.running, s.stop = context.WithCancel(context.Background())
	s.port = port
	if port != nil {
		port.Serve(control.Key{Secret: s.place.Secret, TLS: tls}, s.receive, s.refuse)
	}
	authenticator := &control.Authenticator{Key: control.Key{Secret: s.place.Secret}, Accept: s.receive, Refused: s.refuse}
	authenticator.Serve(s.running, new(sync.WaitGroup), s.listener.Accept)
	go s.run(expiry)
}

// Close ends the server at once.
func (s *Server) Close() {
	s.stop()
	<-s.ended
}

// Wait ends the server once it has done its work, or ctx is done.
func (s *Server) Wait(ctx context.Context) {
	select {
	case <-s.ended:
	case <-ctx.Done():
	case <-time.After(lingerTime):
	}
	s.Close()
}

func (s *Server) refuse(refusal *fault.Error) { s.post(event{refused: refusal}) }

func (s *Server) receive(_ context.Context, conn *control.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.running, conn.Close)()
	c := &clientConn{conn: conn}
	if conn.Receive(&c.join) != nil {
		return
	}
	s.post(event{client: c})
	for {
		var r report
		if conn.Receive(&r) != nil {
			s.post(event{client: c, gone: true})
			return
		}
		s.post(event{client: c, report: &r})
	}
}

func (s *Server) post(e event) {
	select {
	case s.events <- e:
	case <-s.running.Done():
	}
}

func (s *Server) run(expiry time.Duration) {
	defer close(s.ended)
	defer func() {
		s.closeListeners()
		s.stop()
		if s.port != nil {
			s.port.Close()
		}
	}()
	tick := time.NewTicker(stopwatch.Tick)
	defer tick.Stop()
	var idle stopwatch.Watch
	for !s.finished() {
		select {
		case e := <-s.events:
			s.handle(e)
			idle = stopwatch.Watch{}
		case <-tick.C:
			s.checkPoll()
			if expiry > 0 && (len(s.clients) == 0 || s.failure != nil) && idle.Elapsed() >= expiry {
				return
			}
		case <-s.running.Done():
			return
		}
	}
}
