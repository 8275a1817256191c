package control

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// testRank is a mesh on loopback TCP, with its network, its monitor and the handler of its one topic.
type testRank struct {
	*Mesh
	topic    *Topic
	all      []*testRank
	listener *net.TCPListener
	accepts  sync.WaitGroup
	pairing  Pairing // of the topic's one socket
	onHello  func()  // It may be nil.

	messages     chan Message
	disconnected chan error
	evicted      chan struct{}
	sockets      chan *Conn
}

func newTestRank(config MeshConfig) *testRank {
	r := &testRank{messages: make(chan Message, 1000), disconnected: make(chan error, 8), evicted: make(chan struct{}, 8), sockets: make(chan *Conn, 8)}
	config.Network = testNetwork{r}
	r.Mesh = NewMesh(config)
	r.topic = r.Register("test", r)
	return r
}

// remoteRanks returns two ranks that have yet to connect.
func remoteRanks(t *testing.T) (a, b *testRank) {
	t.Helper()
	all := make([]*testRank, 2)
	for rank := range all {
		r := newTestRank(MeshConfig{Rank: rank, Local: make([]*Conn, 2)})
		var err error
		if r.listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			t.Fatal(err)
		}
		r.all, all[rank] = all, r
		r.Start(r)
		r.EndInit()
		r.accepts.Go(r.acceptAll)
		t.Cleanup(r.Close)
	}
	return all[0], all[1]
}

func (r *testRank) acceptAll() {
	for {
		socket, err := r.listener.AcceptTCP()
		if err != nil {
			return
		}
		r.accepts.Go(func() {
			conn := OverTCP(socket)
			var h Hello
			if conn.Receive(&h) != nil {
				conn.Close()
				return
			}
			r.Accept(conn, h)
		})
	}
}

type testNetwork struct{ rank *testRank }

func (n testNetwork) Dial(_ context.Context, peer int) (*Conn, error) {
	socket, err := net.DialTCP("tcp", nil, n.rank.all[peer].listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, err
	}
	return OverTCP(socket), nil
}

func (testNetwork) Machine(rank int) int { return rank }

func (n testNetwork) Close() {
	if n.rank.listener != nil {
		_ = n.rank.listener.Close()
		n.rank.accepts.Wait()
	}
}

func (*testRank) Heard(int)                                          {}
func (*testRank) Connected(int)                                      {}
func (r *testRank) Disconnected(_ int, err error, _ <-chan struct{}) { r.disconnected <- err }
func (r *testRank) Evicted()                                         { r.evicted <- struct{}{} }
func (*testRank) Failed(errcode.Code, string)                        {}
func (*testRank) IsActive() bool                                     { return true }
func (*testRank) NodeTimeout() (timeout, heartbeat time.Duration)    { return 0, time.Second }
func (*testRank) Watch(int)                                          {}
func (*testRank) Answers(int) bool                                   { return true }
func (r *testRank) Receive(m Message)                                { r.messages <- m }
func (r *testRank) settle(c *Conn, _ error)                          { r.sockets <- c }

func (r *testRank) AcceptSocket(hello Message) (*Pairing, Settle) {
	var name string
	if !hello.Decode(&name) || name != "wanted" {
		return nil, nil
	}
	if r.onHello != nil {
		r.onHello()
	}
	return &r.pairing, r.settle
}

func next[T any](t *testing.T, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return *new(T)
}

func (r *testRank) expect(t *testing.T, want int) Message {
	t.Helper()
	m := next(t, r.messages)
	var got int
	if !m.Decode(&got) || got != want {
		t.Fatalf("rank %d got message %d, want %d", r.Rank(), got, want)
	}
	return m
}

