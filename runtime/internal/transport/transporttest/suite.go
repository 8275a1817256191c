package transporttest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Subject is a transport under test.
type Subject struct {
	// New returns the transport of one rank, which has not been started.
	New func() transport.Transport
	// Remote says that the two ranks are to count as being on different hosts.
	Remote    bool
	Protocols []tuning.Protocol
}

// Run checks a transport against the contracts of package transport.
func Run(t *testing.T, s Subject) {
	for name, test := range map[string]func(*suite){
		"messages arrive whole and in order":          (*suite).inOrder,
		"ping-pong messages take turns":               (*suite).pingPong,
		"a link holds the depth that plans need":      (*suite).depth,
		"a sender is held back and then woken":        (*suite).flowControl,
		"nothing blocks, and Wake ends a sleep":       (*suite).neverBlocks,
		"another call's message is a mismatch":        (*suite).mismatch,
		"channels and communicators do not interfere": (*suite).separation,
		"the peer sees that sends have ended":         (*suite).breakLink,
		"a fenced peer's link ends":                   (*suite).fence,
		"what was sent outlives its sender":           (*suite).outlivesSender,
	} {
		for c := range transport.Channels {
			t.Run(fmt.Sprintf("%s on channel %d", name, c), func(t *testing.T) {
				first, second := s.New(), s.New()
				if s.Remote {
					StartRemote(t, first, second)
				} else {
					StartLocal(t, first, second)
				}
				test(&suite{T: t, Subject: s, channel: c, transports: [2]transport.Transport{first, second}})
			})
		}
	}
}

type suite struct {
	*testing.T
	Subject
	channel    transport.Channel
	transports [2]transport.Transport
}

// end is one rank's endpoint, with its link to the other on the channel under test.
type end struct {
	Blocking
	noFailures
	rank     int
	endpoint transport.Endpoint
	other    Blocking // The link on the other channel.
	close    func()

	mu       sync.Mutex
	attached bool
}

// Wake implements transport.Owner.
func (e *end) Wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.attached {
		e.endpoint.Wake()
	}
}

func (e *end) setAttached(attached bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.attached = attached
}

