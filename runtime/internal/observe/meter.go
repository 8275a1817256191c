package observe

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/status"
)

const (
	remembered = 16 // calls
	// Of the small calls of one collective and about one size, the first few are timed, and then one in so many.
	alwaysTimed, timedEvery = 4, 128
	sizeClasses             = 16
	kinds                   = 16 // above every tuning.Collective
)

var (
	firstBucket = bits.Len64(uint64(status.FirstBucket - 1))
	timedFrom   = int(tuning.TimedFrom.Value())
)

const buckets = 32 // from status.FirstBucket to status.LastBucket

// Entry is a call in the flight recorder. A send or receive has its peer for a root, or AnyPeer.
type Entry struct {
	Data, Call uint64 // as in its signature
	Bytes      int
	failed     bool
}

// AnyPeer is the peer of a receive from any rank.
const AnyPeer = plan.MaxRoot

func (e *Entry) signature() *plan.Signature { return &plan.Signature{Data: e.Data, Call: e.Call} }

func (e *Entry) kind() tuning.Collective { return e.signature().Collective() }

type counter struct {
	failed, bytes uint64
	time, waited  time.Duration
	latency       [buckets]uint64
}

func bucketOf(took time.Duration) uint8 {
	return uint8(min(max(bits.Len64(uint64(took))-firstBucket, 0), buckets-1))
}

// sample is the time that a recent call took, without its waits.
type sample struct {
	moving  uint32
	bucket  uint8 // of moving
	timed   uint8 // calls, up to alwaysTimed
	untimed int16 // calls to come
}

// sampleOf has one for each factor of 4. A float's exponent costs less than counting bits.
func (m *CallStats) sampleOf(kind tuning.Collective, bytes int) *sample {
	return &m.samples[kind%kinds][math.Float64bits(float64(min(bytes|1, timedFrom)))>>53%sizeClasses]
}

// Span is a call in progress, or a batch of sends and receives.
type Span struct {
	began  time.Duration // 0 if it is not timed
	before sums          // only waited, unless the meter is loud
	sample *sample
}

// CallStats is the flight recorder and the counters of one channel of a communicator.
type CallStats struct {
	LinkCounters
	comm *Comm
	loud bool // each call is logged or profiled

	// The next call has entry ended%remembered. It is in progress if running is set.
	ended   uint64
	running bool
	span    Span
	counter *counter // of the expected kind
	bytes   int
	entries [remembered]Entry
	// pending has the sends and receives that have stood still for a while, or nil.
	pending atomic.Pointer[[]Pending]

	counters [kinds]counter
	samples  [kinds][sizeClasses]sample
}

// Pending is a send or receive that is waiting.
type Pending struct {
	Entry
	Since time.Duration // by Now
}

// SetPending takes over the list, which is nil once they move again.
func (m *CallStats) SetPending(list []Pending) {
	if list != nil {
		kept := list
		m.pending.Store(&kept)
	} else if m.pending.Load() != nil {
		m.pending.Store(nil)
	}
}

// Prepare gives the kind and the size of the collectives that are entered from now on.
func (m *CallStats) Prepare(kind tuning.Collective, bytes int) {
	m.span.sample, m.counter, m.bytes = m.sampleOf(kind, bytes), &m.counters[kind%kinds], bytes
}

// Enter records that a collective has begun, or begins again. If it reports true, Time must follow at once.
// Leave must follow the last Enter. Enter and Pass are small enough to be inlined.
//
//go:norace
func (m *CallStats) Enter(sig *plan.Signature) (timed bool) {
	e := &m.entries[m.ended%remembered]
	e.Data, e.Call, e.Bytes, e.failed = sig.Data, sig.Call, m.bytes, false
	if m.running {
		return false
	}
	m.span.before.waited, m.running = m.waited, true
	m.span.sample.untimed--
	return m.span.sample.untimed < 0
}

// StartClock reads the clock for the collective that has been entered.
func (m *CallStats) StartClock() { m.time(&m.span, m.bytes) }

// TryLeaveFast is Leave for a collective that has been entered and has succeeded. It does nothing, and
// reports false, if that was timed or has waited.
//
//go:norace
func (m *CallStats) TryLeaveFast() bool {
	if m.span.began != 0 || m.waited != m.span.before.waited {
		return false
	}
	c, sample := m.counter, m.span.sample
	c.bytes += uint64(m.bytes)
	c.time += time.Duration(sample.moving)
	c.latency[sample.bucket%buckets]++
	m.ended++
	m.running = false
	return true
}

