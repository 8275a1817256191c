package observe

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

const (
	// maxKinds is greater than every tuning.Collective. It is a power of two, so that
	// an index modulo it costs less than a bounds check.
	maxKinds = 16
	// latencyBuckets is the number of powers of two from status.FirstBucket to status.LastBucket.
	latencyBuckets = 32
)

var firstBucketBits = bits.Len64(uint64(status.FirstBucket - 1))

func bucketOf(took time.Duration) uint8 {
	bucket := bits.Len64(uint64(took)) - firstBucketBits
	return uint8(min(max(bucket, 0), latencyBuckets-1))
}

// counter sums up the calls of one collective.
type counter struct {
	failed, bytes uint64
	time, waited  time.Duration
	latency       [latencyBuckets]uint64 // a histogram, whose sum is the number of calls
}

// counters is indexed by tuning.Collective.
type counters [maxKinds]counter

// kindStats is what a CallStats keeps for one collective.
type kindStats struct {
	counter counter
	samples [sizeClasses]timeSample
}

// kindTable is indexed by tuning.Collective. Most communicators make few kinds of call, so an entry is nil until its first.
type kindTable [maxKinds]atomic.Pointer[kindStats]

// of is for the goroutine that makes the calls.
func (t *kindTable) of(kind tuning.Collective) *kindStats {
	entry := &t[kind%maxKinds]
	stats := entry.Load()
	if stats == nil {
		stats = new(kindStats)
		entry.Store(stats)
	}
	return stats
}

// add adds other, which its writer may be updating.
//
//go:norace
func (all *counters) add(other *kindTable) {
	for kind := range other {
		stats := other[kind].Load()
		if stats == nil {
			continue
		}
		from, to := &stats.counter, &all[kind]
		to.failed += from.failed
		to.bytes += from.bytes
		to.time += from.time
		to.waited += from.waited
		for i := range latencyBuckets {
			to.latency[i] += from.latency[i]
		}
	}
}

// export returns the counters of the collectives that have been called, in their public form.
func (all *counters) export() []status.Counter {
	var list []status.Counter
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
