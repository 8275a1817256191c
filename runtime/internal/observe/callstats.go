package observe

import (
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/observe/probe"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// recordedCalls is the size of the flight recorder.
const recordedCalls = 16

// Entry is a call in the flight recorder. A send or a receive has its peer, or AnyPeer, in place of a root,
// and its tag, or AnyTag, in place of a sequence number.
type Entry struct {
	Data, Call uint64 // as in its plan.Signature
	Bytes      int
	failed     bool
}

// AnyPeer is the peer of a receive from any rank.
const AnyPeer = plan.MaxRoot

// AnyTag is the tag of a receive that takes any. It reads as -1 in 32 bits.
const AnyTag = 1<<32 - 1

func (e *Entry) signature() *plan.Signature { return &plan.Signature{Data: e.Data, Call: e.Call} }

func (e *Entry) kind() tuning.Collective { return e.signature().Collective() }

func (e *Entry) isP2P() bool { return e.kind().IsPointToPoint() }

// CallStats is the flight recorder and the counters of a communicator's collectives, or of
// its sends and receives. Only the goroutine that is running those calls may use its methods.
//
// A collective is recorded with Prepare, Enter and Leave. A batch of sends and
// receives is recorded with StartSpan and StopSpan, and RecordP2P for each of them.
type CallStats struct {
	LinkCounters
	comm    *Comm
	tracing bool // whether each call is logged or profiled

	// ended counts the calls that have ended. The next one uses entries[ended%recordedCalls].
	ended uint64
	// running says that a collective is in progress. span, counter and bytes are for that collective.
	running bool
	span    Span
	counter *counter
	bytes   int
	entries [recordedCalls]Entry
	transferState

	kinds kindTable
}

// Prepare sets the kind and the size of the collectives that are entered from now on.
func (s *CallStats) Prepare(kind tuning.Collective, bytes int) {
	s.span.sample = s.sampleOf(kind, bytes)
	s.counter = &s.kinds.of(kind).counter
	s.bytes = bytes
}

// Enter records that a collective has begun, or that another attempt at it has. If it
// reports true, the caller must call StartClock at once. Leave must follow the last attempt.
//
// StartClock is separate, as TryLeaveFast is from Leave, so that the common case is small enough to be inlined.
//
//go:norace
func (s *CallStats) Enter(sig *plan.Signature) (timed bool) {
	e := &s.entries[s.ended%recordedCalls]
	e.Data, e.Call, e.Bytes, e.failed = sig.Data, sig.Call, s.bytes, false
	if s.running {
		return false
	}
	s.span.before.waited = s.waited
	s.running = true
	left := s.span.sample.untimedLeft - 1
	s.span.sample.untimedLeft = left
	return left < 0 || probe.Attached()
}

// StartClock reads the clock for the collective that has been entered, and tells a tracer of it.
func (s *CallStats) StartClock() {
	if probe.Attached() {
		probe.Start(s.probed(unsafe.Pointer(s), &s.entries[s.ended%recordedCalls]))
	}
	s.startTiming(&s.span, s.bytes)
}

// probed describes a call to a tracer. id is as in probe.Call.
func (s *CallStats) probed(id unsafe.Pointer, e *Entry) probe.Call {
	call := probe.Call{ID: id, Kind: e.kind(), Bytes: e.Bytes, Peer: -1}
	if e.isP2P() {
		call.Peer = s.comm.worldRank(e.signature().Root())
	}
	return call
}

// TryLeaveFast is the fast path of Leave, for a collective that has been entered and has
// succeeded. If the collective was timed or has waited, it does nothing and reports false.
//
//go:norace
func (s *CallStats) TryLeaveFast() bool {
	if s.span.began != 0 || s.waited != s.span.before.waited {
		return false
	}
	c, sample := s.counter, s.span.sample
	c.bytes += uint64(s.bytes)
	c.time += time.Duration(sample.active)
	c.latency[sample.bucket%latencyBuckets]++
	s.ended++
	s.running = false
	return true
}

// Leave records the end of the collective in progress. It does nothing if there is none.
//
//go:norace
func (s *CallStats) Leave(failed bool) {
	if !s.running {
		return
	}
	e := &s.entries[s.ended%recordedCalls]
	took, waited := s.StopSpan(&s.span)
	s.count(e, took, waited, failed)
	s.running = false
	if probe.Attached() {
		probe.End(s.probed(unsafe.Pointer(s), e), failed)
	}
	if s.tracing {
		s.Trace(&s.span, e, took, Outcome{Failed: failed, Awaited: AnyPeer})
	}
	s.span.began = 0
}

// RecordP2P records a send or a receive that has ended. data and call are as in an Entry.
//
//go:norace
func (s *CallStats) RecordP2P(data, call uint64, bytes int, took, waited time.Duration, failed bool) {
	e := &s.entries[s.ended%recordedCalls]
	e.Data, e.Call, e.Bytes = data, call, bytes
	s.count(e, took, waited, failed)
}

// count completes the current entry, e, and adds its call to the counters.
//
//go:norace
func (s *CallStats) count(e *Entry, took, waited time.Duration, failed bool) {
	c := &s.kinds.of(e.kind()).counter
	c.bytes += uint64(e.Bytes)
	c.time += took
	c.waited += waited
	c.latency[bucketOf(took)]++
	e.failed = failed
	if failed {
		c.failed++
	}
	s.ended++
}

// runningCall is a collective in progress, or a pending send or receive.
type runningCall struct {
	Entry
	began   time.Duration // 0 if it is not timed
	waited  time.Duration
	awaited int // the rank that it last waited for, or -1
	// background says that the program is not waiting for the call.
	background bool
}

// snapshot copies the flight recorder: the calls that have ended, oldest first,
// and those that are running. It is safe from any goroutine.
//
//go:norace
func (s *CallStats) snapshot() (ended []Entry, running []runningCall) {
	count, inCollective := s.ended, s.running
	// The oldest entry is left out, since the writer may be reusing it.
	for i := count - min(count, recordedCalls-1); i < count; i++ {
		ended = append(ended, s.entries[i%recordedCalls])
	}
	if inCollective {
		call := runningCall{Entry: s.entries[count%recordedCalls], began: s.span.began, awaited: -1}
		// The total is read before the span's start, so that if the next call begins
		// in between, it is not charged with this call's waits.
		total := s.waited
		call.waited = max(total-s.span.before.waited, 0)
		if call.waited > 0 {
			call.awaited = s.awaited
		}
		running = append(running, call)
	}
	return ended, append(running, s.runningTransfers()...)
}
