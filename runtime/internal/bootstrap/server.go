package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/control"
)

// linger is how long a rank keeps serving after a failure, so that ranks which
// are still starting learn the reason instead of waiting for a timeout.
const linger = 2 * time.Second

// Server is one rendezvous.
type Server struct {
	listener *control.Listener
	secret   []byte
	host     int
	events   chan event
	// running ends every connection when it is cancelled.
	running context.Context
	stop    context.CancelFunc
	ended   chan struct{}

	// Only the run goroutine uses these.
	visitors []*visitor
	size     int // the largest that a visitor has claimed
	met      bool
	failure  *fault.Error
	refused  *fault.Error // why the last stranger was turned away
}

// visitor is a rank that has proved the secret.
type visitor struct {
	conn  *control.Conn
	join  join
	ready bool
}

// event is a visitor's arrival or report, its end (gone), or a refusal.
type event struct {
	visitor *visitor
	report  *report
	gone    bool
	refused *fault.Error
}

// Serve starts a rendezvous on behalf of a rank. If expiry is not 0, the
// server ends by itself when it has had no rank to attend to for that long.
func Serve(place Place, host int, expiry time.Duration) (*Server, error) {
	listener, err := control.Listen(place.Name)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, secret: place.Secret, host: host, events: make(chan event), ended: make(chan struct{})}
	s.running, s.stop = context.WithCancel(context.Background())
	go s.accept()
	go s.run(expiry)
	return s, nil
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
	case <-time.After(linger):
	}
	s.Close()
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case err == nil:
			go s.receive(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.post(event{refused: fault.From(err)})
			time.Sleep(10 * time.Millisecond) // out of descriptors, perhaps not for long
		}
	}
}

func (s *Server) receive(conn *control.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.running, conn.Close)()
	if err := conn.Prove(control.Acceptor, s.secret); err != nil {
		if refusal, ok := errors.AsType[*fault.Error](err); ok {
			s.post(event{refused: refusal})
		}
		return
	}
	v := &visitor{conn: conn}
	if conn.Receive(&v.join) != nil {
		return
	}
	s.post(event{visitor: v})
	for {
		var r report
		if conn.Receive(&r) != nil {
			s.post(event{visitor: v, gone: true})
			return
		}
		s.post(event{visitor: v, report: &r})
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
	defer s.stop()
	defer s.listener.Close()
	for !s.finished() {
		var expired <-chan time.Time
		if expiry > 0 && (len(s.visitors) == 0 || s.failure != nil) {
			expired = time.After(expiry)
		}
		select {
		case e := <-s.events:
			s.handle(e)
		case <-expired:
			return
		case <-s.running.Done():
			return
		}
	}
}

func (s *Server) finished() bool {
	if s.failure != nil {
		return len(s.missing()) == 0
	}
	return s.met && len(s.unready()) == 0
}

func (s *Server) handle(e event) {
	switch v := e.visitor; {
	case e.refused != nil:
		s.refused = e.refused
	case e.report == nil && !e.gone:
		s.admit(v)
	case s.failure != nil || !slices.Contains(s.visitors, v):
	case e.gone:
		s.fail(fault.New(errcode.RankFailed, "rank %d exited", v.join.Rank).Blaming(v.join.Rank))
	case e.report.Failed == nil:
		if v.ready = true; len(s.unready()) == 0 {
			s.tell(answer{})
		}
	case e.report.GaveUp && e.report.Failed.Code == errcode.Timeout:
		s.fail(s.overdue(e.report.Failed))
	default:
		s.fail(e.report.Failed)
	}
}

func (s *Server) admit(v *visitor) {
	if s.met && s.failure == nil {
		// It slipped in as the door closed. Dropped, it looks for the next rendezvous.
		v.conn.Close()
		return
	}
	s.visitors = append(s.visitors, v)
	s.size = max(s.size, min(v.join.Size, maxSize()))
	if s.failure != nil {
		_ = v.conn.Send(answer{Failed: s.failure})
		return
	}
	if err := s.conflict(v); err != nil {
		s.fail(err)
		return
	}
	_ = v.conn.Send(answer{Host: s.host}) // its receiver reports a broken connection
	if len(s.visitors) < s.size {
		return
	}
	// The name is free before any rank can return and meet there again.
	s.met = true
	s.listener.Close()
	all := &roster{Joins: make([]join, s.size)}
	for _, v := range s.visitors {
		all.Joins[v.join.Rank] = v.join
	}
	s.tell(answer{Roster: all})
}

// conflict checks the latest visitor against the earlier ones.
func (s *Server) conflict(v *visitor) *fault.Error {
	j := v.join
	var wires, sizes []fault.Claim
	twice := false
	for _, other := range s.visitors {
		o := other.join
		wires = append(wires, fault.Claim{Rank: o.Rank, Text: fmt.Sprintf("came with wire version %d", o.Wire)})
		sizes = append(sizes, fault.Claim{Rank: o.Rank, Text: fmt.Sprintf("came with size %d", o.Size)})
		twice = twice || other != v && o.Rank == j.Rank
	}
	if err := fault.Dispute(wires); err != nil {
		return err
	}
	if j.Wire != wireVersion {
		return fault.New(errcode.Mismatch, "rank %d came with wire version %d, and the rendezvous has %d", j.Rank, j.Wire, wireVersion).Blaming(j.Rank)
	}
	if err := CheckRank(j.Rank, j.Size); err != nil {
		return fault.From(err).Blaming(j.Rank)
	}
	if twice {
		return fault.New(errcode.InvalidUsage, "rank %d came twice", j.Rank).Blaming(j.Rank)
	}
	return fault.Dispute(sizes)
}

// overdue names the ranks that one rank has tired of waiting for.
func (s *Server) overdue(gaveUp *fault.Error) *fault.Error {
	late, what := s.missing(), "never came"
	if s.met {
		late, what = s.unready(), "came but did not get ready"
	}
	err := gaveUp.In("%s of %d %s", fault.Ranks(late), s.size, what).Blaming(late...)
	if s.refused != nil {
		err.Message += "; a caller was turned away: " + s.refused.Message
	}
	return err
}

func (s *Server) missing() []int {
	came := make([]bool, s.size)
	for _, v := range s.visitors {
		if r := v.join.Rank; r >= 0 && r < s.size {
			came[r] = true
		}
	}
	var ranks []int
	for rank := range came {
		if !came[rank] {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (s *Server) unready() []int {
	var ranks []int
	for _, v := range s.visitors {
		if !v.ready {
			ranks = append(ranks, v.join.Rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}

func (s *Server) fail(err *fault.Error) {
	s.failure = err
	s.tell(answer{Failed: err})
}

// tell answers this process's own ranks last, since they may exit on hearing it.
func (s *Server) tell(a answer) {
	for _, own := range []bool{false, true} {
		for _, v := range s.visitors {
			if (v.join.Process == process) == own {
				_ = v.conn.Send(a) // its receiver reports a broken connection
			}
		}
	}
}

func maxSize() int { return int(tuning.HostRanks.Value()) }

// CheckRank refuses a rank or size that cannot be.
func CheckRank(rank, size int) error {
	switch {
	case size < 1:
		return fault.New(errcode.InvalidArgument, "the number of ranks is %d, and must be at least 1", size)
	case size > maxSize():
		return fault.New(errcode.Unsupported, "the number of ranks is %d, and one host holds at most %d: start fewer", size, maxSize())
	case rank < 0 || rank >= size:
		return fault.New(errcode.InvalidArgument, "rank %d is not between 0 and %d", rank, size-1)
	}
	return nil
}
