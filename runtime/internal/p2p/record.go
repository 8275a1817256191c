package p2p

import (
	"slices"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/probe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/status"
)

// batchRecord is what is kept of a batch for the flight recorder, the counters and the profile.
type batchRecord struct {
	span  observe.Span
	await observe.Await
	// blocked is the index of the first operation that had not ended when the batch last waited.
	blocked int
	// callsEnded is the result of Communicator.CallsEnded when the batch was last reported as stalled, plus 1; or else 0.
	callsEnded uint64
}

// shownState says what the matcher has published, and so must take back.
type shownState struct {
	stalls, fullBuffer bool
	// awaited is the batch that the last scan found the program waiting for, or nil.
	awaited *Batch
}

// recordedRank returns a rank or call.AnySource as the flight recorder has it.
func recordedRank(rank int) int {
	if rank == call.AnySource {
		return observe.AnyPeer
	}
	return rank
}

// recordedCall describes a send or a receive as the flight recorder does.
func recordedCall(kind tuning.Collective, peer, tag int) uint64 {
	word := uint32(tag)
	if tag == call.AnyTag {
		word = observe.AnyTag
	}
	return plan.CallWord(word, recordedRank(peer), kind, 0, 0)
}

func (o *arguments) callWord() uint64 { return recordedCall(o.kind, o.peer, o.tag) }

func (o *arguments) recorded() observe.Entry {
	return observe.Entry{Data: o.contents.data, Call: o.callWord(), Bytes: o.bytes}
}

// recordedWait is recorded, with the rank that the operation depends on by now.
func (o *op) recordedWait() observe.Entry {
	return observe.Entry{Data: o.contents.data, Call: recordedCall(o.kind, o.awaited, o.tag), Bytes: o.bytes}
}

// isObserved reports whether every call is logged, profiled or probed, which the fast path does not do.
func (m *Matcher) isObserved() bool { return m.Stats.Tracing() || probe.Attached() }

// recordStart records that a batch has been admitted.
func (m *Matcher) recordStart(b *Batch) {
	r := &b.record
	r.await, r.blocked, r.callsEnded = observe.Await{Begun: b.Submitter.Interest() == progress.Awaited}, 0, 0
	if probe.Attached() {
		for i := range b.ops {
			m.Stats.ProbeStart(unsafe.Pointer(&b.ops[i]), b.ops[i].recorded())
		}
	}
	m.Stats.StartSpan(&r.span, b.ops[0].kind, b.ops[0].bytes)
}

// recordEnd counts each operation of a batch that has ended, with the time of the whole batch.
func (m *Matcher) recordEnd(b *Batch) {
	r := &b.record
	if !r.await.Begun {
		m.Stats.ToBackground(&r.span)
	}
	took, waited := m.Stats.StopSpan(&r.span)
	for i := range b.ops {
		o := &b.ops[i]
		m.Stats.RecordP2P(o.contents.data, o.callWord(), o.bytes, took, waited, b.err != nil)
		if probe.Attached() {
			m.Stats.ProbeEnd(unsafe.Pointer(o), o.recorded(), b.err != nil)
		}
	}
	if m.Stats.Tracing() {
		m.trace(b, took, waited)
	}
	m.Stats.ClearBlocked()
	if m.shown.awaited == b {
		m.shown.awaited = nil
	}
	if m.shown.stalls {
		m.showStalls(nil, nil, nil)
	}
	if m.shown.fullBuffer {
		m.showFullBuffer()
	}
}

// trace gives the log and the profile one entry for all operations of a batch.
func (m *Matcher) trace(b *Batch, took, waited time.Duration) {
	summary := b.ops[0].arguments
	summary.bytes = 0
	var directions tuning.Algorithm
	for i := range b.ops {
		o := &b.ops[i]
		summary.bytes += o.bytes
		if o.kind != summary.kind {
			directions = observe.SendRecv
		}
		if o.peer != summary.peer {
			summary.peer = call.AnySource
		}
	}
	if len(b.ops) > 1 {
		summary.tag = 0 // The operations' tags may differ.
	}
	entry := summary.recorded()
	entry.Call |= plan.CallWord(0, 0, 0, directions, 0)
	outcome := observe.Outcome{Failed: b.err != nil, Awaited: observe.AnyPeer}
	if waited > 0 {
		outcome.Awaited = recordedRank(b.ops[b.record.blocked].awaited)
	}
	if outcome.Failed && m.Group.AsyncError() == nil {
		code := fault.From(b.err).Code
		outcome.Cancelled = code == errcode.Aborted || code == errcode.Timeout
	}
	m.Stats.Trace(&b.record.span, &entry, took, outcome)
}

