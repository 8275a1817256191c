package observe

import (
	"math"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// Reading the clock twice would add much to a small call, so small calls are sampled.
// Of the calls of one collective and one size class, the first few are timed, and
// after that one in timedEvery. A call that is not timed is taken to have been active
// for as long as the last one that was. Its waits are always measured.
const (
	alwaysTimed = 4
	timedEvery  = 128
	sizeClasses = 16
	// maxSample is the longest active time that is kept as a sample. A small call
	// that takes longer was probably preempted, and says nothing about the next.
	maxSample = 200 * time.Microsecond
)

// timedFrom is the size from which every call is timed.
var timedFrom = int(tuning.TimedFrom.Value())

// timeSample is the state of sampling for one collective and size class.
type timeSample struct {
	active      uint32 // the nanoseconds that the last timed call took, without its waits
	bucket      uint8  // bucketOf(active)
	timed       uint8  // the calls timed so far, up to alwaysTimed
	untimedLeft int16  // the calls that may still go untimed
}

// sampleOf returns the sample for a call. There is one size class for each factor of 4.
// The class comes from a float's exponent, which is faster than counting bits.
func (s *CallStats) sampleOf(kind tuning.Collective, bytes int) *timeSample {
	return &s.kinds.of(kind).samples[math.Float64bits(float64(min(bytes|1, timedFrom)))>>53%sizeClasses]
}

// Span times a call in progress, or a batch of sends and receives.
type Span struct {
	began time.Duration // by Now; 0 if the span is not timed
	// before has the totals at the start. Unless tracing is on, only its field waited is set.
	before linkTotals
	sample *timeSample
	// background is how long a batch had run when the program began to wait for it. It is set only if tracing is on.
	background time.Duration
}

// StartSpan begins a span. StopSpan ends it.
//
//go:norace
func (s *CallStats) StartSpan(span *Span, kind tuning.Collective, bytes int) {
	s.spans++
	sample := s.sampleOf(kind, bytes)
	left := sample.untimedLeft - 1
	sample.untimedLeft = left
	span.sample, span.began, span.before.waited = sample, 0, s.waited
	if left < 0 {
		s.startTiming(span, bytes)
	}
}

// startTiming reads the clock for a span, and decides how many of the following ones go untimed.
//
//go:norace
func (s *CallStats) startTiming(span *Span, bytes int) {
	span.sample.untimedLeft = 0
	switch {
	case s.tracing:
		span.before, span.background = s.linkTotals, 0
	case span.sample.timed < alwaysTimed:
		span.sample.timed++
	case bytes < timedFrom:
		span.sample.untimedLeft = timedEvery - 1
	}
	span.began = Now()
}

// StopSpan returns how long a span has taken, and for how much of that it waited.
func (s *CallStats) StopSpan(span *Span) (took, waited time.Duration) {
	waited = s.waited - span.before.waited
	if span.began == 0 {
		return time.Duration(span.sample.active) + waited, waited
	}
	return span.stopTimed(waited), waited
}

// stopTimed reads the clock, updates the span's sample, and returns how long the span took.
func (span *Span) stopTimed(waited time.Duration) time.Duration {
	took := max(Now()-span.began, waited)
	if active := took - waited; active < maxSample {
		span.sample.active = uint32(active)
		span.sample.bucket = bucketOf(active)
	}
	return took
}
