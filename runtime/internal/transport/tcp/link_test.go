package tcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// fakeControl is a control plane that starts no goroutine, and dials by calling dial.
type fakeControl struct {
	transport.Control
	dial func(index int, p *control.Pairing, settle control.Settle)
}

func (fakeControl) Go(func(context.Context)) {}

func (c fakeControl) Dial(_ context.Context, _ int, hello any, p *control.Pairing, settle control.Settle) {
	c.dial(hello.(socketName).Index, p, settle)
}

// owner is that of a communicator in which nothing fails.
type owner struct {
	transport.Owner
	endpoint transport.Endpoint
}

func (o *owner) Wake()                   { o.endpoint.Wake() }
func (*owner) PeerExit(int) *fault.Error { return nil }

func startTransport(sockets int, c fakeControl) *Transport {
	t := New(sockets)
	_ = t.Start(c, 0, make([]transport.Peer, 2))
	return t
}

// openLinks opens a view of a communicator of two ranks.
func openLinks(t *Transport, id uint64, rank int, c transport.Channel) *Links {
	config, o := transporttest.PairConfig(id, rank), new(owner)
	config.Communicator, config.IsView, config.Owner = 0, true, o
	o.endpoint = t.Open(config)
	return o.endpoint.Links(c, new(observe.LinkCounters)).(*Links)
}

// leaderOf returns a leader that is in a call on so many threads.
func leaderOf(threads int) *team.Leader {
	leader := &team.Leader{Threads: threads}
	leader.BeginCall(0)
	return leader
}

// end is one of two ranks.
type end struct {
	*Links
	rank  int
	other *end
	key   control.Key
	dials *sync.WaitGroup
}

func (e *end) link() *Link { return e.links[1-e.rank] }

func (e *end) blocking() transporttest.Blocking { return transporttest.To(e.Links, 1-e.rank) }

// dial pairs loopback sockets whose send buffers are far smaller than a message.
func (e *end) dial(index int, p *control.Pairing, settle control.Settle) {
	s := e.other.link().socket(index)
	theirs, accept := &s.pairing, e.other.link().expect(s)
	if !p.Begin() || theirs.Answer(e.other.rank < e.rank) != control.Accepted {
		return
	}
	e.dials.Go(func() {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			settle(nil, err)
			return
		}
		defer listener.Close()
		finish := func(role control.Role, done func(*control.Conn, error), socket *net.TCPConn, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			c := control.OverTCP(socket)
			done(c, errors.Join(socket.SetWriteBuffer(64<<10), c.Prove(context.Background(), role, e.key)))
		}
		dialled, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		e.dials.Go(func() { finish(control.Dialer, settle, dialled, err) })
		accepted, acceptErr := listener.AcceptTCP()
		finish(control.Acceptor, accept, accepted, acceptErr)
	})
}

func pair(t *testing.T, sockets int, tls bool) [2]*end {
	return pairOn(t, transport.Collectives, sockets, tls)
}

func pairOn(t *testing.T, c transport.Channel, sockets int, tls bool) (ends [2]*end) {
	var dials sync.WaitGroup
	for rank := range ends {
		e := &end{rank: rank, key: control.Key{Secret: []byte("secret"), TLS: tls}, dials: &dials}
		e.Links, ends[rank] = openLinks(startTransport(sockets, fakeControl{dial: e.dial}), 1, rank, c), e
	}
	ends[0].other, ends[1].other = ends[1], ends[0]
	t.Cleanup(func() {
		dials.Wait()
		ends[0].endpoint.closeSockets()
		ends[1].endpoint.closeSockets()
	})
	return ends
}

func both(t *testing.T, ends [2]*end, f func(*end) error) {
	t.Helper()
	result := make(chan error)
	go func() { result <- f(ends[1]) }()
	if err := errors.Join(f(ends[0]), <-result); err != nil {
		t.Fatal(err)
	}
}

