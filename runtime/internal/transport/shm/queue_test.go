package shm

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// lazyPair returns two endpoints that take their memory on first use.
func lazyPair(t *testing.T, ranks [2]*Transport, id uint64) (es [2]*Endpoint, links [2]*Link) {
	t.Helper()
	es = attachBoth(t, ranks, firstLazyID+id)
	for rank, e := range es {
		links[rank] = linkOf(e, transport.Collectives)
	}
	return es, links
}

// poll returns the blocking form of a link that never sleeps, since the tests' owners wake nobody.
func poll(l *Link) transporttest.Blocking {
	return transporttest.Blocking{Link: l, Pause: func() error { return nil }}
}

func TestQueueTakesOnlyWhatItsMessagesNeed(t *testing.T) {
	es, links := lazyPair(t, localRanks(t, 2), 0)
	defer closeEndpoint(es[0])
	defer closeEndpoint(es[1])
	if allocs := testing.AllocsPerRun(10, func() { _, _ = links[1].Next() }); allocs != 0 || len(es[0].held) != 1 {
		t.Errorf("a poll of an unused link made %v allocations, and its peer holds %d pieces", allocs, len(es[0].held))
	}
	for i, protocol := range []tuning.Protocol{tuning.LL, tuning.Simple} {
		mode := transport.Mode{Protocol: protocol}
		err := poll(links[0]).Send(&plan.Signature{}, mode, []byte("data"))
		got, peekErr := poll(links[1]).Peek(&plan.Signature{}, mode, 4)
		if err != nil || peekErr != nil || string(got) != "data" || len(es[0].held) != 2+i || len(es[1].held) != 1 {
			t.Errorf("%v: got %q (%v, %v), and the ends hold %d and %d pieces", protocol, got, err, peekErr, len(es[0].held), len(es[1].held))
		}
	}
}

func TestOldContentsOfThePoolAreNoMessage(t *testing.T) {
	for _, protocol := range Protocols() {
		for _, pingPong := range []bool{false, true} {
			ranks := localRanks(t, 1)
			// Each word passes for the flag of a first message.
			words := unsafe.Slice((*uint64)(ranks[0].firstBlock.At(0)), ranks[0].step/8)
			for i := range words {
				words[i] = 1
			}
			es, links := lazyPair(t, ranks, 0)
			mode, data := transport.Mode{Protocol: protocol, PingPong: pingPong}, bytes.Repeat([]byte{7}, 100)
			if _, err := links[0].Reserve(mode); err != nil {
				t.Fatal(err)
			}
			if _, err := links[1].findParts(partsFor(mode, usualLocation(mode))); err != nil {
				t.Fatal(err)
			}
			if early, err := links[1].Peek(&plan.Signature{}, mode, len(data)); early != nil || err != nil {
				t.Errorf("%+v: a message came before it was sent (%v)", mode, err)
			}
			err := poll(links[0]).Send(&plan.Signature{}, mode, data)
			if got, peekErr := poll(links[1]).Peek(&plan.Signature{}, mode, len(data)); !bytes.Equal(got, data) {
				t.Errorf("%+v: got %v (%v)", mode, got, errors.Join(err, peekErr))
			}
			closeEndpoint(es[0])
			closeEndpoint(es[1])
		}
	}
}

// The sender's pool has to grow for the message, and is gone before the receiver first looks.
func TestMessageInANewBlockOutlivesItsSender(t *testing.T) {
	ranks := localRanks(t, 3)
	whole := attachBoth(t, ranks, 1)
	defer closeEndpoint(whole[1])
	es, links := lazyPair(t, ranks, 0)
	defer closeEndpoint(es[1])
	mode := transport.Mode{Protocol: tuning.Simple}
	if err := poll(links[0]).Send(&plan.Signature{}, mode, []byte("data")); err != nil {
		t.Fatal(err)
	}
	closeEndpoint(es[0])
	closeEndpoint(whole[0])
	ranks[0].Close()
	ranks[1].PeerGone(0, transport.Terminated)
	if got, err := poll(links[1]).Peek(&plan.Signature{}, mode, 4); string(got) != "data" {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestPartsAreReusedOnlyWhenNoPeerCanTouchThem(t *testing.T) {
	ranks := localRanks(t, 1)
	es, links := lazyPair(t, ranks, 0)
	if err := poll(links[0]).Send(&plan.Signature{}, transport.Mode{Protocol: tuning.Simple}, nil); err != nil {
		t.Fatal(err)
	}
	closeEndpoint(es[0])
	ranks[0].PeerGone(1, transport.Fenced)
	if open := es[0].MayBeOpen(); !slices.Equal(open, []int{1}) || len(es[0].held) != 3 {
		t.Errorf("with the peer attached, %v may be open and %d pieces are held", open, len(es[0].held))
	}
	closeEndpoint(es[1])
	if open := es[0].MayBeOpen(); open != nil || !hasRoom(ranks[0]) {
		t.Errorf("after the peer's close, %v may be open, or the pool is not whole", open)
	}
}

func TestFirstSendReportsAFullPool(t *testing.T) {
	ranks := localRanks(t, 1)
	for id := uint64(0); ; id++ {
		es, links := lazyPair(t, ranks, id)
		defer closeEndpoint(es[0])
		defer closeEndpoint(es[1])
		sent, err := links[0].Send(&plan.Signature{}, transport.Mode{Protocol: tuning.Simple, PingPong: true}, nil, 0)
		if sent {
			continue
		}
		if f := fault.From(err); f.Code != errcode.OutOfMemory || !slices.Equal(f.Ranks, []int{0}) || !strings.Contains(f.Message, "GOCCL_BUFFSIZE_MAX") {
			t.Errorf("got %v", err)
		}
		return
	}
}