// AddWait implements progress.Task. The time counts as a wait of the batches that the program is waiting for, and as
// this rank's wait for the peer of the newest. To take constant time it looks only at the oldest and newest few batches,
// and at the one that the last scan has found.
func (m *Matcher) AddWait(d time.Duration) {
	const few = 8
	m.Stats.AddBlockedTime(d)
	var holder *Batch
	var waited time.Duration
	note := func(b *Batch) {
		if b.Submitter.Interest() < progress.Subscribed {
			return
		}
		for b.ops[b.record.blocked].state == ended {
			b.record.blocked++
		}
		if own, holdsUp := m.Stats.NoteAwaited(&b.record.span, &b.record.await); holdsUp {
			holder, waited = b, min(own, d)
		}
	}
	if m.shown.awaited != nil {
		note(m.shown.awaited)
	}
	for i := 0; i < len(m.batches); i++ {
		if i == few {
			i = max(i, len(m.batches)-few)
		}
		note(m.batches[i])
	}
	if holder == nil {
		m.Stats.ClearBlocked()
		return
	}
	m.Stats.ShowBlocked(&holder.record.span, holder.ops[holder.record.blocked].recordedWait(), waited)
}

// reportStalls follows a scan. It tells the flight recorder of the operations that have stalled, and the group of the ranks that hold up the program.
func (m *Matcher) reportStalls() {
	const mostAwaited, mostInBackground = 64, 16
	var stalled, background []observe.Pending
	var unreceived []observe.Entry
	var ranks []int
	for _, b := range m.batches {
		if b.Submitter.Interest() == progress.Awaited {
			m.shown.awaited = b
		}
		isAwaited := b.timeout.Stalled > 0
		if b.stalled < tuning.CompareTime.Duration()/2 || isAwaited && len(stalled) == mostAwaited || !isAwaited && len(background) == mostInBackground {
			continue
		}
		m.noteOtherCalls(b)
		for i := range b.ops {
			switch o := &b.ops[i]; {
			case o.state == ended:
			case !isAwaited && len(background) < mostInBackground:
				background = append(background, observe.Pending{Entry: o.recordedWait(), Since: observe.Now() - b.stalled, Background: true})
			case isAwaited && len(stalled) < mostAwaited:
				stalled = append(stalled, observe.Pending{Entry: o.recordedWait(), Since: observe.Now() - b.timeout.Stalled})
				ranks = append(ranks, m.suspects(o.awaited)...)
				if held, found := m.withOtherTag(o); found && !slices.Contains(unreceived, held) {
					unreceived = append(unreceived, held)
				}
			}
		}
	}
	m.showStalls(append(stalled, background...), unreceived, ranks)
}

// noteOtherCalls finds out whether the rank goes on with calls on any communicator while a batch is stalled.
func (m *Matcher) noteOtherCalls(b *Batch) {
	r := &b.record
	if !r.await.Begun || r.await.Concurrent {
		return
	}
	ended := m.Communicator.CallsEnded() + 1
	r.await.Concurrent = r.callsEnded != 0 && r.callsEnded != ended
	r.callsEnded = ended
}

// withOtherTag returns the oldest unexpected message that a waiting receive would take, but for its tag.
func (m *Matcher) withOtherTag(o *op) (held observe.Entry, found bool) {
	if o.state != posted {
		return held, false
	}
	msg := m.unexpected.find(key{int32(o.peer), call.AnyTag})
	if msg == nil {
		return held, false
	}
	k := msg.entry.key
	return observe.Entry{Data: msg.contents.data, Call: recordedCall(tuning.Recv, int(k.source), int(k.tag)), Bytes: msg.contents.bytes()}, true
}

func (m *Matcher) showStalls(stalled []observe.Pending, unreceived []observe.Entry, awaited []int) {
	m.shown.stalls = stalled != nil
	m.Stats.SetPending(stalled)
	m.Stats.SetUnreceived(unreceived, m.unexpected.count)
	m.Timeouts.SetAwaited(transport.PointToPoint, awaited)
}

// showFullBuffer publishes whether the buffer of unexpected messages is full. It follows whatever may have changed that.
func (m *Matcher) showFullBuffer() {
	m.shown.fullBuffer = m.isFull()
	m.Stats.SetFullBuffer(m.shown.fullBuffer, m.unexpected.count)
}

// noteOnUnreceived is for the end of a batch's timeout. It tells of a message with the wrong tag, and of a full buffer.
func (m *Matcher) noteOnUnreceived(b *Batch) (note string) {
	for i := range b.ops {
		o := &b.ops[i]
		if held, found := m.withOtherTag(o); found {
			sig := plan.Signature{Call: held.Call}
			message := status.Message{From: sig.Root(), Tag: int(sig.Seq())}
			note = "; " + diagnose.OtherTag(diagnose.ByNumber, m.Rank, o.peer, o.tag, message, m.unexpected.count)
			break
		}
	}
	if m.isFull() {
		note += "; " + diagnose.FullBuffer(diagnose.ByNumber, m.Rank, m.unexpected.count)
	}
	return note
}
