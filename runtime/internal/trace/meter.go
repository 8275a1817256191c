package trace

import (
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
	alwaysTimed, timedEvery = 4, 32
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
	calls, failed, bytes uint64
	time, waited         time.Duration
	latency              [buckets]uint64
}

// sample is the time that a recent call took, without its waits.
type sample struct{ calls, moving uint32 }

// Span is a call in progress, or a batch of sends and receives.
type Span struct {
	began  time.Duration // 0 if it is not timed
	before sums          // only waited, unless the meter is loud
	sample *sample
}

// Meter is the flight recorder and the counters of one channel of a communicator.
type Meter struct {
	Tally
	comm *Comm
	loud bool // each call is logged or profiled

	// The next call has entry ended%remembered. It is in progress if running is set.
	ended   uint64
	running bool
	span    Span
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

// ShowPending takes over the list, which is nil once they move again.
func (m *Meter) ShowPending(list []Pending) {
	if list != nil {
		kept := list
		m.pending.Store(&kept)
	} else if m.pending.Load() != nil {
		m.pending.Store(nil)
	}
}

// Enter records that a collective has begun, or begins again. Leave must follow the last.
//
//go:norace
func (m *Meter) Enter(sig *plan.Signature, bytes int) {
	e := &m.entries[m.ended%remembered]
	e.Data, e.Call, e.Bytes, e.failed = sig.Data, sig.Call, bytes, false
	if !m.running {
		m.Start(&m.span, sig.Collective(), bytes)
		m.running = true
	}
}

// Leave ends the collective that has been entered, if one has.
//
//go:norace
func (m *Meter) Leave(failed bool) {
	if !m.running {
		return
	}
	e := &m.entries[m.ended%remembered]
	took, waited := m.Stop(&m.span)
	m.count(e, took, waited, failed)
	if m.running = false; m.loud {
		m.Tell(&m.span, e, took, failed)
	}
}

// Start begins a span.
//
//go:norace
func (m *Meter) Start(s *Span, kind tuning.Collective, bytes int) {
	sample := &m.samples[kind%kinds][min(bits.Len(uint(bytes))/2, sizeClasses-1)]
	s.sample, s.began, s.before.waited = sample, 0, m.waited
	if sample.calls++; m.loud {
		s.began, s.before = Now(), m.sums
	} else if sample.calls <= alwaysTimed || sample.calls%timedEvery == 0 || bytes >= timedFrom {
		s.began = Now()
	}
}

// Stop returns how long a span has taken, and how much of that it waited.
func (m *Meter) Stop(s *Span) (took, waited time.Duration) {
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
		s.sample.moving = uint32(took - waited)
	}
	return took
}

// Add records a send or receive that has ended.
//
//go:norace
func (m *Meter) Add(data, call uint64, bytes int, took, waited time.Duration, failed bool) {
	e := &m.entries[m.ended%remembered]
	e.Data, e.Call, e.Bytes = data, call, bytes
	m.count(e, took, waited, failed)
}

//go:norace
func (m *Meter) count(e *Entry, took, waited time.Duration, failed bool) {
	c := &m.counters[e.kind()%kinds]
	c.calls++
	c.bytes += uint64(e.Bytes)
	c.time += took
	c.waited += waited
	c.latency[min(max(bits.Len64(uint64(took))-firstBucket, 0), buckets-1)]++
	if e.failed = failed; failed {
		c.failed++
	}
	m.ended++
}

// Loud reports whether Tell must follow each span.
func (m *Meter) Loud() bool { return m.loud }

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
func (m *Meter) view() (v view) {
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
func (m *Meter) addTo(totals *counters) {
	for kind := range m.counters {
		from, to := &m.counters[kind], &totals[kind]
		to.calls, to.failed, to.bytes = to.calls+from.calls, to.failed+from.failed, to.bytes+from.bytes
		to.time, to.waited = to.time+from.time, to.waited+from.waited
		for i := 0; from.calls > 0 && i < buckets; i++ {
			to.latency[i] += from.latency[i]
		}
	}
}

type counters [kinds]counter

func (all *counters) public() (list []status.Counter) {
	for kind := range all {
		c := &all[kind]
		if c.calls == 0 {
			continue
		}
		public := status.Counter{Collective: tuning.Collective(kind).String(), Calls: c.calls, Failed: c.failed, Bytes: c.bytes, Time: c.time, Waited: c.waited}
		for i, calls := range c.latency {
			if calls > 0 {
				public.Latency = append(public.Latency, status.Bucket{Below: status.FirstBucket << i, Calls: calls})
			}
		}
		list = append(list, public)
	}
	return list
}