// open makes a new communicator of the two ranks.
func (s *suite) open() (ends [2]*end) {
	id := rand.Uint64()
	var addresses [2]transport.Address
	for rank, tr := range s.transports {
		e, config := &end{rank: rank}, PairConfig(id, rank)
		config.Owner = e
		e.endpoint, ends[rank] = tr.Open(config), e
		e.close = sync.OnceFunc(func() {
			e.setAttached(false)
			e.endpoint.Detach()
			e.endpoint.Close()
		})
		s.Cleanup(e.close)
		var err error
		addresses[rank], err = e.endpoint.Reserve(2)
		s.must(err)
	}
	if s.Remote {
		clear(addresses[:]) // As at init, where none are exchanged.
	}
	for _, e := range ends {
		s.must(e.endpoint.Attach(s.Context(), func(rank int) transport.Address { return addresses[rank] }))
		e.Blocking = To(e.endpoint.Links(s.channel, new(observe.LinkCounters)), 1-e.rank)
		e.other = To(e.endpoint.Links(1-s.channel, new(observe.LinkCounters)), 1-e.rank)
		e.setAttached(true)
		if _, is := e.Link.(transport.Connection); s.Remote && !is {
			s.Fatal("a link between hosts is not a transport.Connection")
		}
	}
	return ends
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// both runs f for the two ends at once, and flushes them.
func (s *suite) both(ends [2]*end, f func(*end) error) {
	s.Helper()
	var errs [2]error
	var running sync.WaitGroup
	for rank, e := range ends {
		running.Go(func() { errs[rank] = errors.Join(f(e), e.Flush()) })
	}
	running.Wait()
	s.must(errors.Join(errs[:]...))
}

// testMessage is a message that both ends derive from its sender and its number.
type testMessage struct {
	signature plan.Signature
	mode      transport.Mode
	data      []byte
	// These choose how it is sent and received.
	reserve, inPlace bool
}

func (s *suite) message(link transport.Link, from, number int, adjust func(*transport.Mode)) *testMessage {
	source := rand.NewChaCha8([32]byte{byte(from), byte(number), byte(number >> 8)})
	draw := rand.New(source)
	m := &testMessage{
		signature: plan.Signature{Data: draw.Uint64(), History: draw.Uint64(), Call: draw.Uint64()},
		mode:      transport.Mode{Protocol: s.Protocols[draw.IntN(len(s.Protocols))]},
		reserve:   draw.IntN(2) == 0, inPlace: draw.IntN(2) == 0,
	}
	if adjust != nil {
		adjust(&m.mode)
	}
	capacity := link.Capacity(m.mode)
	m.data = make([]byte, []int{0, draw.IntN(min(capacity, 100)), draw.IntN(capacity), capacity}[draw.IntN(4)])
	_, _ = source.Read(m.data)
	return m
}

func (m *testMessage) send(b Blocking) error {
	if m.reserve {
		return b.Commit(&m.signature, m.mode, m.data)
	}
	return b.Send(&m.signature, m.mode, m.data)
}

func (m *testMessage) receive(b Blocking) error {
	receive := b.Peek
	if m.inPlace {
		receive = b.Receive
	}
	got, err := receive(&m.signature, m.mode, len(m.data))
	if err == nil && !bytes.Equal(got, m.data) {
		err = fmt.Errorf("a message of %d bytes in mode %+v is damaged", len(m.data), m.mode)
	}
	return err
}

// exchange has both ends send a few messages and then receive the other's, again and again.
func (s *suite) exchange(rounds, perRound int, adjust func(*transport.Mode)) {
	s.both(s.open(), func(e *end) (err error) {
		for first := 0; first < rounds*perRound && err == nil; first += perRound {
			for i := range perRound {
				err = errors.Join(err, s.message(e.Link, e.rank, first+i, adjust).send(e.Blocking))
			}
			for i := range perRound {
				err = errors.Join(err, s.message(e.Link, 1-e.rank, first+i, adjust).receive(e.Blocking))
			}
		}
		return err
	})
}

func (s *suite) inOrder() { s.exchange(100, plan.MinDepth, nil) }

func (s *suite) pingPong() {
	// Only collectives have ping-pong messages. On the other channel the ends just take turns.
	for _, protocol := range s.Protocols {
		s.exchange(50, 1, func(m *transport.Mode) { m.Protocol, m.PingPong = protocol, s.channel == transport.Collectives })
	}
}

var simple = transport.Mode{Protocol: tuning.Simple}

// fullMessage returns a message of a link's capacity.
func fullMessage(link transport.Link) *testMessage {
	return &testMessage{mode: simple, data: make([]byte, link.Capacity(simple))}
}

// transfer has rank 0 send a message so many times, while rank 1 receives it so many times.
func (s *suite) transfer(ends [2]*end, m *testMessage, sends, receives int) {
	s.both(ends, func(e *end) (err error) {
		step, count := m.send, sends
		if e.rank == 1 {
			step, count = m.receive, receives
		}
		for i := 0; i < count && err == nil; i++ {
			err = step(e.Blocking)
		}
		return err
	})
}

func (s *suite) depth() {
	ends, depth := s.open(), plan.MinDepth
	m := fullMessage(ends[0].Link)
	m.inPlace = true
	if s.Remote {
		depth = transport.RemoteDepth
		if len(m.data) < transport.MaxMessage {
			s.Fatalf("a link between hosts carries %d bytes at a time, not %d", len(m.data), transport.MaxMessage)
		}
	}
	for range depth {
		s.must(m.send(ends[0].Blocking))
	}
	s.transfer(ends, m, 0, depth)
}

func (s *suite) flowControl() {
	const limit = 256 << 20 // No transport may hold this much for a receiver that does not receive.
	ends := s.open()
	m := fullMessage(ends[0].Link)
	s.must(m.send(ends[0].Blocking))
	messages := 1
	for ; ; messages++ {
		sent, err := ends[0].Link.Send(&m.signature, m.mode, pointer(m.data), len(m.data))
		s.must(err)
		if !sent {
			break
		}
		if messages*len(m.data) > limit {
			s.Fatal("the link takes messages without end")
		}
	}
	const more = 20
	s.transfer(ends, m, more, messages+more)
}

func (s *suite) neverBlocks() {
	e := s.open()[0]
	next, err := e.Link.Next()
	s.must(err)
	data, err := e.Link.Peek(new(plan.Signature), simple, 1)
	s.must(err)
	if next != nil || data != nil || e.Links.Unsent() >= 0 || e.Links.To(e.rank) != nil {
		s.Error("a new link has a message, or the rank has a link to itself")
	}
	var woken atomic.Bool
	timer := time.AfterFunc(10*time.Millisecond, func() {
		woken.Store(true)
		e.Wake()
	})
	defer timer.Stop()
	s.must(e.repeat(func() (bool, error) { return woken.Load(), nil }))
}

func (s *suite) mismatch() {
	for _, sent := range s.Protocols {
		for _, expected := range s.Protocols {
			ends, got, want := s.open(), plan.Signature{Data: 1, Call: 1}, plan.Signature{Data: 1, Call: 2}
			s.must(errors.Join(ends[0].Send(&got, transport.Mode{Protocol: sent}, make([]byte, 10)), ends[0].Flush()))
			if next, err := ends[1].Next(); next != got {
				s.Errorf("the next signature is %+v (%v)", next, err)
			}
			_, err := ends[1].Peek(&want, transport.Mode{Protocol: expected}, 20)
			if m, is := errors.AsType[*transport.Mismatch](err); !is || *m != (transport.Mismatch{Peer: 0, Got: got, Want: want}) {
				s.Errorf("%v for %v: got %v", sent, expected, err)
			}
			ends[0].close()
			ends[1].close()
		}
	}
}

// Three messages wait on three links, and are received in the opposite order.
func (s *suite) separation() {
	first, second := s.open(), s.open()
	senders := []Blocking{first[0].Blocking, first[0].other, second[0].Blocking}
	receivers := []Blocking{first[1].Blocking, first[1].other, second[1].Blocking}
	for i, b := range senders {
		s.must(errors.Join(b.Send(&plan.Signature{Data: uint64(i)}, simple, []byte{byte(i)}), b.Flush()))
	}
	for i := len(receivers) - 1; i >= 0; i-- {
		m := testMessage{signature: plan.Signature{Data: uint64(i)}, mode: simple, data: []byte{byte(i)}}
		s.must(m.receive(receivers[i]))
	}
}

func (s *suite) outlivesSender() {
	ends := s.open()
	m := testMessage{mode: simple, data: bytes.Repeat([]byte{7}, min(ends[0].Link.Capacity(simple), 20_000))}
	s.must(errors.Join(m.send(ends[0].Blocking), ends[0].Flush()))
	ends[0].close()
	s.must(m.receive(ends[1].Blocking))
	if _, is := ends[1].Link.(transport.Connection); !is {
		return
	}
	if lost, is := errors.AsType[*transport.Lost](m.receive(ends[1].Blocking)); !is || lost.Peer != 0 {
		s.Errorf("after the last message, got %v", lost)
	}
}

// The peer neither closes nor exits, so only PeerGone can end the wait for its next message.
func (s *suite) fence() {
	ends := s.open()
	if _, is := ends[0].Link.(transport.Connection); !is {
		s.Skip("only a connection shows its own end")
	}
	m := fullMessage(ends[0].Link)
	s.transfer(ends, m, 1, 1)
	timer := time.AfterFunc(10*time.Millisecond, func() { s.transports[1].PeerGone(0, transport.Fenced) })
	defer timer.Stop()
	if err := m.receive(ends[1].Blocking); !errors.As(err, new(*transport.Lost)) {
		s.Errorf("the receive gave %v", err)
	}
}

func (s *suite) breakLink() {
	ends := s.open()
	connection, is := ends[0].Link.(transport.Connection)
	if !is || s.channel != transport.PointToPoint {
		s.Skip("only a point-to-point connection can be broken")
	}
	piece := fullMessage(ends[0].Link)
	s.transfer(ends, piece, 1, 1)
	connection.Break()
	if err := piece.receive(ends[1].Blocking); !errors.As(err, new(*transport.Lost)) {
		s.Errorf("the next piece gave %v", err)
	}
}
