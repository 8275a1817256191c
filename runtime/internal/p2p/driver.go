package p2p

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// driver is the state that only the driver uses.
type driver struct {
	waiter  *shm.Waiter
	links   []transport.Link // by rank; nil at this one
	sig     plan.Signature   // of the message being sent
	peers   []peer
	fetched []*Batch
	batches []*Batch // pending
	recvs   []*Op    // that have no message yet, in order of issue
	anyone  int      // how many of those are from AnySource
	held    []*message
	first   int // the peer that is looked at first, in turn
}

// peer is what is pending with one rank.
type peer struct {
	sends    []*Op // in order of issue
	wanted   int   // receives that name it and have no message yet
	incoming *message
	direct   message // incoming, if it goes straight to a receive
}

// admit makes a batch pending with the ops that it has left, or ends it.
func (e *Endpoint) admit(b *Batch, ops []Op) {
	b.left, b.err, b.moved, b.patience = len(ops), nil, true, membership.Patience{}
	e.batches = append(e.batches, b)
	for i := range b.Ops {
		b.Ops[i].ended = i < len(b.Ops)-len(ops)
	}
	err := e.group.AsyncError()
	if err == nil && b.Context.Err() != nil {
		err = e.group.Interrupted(b.Context, membership.Blame{}).InCall(&ops[0])
	}
	for i := 0; err == nil && i < len(ops); i++ {
		op := &ops[i]
		op.batch, op.sent, op.flushing = b, 0, false
		switch {
		case !op.Send:
			if op.Peer != AnySource && e.sockets.To(op.Peer) != nil {
				e.sockets.To(op.Peer).Connect()
			}
			err = e.post(op)
		case op.Peer == e.rank:
			err = e.sendToSelf(op)
		default:
			if gone := e.group.PeerExit(op.Peer); gone == nil {
				e.peers[op.Peer].sends = append(e.peers[op.Peer].sends, op)
			} else if e.survives() {
				b.err = gone.InCall(op)
				e.finish(op)
			} else {
				err = gone.InCall(op)
			}
		}
	}
	if err != nil {
		e.fail(err)
	}
}

// drive returns when nothing is pending.
func (e *Endpoint) drive() {
	for turn := 0; ; {
		if e.news.Load() {
			e.fetch()
			turn = 0
		}
		if len(e.batches) == 0 {
			return
		}
		if turn == 0 {
			e.waiter.Reset()
		}
		moved, err := e.advance()
		switch {
		case err != nil:
		case !moved:
			err = e.waiter.Pause(e.rank, turn)
			turn++
		default:
			turn = 0
			if interruption := e.interruption(); interruption != nil {
				err = interruption
			}
		}
		if err != nil {
			e.handle(err)
		}
	}
}

// advance moves at most one message to and from each peer, and waits for none.
func (e *Endpoint) advance() (moved bool, err error) {
	for i := range e.peers {
		rank := e.first + i
		if rank >= len(e.peers) {
			rank -= len(e.peers)
		}
		p, link := &e.peers[rank], e.links[rank]
		if link == nil {
			continue
		}
		if len(p.sends) > 0 && link.HasRoom() {
			if moved, err = true, e.push(rank, link); err != nil {
				return moved, err
			}
		}
		switch named := p.wanted > 0 || p.incoming != nil && p.incoming.op != nil; {
		case !named && e.anyone == 0:
		case link.Next() != nil:
			moved, err = true, e.pull(rank, link)
		case named && e.sockets.To(rank) != nil:
			err = e.sockets.To(rank).Ended()
		}
		if err != nil {
			return moved, err
		}
	}
	if moved && len(e.peers) > 2 {
		e.first = (e.first + 1) % len(e.peers)
	}
	return moved, nil
}

// finish ends an op, and its batch with the last. Neither may be used afterwards.
func (e *Endpoint) finish(op *Op) {
	b := op.batch
	op.ended = true
	if b.left--; b.left == 0 {
		e.batches = remove(e.batches, slices.Index(e.batches, b))
		e.endSpan(b, b.err != nil)
		e.hidePending()
		if b.done != nil {
			b.done(b.err)
		}
	}
}

// fail fails the communicator and ends all that is pending.
func (e *Endpoint) fail(cause *fault.Error) {
	// Other ranks would take "send to rank 3" for their own call.
	told := cause
	if strings.HasPrefix(cause.Message, "send to ") || strings.HasPrefix(cause.Message, "recv from ") {
		attributed := *cause
		attributed.Message = fmt.Sprintf("rank %d's %s", e.rank, cause.Message)
		attributed.Call = ""
		told = &attributed
	}
	failure := e.group.Fail(told)
	batches := e.batches
	for _, b := range batches {
		b.err = b.errorOf(failure)
		if failure == told && slices.ContainsFunc(b.Ops, func(op Op) bool { return cause.IsAbout(op.String()) }) {
			b.err = cause
		}
	}
	e.batches, e.recvs, e.held, e.anyone = nil, nil, nil, 0
	clear(e.peers)
	e.hidePending()
	for _, b := range batches {
		e.endSpan(b, true)
		if b.done != nil {
			b.done(b.err)
		}
	}
}

