package observe

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/observe/probe"
	"github.com/goccl/goccl/runtime/status"
)

// Pending is a send or a receive that is waiting.
type Pending struct {
	Entry
	Since time.Duration // by Now
	// Background says that the program is not waiting for it.
	Background bool
}

// transferState is the part of CallStats that only sends and receives use.
type transferState struct {
	// spans counts the calls of StartSpan.
	spans uint64
	// blocked is the operation that the program is waiting for, if isBlocked. blockedFrom is the total
	// of all waits when that began. They show a wait that is too short to be in pending.
	blocked     Entry
	blockedFrom time.Duration
	isBlocked   bool
	// pending has the sends and receives that have made no progress for a while, or is nil.
	pending atomic.Pointer[[]Pending]
	// unreceived has a few messages that came before their receives, or is nil. fullBuffer says that the rank has no
	// room for more of them. unreceivedCount is their number, and is kept up to date only while either is set.
	unreceived      atomic.Pointer[[]Entry]
	fullBuffer      atomic.Bool
	unreceivedCount atomic.Int64
}

// Await is what CallStats remembers of the program's wait for a batch of sends and receives. Its zero value starts a batch.
type Await struct {
	// Begun says that the program has begun to wait for the batch. The matcher sets it for a blocking call.
	Begun bool
	// activity is the result of CallStats.activity when the batch was last found blocked, or 0.
	activity uint64
	// Concurrent says that the rank has made other calls meanwhile, so the batch holds up only one goroutine.
	Concurrent bool
}

// activity returns a number above 0 that grows whenever the program makes a call on the communicator.
//
//go:norace
func (s *CallStats) activity() uint64 { return 1 + s.spans + s.comm.Collectives.ended }

// NoteAwaited tells of a blocked batch that the program is waiting for. It returns how long the batch has waited, and
// whether that holds up the rank. The wait begins with the first such call, and again after the rank's other calls.
func (s *CallStats) NoteAwaited(span *Span, a *Await) (waited time.Duration, holdsUp bool) {
	activity := s.activity()
	if a.activity != activity {
		a.Concurrent = a.Concurrent || a.activity != 0
		span.before.waited = s.waited
		if a.Concurrent || !a.Begun {
			s.ToBackground(span)
		}
	}
	a.Begun, a.activity = true, activity
	return s.waited - span.before.waited, !a.Concurrent
}

// ToBackground declares that the program has not waited for a span so far.
func (s *CallStats) ToBackground(span *Span) {
	span.before.waited = s.waited
	if s.tracing {
		span.background = Now() - span.began
	}
}

// AddBlockedTime adds time in which no send or receive could go on. It counts as a wait for those that the program is waiting for.
//
//go:norace
func (s *CallStats) AddBlockedTime(d time.Duration) { s.waited += d }

// ShowBlocked publishes the operation that holds up the rank, and adds d to the rank's wait for its peer.
//
//go:norace
func (s *CallStats) ShowBlocked(span *Span, e Entry, d time.Duration) {
	s.blocked, s.blockedFrom, s.isBlocked = e, span.before.waited, true
	s.comm.recorder.awaited.add(s.comm.worldRank(e.signature().Root()), d)
}

// ClearBlocked undoes ShowBlocked.
//
//go:norace
func (s *CallStats) ClearBlocked() { s.isBlocked = false }

// SetPending publishes the sends and receives that have made no progress for a
// while, and takes ownership of the list. A nil list says that there are none.
func (s *CallStats) SetPending(list []Pending) { publish(&s.pending, list) }

// SetUnreceived publishes a few of so many unreceived messages, each as the entry of a receive
// that would take it. It takes ownership of the list, which may be nil.
func (s *CallStats) SetUnreceived(list []Entry, count int) {
	if list != nil {
		s.unreceivedCount.Store(int64(count))
	}
	publish(&s.unreceived, list)
}

// SetFullBuffer publishes whether the rank has stopped taking in messages, and how many unreceived ones it holds.
func (s *CallStats) SetFullBuffer(isFull bool, count int) {
	s.unreceivedCount.Store(int64(count))
	s.fullBuffer.Store(isFull)
}

// publish stores a list, or nil for a nil list.
func publish[T any](to *atomic.Pointer[[]T], list []T) {
	if list != nil {
		published := list // Taking the parameter's address would allocate for a nil list too.
		to.Store(&published)
	} else if to.Load() != nil {
		to.Store(nil)
	}
}

// runningTransfers returns the sends and receives that are known to be waiting. It is safe from any goroutine.
//
//go:norace
func (s *CallStats) runningTransfers() (running []runningCall) {
	blocked, isBlocked := s.blocked, s.isBlocked
	if list := s.pending.Load(); list != nil {
		for _, p := range *list {
			running = append(running, runningCall{p.Entry, p.Since, Now() - p.Since, p.signature().Root(), p.Background})
			isBlocked = isBlocked && (p.Entry != blocked || p.Background)
		}
	}
	if isBlocked {
		total := s.waited // It is read first, as in snapshot.
		running = append(running, runningCall{Entry: blocked, waited: max(total-s.blockedFrom, 0), awaited: blocked.signature().Root()})
	}
	return running
}

// addUnreceived adds the unreceived messages to a communicator's report.
func (c *Comm) addUnreceived(report *status.Comm) {
	list := c.P2P.unreceived.Load()
	report.BufferFull = c.P2P.fullBuffer.Load()
	if list != nil || report.BufferFull {
		report.UnreceivedCount = int(c.P2P.unreceivedCount.Load())
	}
	if list == nil {
		return
	}
	for _, e := range *list {
		call := c.describe(&e)
		report.Unreceived = append(report.Unreceived, status.Message{From: call.Peer, Tag: call.Tag, Type: call.Type, Bytes: call.Bytes})
	}
}

// ProbeStart tells a tracer that a send or receive begins. id is as in probe.Call.
func (s *CallStats) ProbeStart(id unsafe.Pointer, e Entry) { probe.Start(s.probed(id, &e)) }

// ProbeEnd tells a tracer that a send or receive has ended.
func (s *CallStats) ProbeEnd(id unsafe.Pointer, e Entry, failed bool) {
	probe.End(s.probed(id, &e), failed)
}

// waitTotals has the time for which a rank's calls have waited for each world rank. Its first element is for
// receives from any rank. Several goroutines add to it.
type waitTotals []atomic.Int64

// add takes a world rank, or -1 for any rank.
func (w waitTotals) add(rank int, d time.Duration) {
	if rank+1 < len(w) {
		w[rank+1].Add(int64(d))
	}
}

func (w waitTotals) export() map[int]time.Duration {
	totals := map[int]time.Duration{}
	for i := range w {
		if d := w[i].Load(); d > 0 {
			totals[i-1] = time.Duration(d)
		}
	}
	return totals
}