// A peer may accept a dial that has lost, if it has set its own socket aside meanwhile.
func TestADialThatHasLostIsClosedEvenIfItIsAccepted(t *testing.T) {
	lower, higher := remoteRanks(t)
	pairing := &higher.pairing
	lower.onHello = func() { pairing.Answer(false) }
	ended := make(chan error, 1)
	higher.topic.Dial(t.Context(), 0, "wanted", pairing, func(*Conn, error) { ended <- errors.New("the socket was settled twice") })
	conn := next(t, lower.sockets)
	defer conn.Close()
	go func() { ended <- conn.Receive(new(int)) }()
	if err := next(t, ended); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestMessagesArriveOnceAndInOrderAcrossBrokenConnections(t *testing.T) {
	a, b := remoteRanks(t)
	const rounds, perRound = 20, 45
	for round := range rounds {
		for i := range perRound {
			a.topic.Post(1, round*perRound+i)
			b.topic.Post(0, round*perRound+i)
			if i == perRound/2 {
				a.all[round%2].Reconnect(1-round%2, io.EOF)
			}
		}
		for i := range perRound {
			a.expect(t, round*perRound+i)
			b.expect(t, round*perRound+i)
		}
	}
	if len(a.disconnected)+len(b.disconnected)+len(a.messages)+len(b.messages) > 0 {
		t.Error("a peer was reported as disconnected, or a message came twice")
	}
}

func TestPostToConnectedMakesNoConnection(t *testing.T) {
	a, b := remoteRanks(t)
	a.topic.PostToConnected([]int{0, 1}, 1)
	if !a.NeverConnected(1) {
		t.Error("it has connected")
	}
	a.topic.Post(1, 2)
	a.topic.PostToConnected([]int{1}, 3)
	b.expect(t, 2)
	b.expect(t, 3)
}

func TestClosedPeerIsReportedAfterItsMessages(t *testing.T) {
	a, b := remoteRanks(t)
	a.topic.Post(1, 1)
	a.Flush(time.Minute)
	a.Close()
	if err := next(t, b.disconnected); !NotListening(err) || len(b.messages) != 1 {
		t.Errorf("got %v after %d messages", err, len(b.messages))
	}
}

func TestFencedPeerIsMarkedAndItsProbesAreRefused(t *testing.T) {
	a, b := remoteRanks(t)
	a.topic.Post(1, 1)
	if b.expect(t, 1).Fenced || !a.Probe(1, time.Minute) {
		t.Error("a healthy peer counts as fenced")
	}
	b.Fence(0)
	a.topic.Post(1, 2)
	if !b.expect(t, 2).Fenced || a.Probe(1, time.Minute) {
		t.Error("a fenced peer counts as healthy")
	}
}

func TestEvictedRankLearnsItFromADial(t *testing.T) {
	a, b := remoteRanks(t)
	b.Evict(0)
	if peer, err := a.AwaitConnected(t.Context(), []int{1}); peer != 1 || !errors.Is(err, ErrEvicted) {
		t.Errorf("got rank %d and %v", peer, err)
	}
	next(t, a.evicted)
}

func TestAwaitConnectedEndsADialThatWasStartedEarlier(t *testing.T) {
	silent, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	a := newTestRank(MeshConfig{Local: make([]*Conn, 2)})
	a.all = []*testRank{a, {listener: silent}}
	a.Start(a)
	defer a.Close()
	a.Connect(1)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := a.AwaitConnected(ctx, []int{1})
		ended <- err
	}()
	if err := next(t, ended); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestCrossedDialsLeaveOneSocket(t *testing.T) {
	a, b := remoteRanks(t)
	a.topic.Dial(t.Context(), 1, "wanted", &a.pairing, a.settle)
	b.topic.Dial(t.Context(), 0, "wanted", &b.pairing, b.settle)
	one, other := next(t, a.sockets), next(t, b.sockets)
	defer one.Close()
	defer other.Close()
	var got string
	if err := errors.Join(one.Send("data"), other.Receive(&got)); err != nil || got != "data" {
		t.Errorf("got %q (%v)", got, err)
	}
	a.topic.Dial(t.Context(), 1, "unknown", new(Pairing), a.settle)
	if next(t, a.sockets) != nil {
		t.Error("a socket that the handler refused was made")
	}
}

func TestLocalPeersConnectToEachOther(t *testing.T) {
	const size = 4
	names, listeners := make([]string, size), make([]*Listener, size)
	for rank := range size {
		var err error
		names[rank] = "goccl/test/" + rand.Text()
		if listeners[rank], err = Listen(names[rank]); err != nil {
			t.Fatal(err)
		}
	}
	ranks, errs := make([]*testRank, size), make([]error, size)
	var connecting sync.WaitGroup
	for rank := range size {
		peers := LocalPeers{Rank: rank, Size: size, Listener: listeners[rank], Names: map[int]string{}}
		for peer, name := range names {
			peers.Names[peer] = name
		}
		delete(peers.Names, rank)
		connecting.Go(func() {
			var conns []*Conn
			conns, errs[rank] = peers.Connect(t.Context())
			ranks[rank] = newTestRank(MeshConfig{Rank: rank, Local: conns})
		})
	}
	connecting.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for _, r := range ranks {
		r.Start(r)
		defer r.Close()
	}
	for rank, r := range ranks {
		to := (rank + 1) % size
		r.topic.Post(to, rank)
		if m := ranks[to].expect(t, rank); m.From != rank {
			t.Errorf("the message of rank %d came from %d", rank, m.From)
		}
	}
	ranks[0].Close()
	for _, r := range ranks[1:] {
		if err := next(t, r.disconnected); !HungUp(err) {
			t.Errorf("rank %d got %v", r.Rank(), err)
		}
	}
}