// errorOf words a failure for the first op of a batch that has not ended.
func (b *Batch) errorOf(failure *fault.Error) error {
	for i := range b.Ops {
		if op := &b.Ops[i]; !op.ended {
			return failure.ForCall(op.String())
		}
	}
	return failure
}

// remove keeps the order and the capacity.
func remove[T any](s []T, i int) []T { return slices.Delete(s, i, i+1) }

// pending calls yield for each op that has not ended, with the rank that it waits for.
func (e *Endpoint) pending(yield func(*Op, int) bool) {
	for rank := range e.peers {
		p := &e.peers[rank]
		if p.incoming != nil && p.incoming.op != nil && !yield(p.incoming.op, rank) {
			return
		}
		for _, op := range p.sends {
			if !yield(op, rank) {
				return
			}
		}
	}
	for _, op := range e.recvs {
		if !yield(op, op.Peer) {
			return
		}
	}
}

// interruption returns an error if a batch cannot go on: the communicator has
// failed, its context has ended, or it has stood still for the job limit.
func (e *Endpoint) interruption() *fault.Error {
	for _, b := range e.batches {
		if err := e.group.AsyncError(); err != nil {
			return err
		}
		b.noteStanding()
		ended, overdue := b.Context.Err() != nil, e.group.Left(&b.patience, b.stood, b.stood) <= 0
		if !ended && !overdue {
			continue
		}
		for op, rank := range e.pending {
			switch {
			case op.batch != b:
			case ended:
				return e.group.Expired(b.Context, e.suspects(rank), op)
			case overdue:
				late := func(bool) membership.Blame { return membership.Blame{Ranks: e.suspects(rank), What: "did not answer"} }
				if err := e.group.Weigh(membership.Wait{Patience: &b.patience, Call: op, Stood: b.stood, Waited: b.stood, Late: late}); err != nil {
					return err
				}
				overdue = false
			}
		}
	}
	return nil
}

// noteStanding updates how long the batch has stood still. It reads no clock while the batch moves.
func (b *Batch) noteStanding() {
	if b.moved {
		b.moved, b.still, b.stood, b.patience = false, stopwatch.Watch{}, 0, membership.Patience{}
	} else {
		b.stood = b.still.Elapsed()
	}
}

// suspects lists the ranks that an op might be waiting for.
func (e *Endpoint) suspects(rank int) []int {
	if rank != AnySource {
		return []int{rank}
	}
	var others []int
	for other := range e.peers {
		if other != e.rank || len(e.peers) == 1 {
			others = append(others, other)
		}
	}
	return others
}

// Check implements shm.Watcher.
func (e *Endpoint) Check(awaited int, _, waited time.Duration) (time.Duration, error) {
	if err := e.interruption(); err != nil {
		return 0, err
	}
	if awaited != e.rank && e.group.IsLocal(awaited) {
		// A link waits for the rest of a piece. Its sender may have died in the middle.
		if err := e.group.PeerExit(awaited); err != nil && waited > time.Duration(tuning.CompareTime.Value()) {
			return 0, &desertion{awaited, err.InCall(fmt.Sprint("recv from rank ", awaited))}
		}
	}
	e.showPending()
	nap := time.Duration(tuning.CompareTime.Value())
	for op, rank := range e.pending {
		// With recovery on, the piece that a link is in the middle of comes first.
		if err := e.abandoned(op, rank); err != nil && (awaited == e.rank || !e.survives()) {
			return 0, &desertion{rank, err}
		}
		b := op.batch
		nap = membership.Until(b.Context, min(nap, e.group.Left(&b.patience, b.stood, b.stood)))
	}
	return nap, nil
}

// abandoned returns an error if an op waits only for ranks that have gone.
func (e *Endpoint) abandoned(op *Op, rank int) *fault.Error {
	if rank == AnySource {
		for other := range e.peers {
			if other != e.rank && e.maySend(other) || len(e.peers) == 1 {
				return nil
			}
		}
		if err := e.group.AsyncError(); err != nil {
			return err
		}
		return fault.New(errcode.RankFailed, "all other ranks have closed or exited").InCall(op).Blaming(e.suspects(rank)...)
	}
	switch err := e.group.PeerExit(rank); {
	case err == nil:
	case op.flushing && e.links[rank].HasRoom(): // it has ended
	case !op.Send && (!e.group.IsLocal(rank) || e.maySend(rank)):
		// What a rank has sent by TCP may still be on its way. Its link shows the end.
	default:
		return err.InCall(op)
	}
	return nil
}

// maySend reports whether a message may yet come from a rank. If that is reached by TCP, it connects, so that its end will show.
func (e *Endpoint) maySend(rank int) bool {
	if l := e.sockets.To(rank); l != nil {
		l.Connect()
		return l.Ended() == nil
	}
	// The departure is read first, so a message sent before it is seen.
	return e.group.PeerExit(rank) == nil || e.links[rank].Next() != nil
}
