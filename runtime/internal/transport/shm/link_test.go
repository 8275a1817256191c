package shm

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// pair returns both ends of a link that has already carried sent messages each way.
func pair(t *testing.T, sent uint64) (Layout, [2]*Link) {
	t.Helper()
	return pairWithin(t, 32<<10, transport.Collectives, sent)
}

func pairWithin(t *testing.T, limit int64, c transport.Channel, sent uint64) (Layout, [2]*Link) {
	t.Helper()
	size := func() PoolSize { return PoolSize{Step: limit, InitialSteps: 1, Max: limit} }
	ranks := [2]*Transport{New(size), New(size)}
	transporttest.StartLocal(t, ranks[0], ranks[1])
	es := attachBoth(t, ranks, 1)
	var links [2]*Link
	for rank, e := range es {
		t.Cleanup(func() { closeEndpoint(e) })
		l := linkOf(e, c)
		if _, err := l.takeParts(1 << headerPart); err != nil {
			t.Fatal(err)
		}
		l.sent, l.taken, l.freed, *l.out.released = sent, sent, sent, uint32(sent)
		for _, s := range l.out.slots {
			s.header.flag = sent & sequenceMask
		}
		links[rank] = l
	}
	return es[0].layout, links
}

// linkOf returns the link of an endpoint of two ranks.
func linkOf(e *Endpoint, c transport.Channel) *Link {
	return e.Links(c, new(observe.LinkCounters)).To(1 - e.config.Rank).(*Link)
}

func TestMixedProtocolsAcrossTheCountersWrap(t *testing.T) {
	mixMessages(t, 32<<10, transport.Collectives, 5000)
}

func TestLongMessagesGoRoundTheRing(t *testing.T) {
	if layout := mixMessages(t, 4<<20, transport.Collectives, 1000); layout.spareRing == 0 {
		t.Error("the ring has no spare room")
	}
}

func TestCellsPassBetweenTheEnds(t *testing.T) {
	if layout := mixMessages(t, 4<<20, transport.PointToPoint, 2000); layout.cell == 0 {
		t.Error("there are no cells")
	}
}

// mixMessages sends random messages both ways, with a random number in flight, and with either kind of store.
func mixMessages(t *testing.T, limit int64, c transport.Channel, messages uint64) Layout {
	layout, links := pairWithin(t, limit, c, math.MaxUint32-messages/4)
	type message struct {
		mode transport.Mode
		sig  plan.Signature
		data []byte
	}
	source := rand.NewChaCha8([32]byte{})
	draw := rand.New(source)
	var inFlight [2][]message // By sender.
	for i := uint64(0); i < messages; {
		from := draw.IntN(2)
		if queue := inFlight[from]; len(queue) == layout.depth || len(queue) > 0 && draw.IntN(3) == 0 {
			m := &queue[0]
			got, err := transporttest.To(links[1-from].links, from).Peek(&m.sig, m.mode, len(m.data))
			if err != nil || !bytes.Equal(got, m.data) {
				t.Fatalf("message %d, under %v, is damaged (%v)", m.sig.Data, m.mode, err)
			}
			inFlight[from] = queue[1:]
			continue
		}
		m := message{mode: transport.Mode{Protocol: Protocols()[draw.IntN(len(Protocols()))]}, sig: plan.Signature{Data: i}}
		m.data = make([]byte, draw.IntN(layout.Capacity(c, m.mode)+1))
		_, _ = source.Read(m.data)
		links[from].outStores.stream = draw.IntN(4) == 0
		// Commit is the reference for Send, which has a short form and chooses where the data goes.
		b := transporttest.To(links[from].links, 1-from)
		if err := []func(*plan.Signature, transport.Mode, []byte) error{b.Send, b.Send, b.Commit}[i%3](&m.sig, m.mode, m.data); err != nil {
			t.Fatal(err)
		}
		inFlight[from] = append(inFlight[from], m)
		i++
	}
	return layout
}

func TestStoresFollowTheCheaperKind(t *testing.T) {
	var (
		sender   storeChoice
		receiver storeTrial
		wish     uint32
	)
	for _, streamingIsCheaper := range []bool{false, true, true, false} {
		costs := map[bool]cost{streamingIsCheaper: 200, !streamingIsCheaper: 500}
		for i := range trialPeriod {
			streamed, timed := sender.next()
			sender.count(&wish)
			if timed && i%trialSamples == 0 {
				receiver.record(location{streamed: streamed, writing: 1e6}, 1, &wish) // It was interrupted.
			} else if timed {
				receiver.record(location{streamed: streamed, writing: costs[streamed]}, 100, &wish)
			}
			if i >= readWish && streamed != streamingIsCheaper {
				t.Fatalf("message %d is streamed: %t, but streaming is cheaper: %t", i, streamed, streamingIsCheaper)
			}
		}
	}
}

func TestSenderWaitsForAFreeSlot(t *testing.T) {
	layout, links := pair(t, 0)
	for i := range layout.depth + 1 {
		sent, err := links[0].Send(&plan.Signature{}, transport.Mode{}, nil, 0)
		if full := i == layout.depth; sent == full || err != nil {
			t.Errorf("message %d: got %t, %v", i, sent, err)
		}
	}
}

// A message carries a credit, and may lie unread while any number of others go the other way.
func TestOldCreditFreesNoSlot(t *testing.T) {
	for _, age := range []uint64{1<<31 + 1000, 1<<32 - 4} {
		layout, links := pair(t, 0)
		sender, receiver := links[0], links[1]
		put := func(l *Link) error {
			return transporttest.Blocking{Link: l, Pause: func() error { return transporttest.ErrStuck }}.Send(&plan.Signature{}, transport.Mode{}, nil)
		}
		if err := put(receiver); err != nil {
			t.Fatal(err)
		}
		sender.sent, *sender.out.released = age, uint32(age)
		for range layout.depth {
			if err := put(sender); err != nil {
				t.Fatal(err)
			}
		}
		if data, err := sender.Peek(&plan.Signature{}, transport.Mode{}, 0); data == nil {
			t.Fatal(err)
		}
		if err := put(sender); !errors.Is(err, transporttest.ErrStuck) {
			t.Errorf("after a credit %d messages old, a full queue took a message (%v)", age, err)
		}
	}
}

func TestLayoutFitsItsLimit(t *testing.T) {
	for _, ranks := range []int{1, 2, 9, 512} {
		for _, limit := range []int64{4 << 20, 5 << 20, 1 << 40} {
			l, err := NewLayout(ranks, limit)
			if err != nil || int64(l.Size()) > limit || l.small%Line != 0 || l.pingPong%Line != 0 {
				t.Errorf("%d ranks in %d bytes: %+v (%v)", ranks, limit, l, err)
			}
			if l.depth < plan.MinDepth || l.depth&(l.depth-1) != 0 || l.depth > sequenceMask {
				t.Errorf("the depth is %d, want a power of two from 2 to 128", l.depth)
			}
		}
	}
}
