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
	return pairWithin(t, 32<<10, sent)
}

func pairWithin(t *testing.T, limit int64, sent uint64) (Layout, [2]*Link) {
	t.Helper()
	size := func() PoolSize { return PoolSize{Step: limit, InitialSteps: 1, Max: limit} }
	ranks := [2]*Transport{New(size), New(size)}
	transporttest.StartLocal(t, ranks[0], ranks[1])
	es := attachBoth(t, ranks, 1)
	var links [2]*Link
	for rank, e := range es {
		t.Cleanup(func() { closeEndpoint(e) })
		l := linkOf(e, transport.Collectives)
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
	mixMessages(t, 32<<10, 5000, false)
}

func TestBulkMessagesGoRoundTheRing(t *testing.T) { mixMessages(t, 4<<20, 1000, true) }

func mixMessages(t *testing.T, limit int64, messages uint64, ringed bool) {
	layout, links := pairWithin(t, limit, math.MaxUint32-messages/2)
	if layout.bulk > 0 != ringed {
		t.Fatalf("the ring has %d bytes", layout.bulk)
	}
	// Both ends draw the same messages.
	run := func(l *Link, receive bool) error {
		source := rand.NewChaCha8([32]byte{})
		draw := rand.New(source)
		for i := range messages {
			p := transport.Mode{Protocol: Protocols()[draw.IntN(len(Protocols()))], Bulk: draw.IntN(4) > 0}
			data, sig := make([]byte, draw.IntN(layout.Capacity(transport.Collectives, p)+1)), plan.Signature{Data: i}
			_, _ = source.Read(data)
			b := transporttest.To(l.links, l.peer)
			if !receive {
				// Commit writes where sendAny does, and so is the reference for Send's short form.
				if err := []func(*plan.Signature, transport.Mode, []byte) error{b.Send, b.Commit}[i%2](&sig, p, data); err != nil {
					return err
				}
				continue
			}
			got, err := b.Peek(&sig, p, len(data))
			if err != nil {
				return err
			}
			if !bytes.Equal(got, data) {
				t.Errorf("message %d, under %v, is damaged", i, p)
			}
		}
		return nil
	}
	sender := make(chan error)
	go func() { sender <- run(links[0], false) }()
	if err := errors.Join(run(links[1], true), <-sender); err != nil {
		t.Error(err)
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