// receiveBy returns the next message, received in place or by Peek.
func receiveBy(inPlace bool, b transporttest.Blocking, sig *plan.Signature, length int) ([]byte, error) {
	if inPlace {
		return b.Receive(sig, transport.Mode{}, length)
	}
	return b.Peek(sig, transport.Mode{}, length)
}

// Both ends send a queue's worth before either reads, which the kernel alone could not hold.
func TestBothWaysInOrder(t *testing.T) {
	noise := make([]byte, 2*transport.MaxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, c := range []struct {
		channel transport.Channel
		sockets int
		tls     bool
		threads [2]int // by rank
	}{
		{transport.Collectives, 1, false, [2]int{}}, {transport.Collectives, 3, false, [2]int{2, 4}},
		{transport.Collectives, maxStripes, false, [2]int{}}, {transport.Collectives, 2, true, [2]int{1, 2}},
		{transport.PointToPoint, 1, false, [2]int{}}, {transport.PointToPoint, maxStripes, false, [2]int{1, 3}}, {transport.PointToPoint, 2, true, [2]int{2, 1}},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			ends := pairOn(t, c.channel, c.sockets, c.tls)
			both(t, ends, func(e *end) error {
				e.UseTeam(leaderOf(c.threads[e.rank]))
				l, own := e.link(), rand.New(rand.NewPCG(1, uint64(e.rank)))
				message := func(from, i int) (*plan.Signature, []byte) {
					draw := rand.New(rand.NewPCG(uint64(from), uint64(i)))
					length := []int{0, draw.IntN(100), draw.IntN(40_000), draw.IntN(transport.MaxMessage), transport.MaxMessage}[draw.IntN(5)]
					return &plan.Signature{Data: uint64(i), History: draw.Uint64(), Call: uint64(from)}, noise[draw.IntN(transport.MaxMessage):][:length]
				}
				const depth = 4
				for first := 0; first < 200; first += depth {
					for i := first; i < first+depth; i++ {
						sig, data := message(e.rank, i)
						send := []func(*plan.Signature, transport.Mode, []byte) error{e.blocking().Send, e.blocking().Commit}[own.IntN(2)]
						if err := send(sig, transport.Mode{}, data); err != nil {
							return err
						}
					}
					for i := first; i < first+depth; i++ {
						sig, want := message(1-e.rank, i)
						if got, err := receiveBy(own.IntN(2) == 0, e.blocking(), sig, len(want)); err != nil || !bytes.Equal(got, want) {
							return fmt.Errorf("message %d of %d bytes is wrong (%w)", i, len(want), err)
						}
					}
				}
				want := c.sockets
				if c.channel == transport.PointToPoint {
					want++ // those are its own, beside the shared one
				}
				if len(l.used) != want {
					return fmt.Errorf("rank %d sent on %d sockets", e.rank, len(l.used))
				}
				return e.blocking().Flush()
			})
		})
	}
}

