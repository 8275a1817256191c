package p2p

import (
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// peer is the state of the traffic with one rank.
type peer struct {
	rank int
	// link is nil at this rank. The next four are link again, if it has that ability.
	link       transport.Link
	connection transport.Connection
	receiver   transport.InPlaceReceiver
	prefetcher transport.Prefetcher
	bounded    transport.BoundedQueue

	active bool // It is listed in Matcher.active.
	posted int  // The receives that name this rank and have no message yet.
	out    outbound
	in     inbound
	drain  drainState
	// heardAt is the clock of the last scan before a frame came from the rank.
	heardAt time.Duration

	// exitSeen is set once the rank is known to have exited, and exhausted once nothing more can come from it.
	exitSeen, exhausted bool
	// deathReported says that a receive from any rank has failed for this one.
	deathReported bool
	// Each of these is the error of all later operations in one direction, once a message there has been given up halfway.
	tornSend, tornReceive *fault.Error
}

// outbound is what this rank has yet to send to a peer.
type outbound struct {
	// A send is in sends, in order of issue, until its last eager frame or its request has gone.
	// After a request it is in announced, by the request's number, and after the clear frame in cleared.
	sends, cleared queue
	announced      map[uint64]*op
	requests       uint64 // The number of the next.
	// flushing is a send whose last piece a connection is still holding back, or nil.
	flushing *op
	// clears has the numbers of the peer's requests that have been matched, and not yet answered.
	clears []uint64

	// choice is that of the last send, and serves the next one if it has the same size.
	choice sendChoice
	// blockedSince is when a Check first found that the link has no room, or 0. nextAsk is when to ask the peer to drain it. Both are by observe.Now.
	blockedSince, nextAsk time.Duration
}

// inbound is what is arriving from a peer.
type inbound struct {
	// frame is the signature of the next frame. inFrame says that it has been accepted, so only its data is missing.
	frame   plan.Signature
	inFrame bool
	// refused says that the frame starts a message for which the buffer of unexpected messages has no room.
	refused bool
	// eager is the eager message of which part has come, and long is the first of cleared.
	eager, long transfer
	// cleared has the receives that wait for data frames, in the order of their clear frames.
	cleared  queue
	requests uint64 // The number of the next.
}

// transfer is a message whose pieces are arriving. Its zero value is none.
type transfer struct {
	// One of these is set. data is the receive's buffer, or else the unexpected message's.
	receive  *op
	message  *message
	data     []byte
	received int // The bytes of its whole pieces so far.
}

func (t *transfer) exists() bool { return t.receive != nil || t.message != nil }

func (p *peer) init(rank int, link transport.Link) {
	p.rank, p.link = rank, link
	if link == nil {
		return
	}
	p.connection, _ = link.(transport.Connection)
	p.receiver, _ = link.(transport.InPlaceReceiver)
	p.prefetcher, _ = link.(transport.Prefetcher)
	p.bounded, _ = link.(transport.BoundedQueue)
	p.out.choice.bytes = -1
}

// pieceBytes returns the most bytes in one piece of a message. Within a host, a long message is
// spread over the link's slots, so that its sender and its receiver copy at the same time.
func (p *peer) pieceBytes(mode transport.Mode, bytes int) int {
	capacity := p.link.Capacity(mode)
	if p.connection != nil {
		return capacity
	}
	pieces := min(max(bytes/int(tuning.SendPiece), 1), int(tuning.Depth))
	lines := (bytes + pieces*memops.Line - 1) / (pieces * memops.Line)
	return min(capacity, lines*memops.Line)
}

// hasOutput reports whether a frame for this rank is ready to go, or is being held back.
func (p *peer) hasOutput() bool {
	return p.out.sends.first != nil || p.out.cleared.first != nil || p.out.flushing != nil || len(p.out.clears) > 0
}

// hasSends reports whether a send to this rank has not ended.
func (p *peer) hasSends() bool {
	return p.out.sends.first != nil || p.out.cleared.first != nil || p.out.flushing != nil || len(p.out.announced) > 0
}

// isInRendezvous reports whether a long message, in either direction, is waiting for a frame from this rank.
func (p *peer) isInRendezvous() bool { return p.in.cleared.first != nil || len(p.out.announced) > 0 }

// isAwaited reports whether an operation is waiting for a frame from this rank in particular.
func (p *peer) isAwaited() bool {
	return p.posted > 0 || p.in.eager.receive != nil || p.isInRendezvous()
}
