package shm

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// localRanks starts two transports whose pools have room for so many endpoints that reserve all their memory.
func localRanks(t *testing.T, segments int) [2]*Transport {
	t.Helper()
	layout, err := NewLayout(2, 32<<10)
	if err != nil {
		t.Fatal(err)
	}
	size := PoolSize{Step: int64(layout.Size()), InitialSteps: 1, Max: int64(segments * layout.Size())}
	ranks := [2]*Transport{New(func() PoolSize { return size }), New(func() PoolSize { return size })}
	transporttest.StartLocal(t, ranks[0], ranks[1])
	return ranks
}

func openEndpoint(tr *Transport, id uint64) *Endpoint {
	config := transporttest.PairConfig(id, tr.rank)
	config.ReservesAll = id < firstLazyID
	return tr.Open(config).(*Endpoint)
}

// firstLazyID is the lowest id of the endpoints that take their memory on first use.
const firstLazyID = 100

// attachBoth opens, reserves and attaches an endpoint on both ranks.
func attachBoth(t *testing.T, ranks [2]*Transport, id uint64) (es [2]*Endpoint) {
	t.Helper()
	var addresses [2]transport.Address
	for rank, tr := range ranks {
		var err error
		es[rank] = openEndpoint(tr, id)
		if addresses[rank], err = es[rank].Reserve(2); err != nil {
			t.Fatal(err)
		}
	}
	for _, e := range es {
		if err := e.Attach(t.Context(), func(rank int) transport.Address { return addresses[rank] }); err != nil {
			t.Fatal(err)
		}
	}
	return es
}

func closeEndpoint(e *Endpoint) {
	e.Detach()
	e.Close()
}

func hasRoom(tr *Transport) bool {
	e := openEndpoint(tr, 99)
	defer e.Close()
	_, err := e.Reserve(2)
	return err == nil
}

func TestSegmentIsReusedOnlyWhenNoPeerCanTouchIt(t *testing.T) {
	for name, c := range map[string]struct {
		then   func(own *Transport, peer *Endpoint)
		reused bool
	}{
		"the peer is still attached": {func(*Transport, *Endpoint) {}, false},
		"it has detached":            {func(_ *Transport, peer *Endpoint) { peer.Detach() }, true},
		"it has closed":              {func(own *Transport, _ *Endpoint) { own.PeerClosed(1, 1) }, true},
		"it has closed another":      {func(own *Transport, _ *Endpoint) { own.PeerClosed(1, 2) }, false},
		"it has been fenced":         {func(own *Transport, _ *Endpoint) { own.PeerGone(1, transport.Fenced) }, false},
		"it has terminated":          {func(own *Transport, _ *Endpoint) { own.PeerGone(1, transport.Terminated) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			ranks := localRanks(t, 1)
			es := attachBoth(t, ranks, 1)
			defer closeEndpoint(es[1])
			closeEndpoint(es[0])
			c.then(ranks[0], es[1])
			if hasRoom(ranks[0]) != c.reused {
				t.Errorf("the segment is reused: %v", !c.reused)
			}
		})
	}
}

// A peer whose control connection has ended may be stopped in the middle of a write.
func TestDisconnectedPeerCountsUntilItHasTerminated(t *testing.T) {
	ranks := localRanks(t, 1)
	es := attachBoth(t, ranks, 1)
	defer closeEndpoint(es[1])
	es[1].SetWriting(true)
	ranks[0].PeerGone(1, transport.Disconnected)
	if es[0].awaitWriters() {
		t.Error("the peer is taken to have finished its write")
	}
	closeEndpoint(es[0])
	if hasRoom(ranks[0]) {
		t.Error("the segment is reused while the peer may write to it")
	}
	ranks[0].PeerGone(1, transport.Terminated)
	if !hasRoom(ranks[0]) {
		t.Error("the segment is kept after the peer has terminated")
	}
}

func TestAttachEndsWhenThePeerGoesOrTheContextDoes(t *testing.T) {
	ranks := localRanks(t, 1)
	e := openEndpoint(ranks[0], 1)
	defer closeEndpoint(e)
	if _, err := e.Reserve(2); err != nil {
		t.Fatal(err)
	}
	first := func(int) transport.Address { return transport.Address{} }
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := e.Attach(ended, first); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context, got %v", err)
	}
	var news sync.WaitGroup
	defer news.Wait()
	news.Go(func() { ranks[0].PeerGone(1, transport.Disconnected) })
	if lost, ok := errors.AsType[*transport.Lost](e.Attach(t.Context(), first)); !ok || lost.Peer != 1 {
		t.Errorf("without the peer, got %v", lost)
	}
}

func TestVotePageIsSeenByThePeer(t *testing.T) {
	ranks := localRanks(t, 1)
	if ranks[0].VotePage(1) != nil {
		t.Error("there is a page before the peer has exported it")
	}
	for _, e := range attachBoth(t, ranks, 1) {
		closeEndpoint(e)
	}
	ranks[1].VotePage(1).Vote.Store(7)
	if got := ranks[0].VotePage(1).Vote.Load(); got != 7 {
		t.Errorf("the vote is %d", got)
	}
}

// awaitImported polls until a peer's buffer is, or is no longer, mapped.
func awaitImported(t *testing.T, e *Endpoint, h transport.Handle, want bool) unsafe.Pointer {
	t.Helper()
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(time.Millisecond) {
		p, err := e.Import(1-e.config.Rank, h, 8)
		if err != nil {
			t.Fatal(err)
		}
		if (p != nil) == want {
			return p
		}
	}
	t.Fatalf("the buffer is imported: %v", !want)
	return nil
}

func TestExportedBufferIsSharedUntilItIsFreed(t *testing.T) {
	es := attachBoth(t, localRanks(t, 1), 1)
	defer closeEndpoint(es[0])
	defer closeEndpoint(es[1])
	if h := es[0].Export(unsafe.Pointer(new(uint64)), 8); h != (transport.Handle{}) {
		t.Errorf("private memory was exported as %v", h)
	}
	block, err := Alloc(pageSize)
	if err != nil {
		t.Fatal(err)
	}
	word := (*uint64)(unsafe.Add(block, 64))
	h := es[0].Export(unsafe.Pointer(word), 8)
	*(*uint64)(awaitImported(t, es[1], h, true)) = 42
	if *word != 42 || !es[0].IsShared(unsafe.Pointer(word), 8) {
		t.Errorf("the owner sees %d", *word)
	}
	if _, err := es[1].Import(0, h, pageSize); err == nil || errors.Is(err, transport.ErrNotImported) {
		t.Errorf("bytes beyond the block gave %v", err)
	}
	es[0].Release()
	if err := Free(block); err != nil {
		t.Fatal(err)
	}
	awaitImported(t, es[1], h, false)
	es[1].Release()
}