// To a peer on the same machine, a rank sends on a socket for each of its threads, whatever the parameter says.
func TestSocketsOnOneMachineFollowTheThreads(t *testing.T) {
	sig, data := &plan.Signature{}, make([]byte, transport.MaxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	ends, threads := pair(t, 2, false), [2]int{1, 4}
	for _, e := range ends {
		e.UseTeam(leaderOf(threads[e.rank]))
		e.link().sameMachine = true
		for range maxStripes {
			e.link().stripes(len(data))
			e.dials.Wait()
		}
		if got := e.link().stripes(len(data)); got != threads[e.rank] {
			t.Errorf("%d threads use %d sockets", threads[e.rank], got)
		}
	}
	both(t, ends, func(e *end) error {
		if err := e.blocking().Send(sig, transport.Mode{}, data); err != nil {
			return err
		}
		if got, err := receiveBy(true, e.blocking(), sig, len(data)); err != nil || !bytes.Equal(got, data) {
			return fmt.Errorf("the message is wrong (%w)", err)
		}
		return e.blocking().Flush()
	})
}

// Small replies leave the shared socket for a large message, and come back to it.
func TestRepliesShareOneSocket(t *testing.T) {
	both(t, pairOn(t, transport.PointToPoint, 1, false), func(e *end) error {
		const large = 300
		l := e.link()
		for i := range large + 2*repliesToShare {
			sig, want := &plan.Signature{Data: uint64(i)}, bytes.Repeat([]byte{byte(i)}, i%3*100)
			if i == large {
				want = make([]byte, sharedBytes+1)
			}
			if err := e.blocking().Send(sig, transport.Mode{}, want); err != nil {
				return err
			}
			if got, err := receiveBy(i%2 == 0, e.blocking(), sig, len(want)); err != nil || !bytes.Equal(got, want) {
				return fmt.Errorf("message %d is wrong (%w)", i, err)
			}
			if shares := i < large || i >= large+repliesToShare; shares != (l.current == 0) {
				return fmt.Errorf("after message %d, the socket is %d", i, l.current)
			}
		}
		return e.blocking().Flush()
	})
}

func TestWhatWasSentOutlivesItsSender(t *testing.T) {
	for _, tls := range []bool{false, true} {
		ends, sig, data := pair(t, 1, tls), &plan.Signature{}, bytes.Repeat([]byte{7}, 20_000)
		if err := errors.Join(ends[0].blocking().Send(sig, transport.Mode{}, data), ends[0].blocking().Flush()); err != nil {
			t.Fatal(err)
		}
		ends[0].endpoint.closeSockets()
		if got, err := receiveBy(true, ends[1].blocking(), sig, len(data)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("the message is wrong (%v)", err)
		}
		_, err := receiveBy(false, ends[1].blocking(), sig, 1)
		if lost, ok := errors.AsType[*transport.Lost](err); !ok || lost.Peer != 0 || !errors.Is(err, io.EOF) {
			t.Errorf("after the end, got %v", err)
		}
	}
}

func TestSenderWaitsForASlowReceiver(t *testing.T) {
	ends, sig, data := pair(t, 1, false), &plan.Signature{}, make([]byte, transport.MaxMessage)
	both(t, ends, func(e *end) (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			if e.rank == 1 {
				time.Sleep(200 * time.Microsecond)
				_, err = receiveBy(true, e.blocking(), sig, len(data))
			} else if err = e.blocking().Send(sig, transport.Mode{}, data); e.link().unsent() > e.link().maxBacklog()+headerSize+transport.MaxMessage {
				return fmt.Errorf("the backlog has %d bytes", e.link().unsent())
			}
		}
		return errors.Join(err, e.blocking().Flush())
	})
}

func TestOtherCallsAndLengthsAreRefused(t *testing.T) {
	for _, take := range []bool{false, true} {
		ends, data := pair(t, 1, false), make([]byte, 10)
		if err := errors.Join(ends[0].blocking().Send(&plan.Signature{Call: 1}, transport.Mode{}, data), ends[0].blocking().Flush()); err != nil {
			t.Fatal(err)
		}
		_, err := receiveBy(take, ends[1].blocking(), &plan.Signature{Call: 2}, 100)
		if m, ok := errors.AsType[*transport.Mismatch](err); !ok || m.Got.Call != 1 || m.Want.Call != 2 {
			t.Errorf("another call gave %v", err)
		}
		if _, err = receiveBy(take, ends[1].blocking(), &plan.Signature{Call: 1}, 4); !errors.As(err, new(*transport.Lost)) {
			t.Errorf("another length gave %v", err)
		}
	}
}

func TestALinkHoldsAllSocketsThatTheSpecAllows(t *testing.T) {
	all := param.Definitions()
	def := all[slices.IndexFunc(all, func(d param.Definition) bool { return d.Key == string(param.SocketsPerPeer) })]
	if def.Max != strconv.Itoa(maxStripes) {
		t.Errorf("%s may be %s, and maxStripes is %d", def.Key, def.Max, maxStripes)
	}
}