// Leave ends the collective that has been entered, if one has.
//
//go:norace
func (m *CallStats) Leave(failed bool) {
	if !m.running {
		return
	}
	e := &m.entries[m.ended%remembered]
	took, waited := m.StopSpan(&m.span)
	m.count(e, took, waited, failed)
	if m.running = false; m.loud {
		m.Trace(&m.span, e, took, failed)
	}
	m.span.began = 0
}

// StartSpan begins a span.
//
//go:norace
func (m *CallStats) StartSpan(s *Span, kind tuning.Collective, bytes int) {
	s.sample, s.began, s.before.waited = m.sampleOf(kind, bytes), 0, m.waited
	if s.sample.untimed--; s.sample.untimed < 0 {
		m.time(s, bytes)
	}
}

// time reads the clock for a span, and says how many of its size may go without.
//
//go:norace
func (m *CallStats) time(s *Span, bytes int) {
	if s.sample.untimed = 0; m.loud {
		s.before = m.sums
	} else if s.sample.timed < alwaysTimed {
		s.sample.timed++
	} else if bytes < timedFrom {
		s.sample.untimed = timedEvery - 1
	}
	s.began = Now()
}

// StopSpan returns how long a span has taken, and how much of that it waited.
func (m *CallStats) StopSpan(s *Span) (took, waited time.Duration) {
	waited = m.waited - s.before.waited
	if s.began == 0 {
		return time.Duration(s.sample.moving) + waited, waited
	}
	return s.stopTimed(waited), waited
}

func (s *Span) stopTimed(waited time.Duration) time.Duration {
	// A call that was preempted says nothing of the next.
	const longestSample = 200 * time.Microsecond
	took := max(Now()-s.began, waited)
	if took-waited < longestSample {
		s.sample.moving, s.sample.bucket = uint32(took-waited), bucketOf(took-waited)
	}
	return took
}

// RecordP2P records a send or receive that has ended.
//
//go:norace
func (m *CallStats) RecordP2P(data, call uint64, bytes int, took, waited time.Duration, failed bool) {
	e := &m.entries[m.ended%remembered]
	e.Data, e.Call, e.Bytes = data, call, bytes
	m.count(e, took, waited, failed)
}

//go:norace
func (m *CallStats) count(e *Entry, took, waited time.Duration, failed bool) {
	c := &m.counters[e.kind()%kinds]
	c.bytes += uint64(e.Bytes)
	c.time += took
	c.waited += waited
	c.latency[bucketOf(took)]++
	if e.failed = failed; failed {
		c.failed++
	}
	m.ended++
}

// Tracing reports whether Tell must follow each span.
func (m *CallStats) Tracing() bool { return m.loud }

// view is a copy of what a meter shows others.
type view struct {
	entries []Entry // that have ended, oldest first
	current *Entry  // the collective in progress
	began   time.Duration
	waited  time.Duration
	awaited int
	pending []Pending
}

//go:norace
func (m *CallStats) view() (v view) {
	ended, running := m.ended, m.running
	// One entry is left out, since the writer may be filling it.
	for i := ended - min(ended, remembered-1); i < ended; i++ {
		v.entries = append(v.entries, m.entries[i%remembered])
	}
	if v.awaited = -1; running {
		current := m.entries[ended%remembered]
		// In this order, the next call cannot be given this one's waits.
		waited := m.waited
		v.current, v.began, v.waited = &current, m.span.began, max(waited-m.span.before.waited, 0)
		if v.waited > 0 {
			v.awaited = m.awaited
		}
	}
	if list := m.pending.Load(); list != nil {
		v.pending = *list
	}
	return v
}

// addTo adds the meter's counters to totals.
//
//go:norace
func (m *CallStats) addTo(totals *counters) {
	for kind := range m.counters {
		from, to := &m.counters[kind], &totals[kind]
		to.failed, to.bytes = to.failed+from.failed, to.bytes+from.bytes
		to.time, to.waited = to.time+from.time, to.waited+from.waited
		for i := range buckets {
			to.latency[i] += from.latency[i]
		}
	}
}

type counters [kinds]counter

func (all *counters) public() (list []status.Counter) {
	for kind := range all {
		c := &all[kind]
		public := status.Counter{Collective: tuning.Collective(kind).String(), Failed: c.failed, Bytes: c.bytes, Time: c.time, Waited: c.waited}
		for i, calls := range c.latency {
			if calls > 0 {
				public.Calls += calls
				public.Latency = append(public.Latency, status.Bucket{Below: status.FirstBucket << i, Calls: calls})
			}
		}
		if public.Calls > 0 {
			list = append(list, public)
		}
	}
	return list
}
