package memops

import (
	"slices"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// samples is how many times each kind of store is timed before a decision.
const samples = 15

// AdaptiveStores repeats these phases. A warm-up lasts until the caches reflect the kind of store in use.
const (
	warmCurrent = iota
	timeCurrent
	warmOther
	timeOther
	rest
	phases
)

// AdaptiveStores chooses between ordinary and non-temporal stores for results that go into a peer's
// buffer. The faster kind depends on how far apart the two cores are just now, which the system may
// not show and may change, so both kinds are timed now and then. The choice has no effect on any result.
type AdaptiveStores struct {
	stream   bool // Non-temporal stores won the last decision.
	phase    int
	progress int // Bytes during a warm-up, and otherwise transfers.
	call     uint64
	last     time.Duration
	// nanosPerByte has the samples of the current kind, and of the other.
	nanosPerByte [2][samples]float32
}

// Record notes one transfer of a call, and reports whether the next should use non-temporal stores.
func (s *AdaptiveStores) Record(call uint64, bytes int, clock func() time.Duration) (stream bool) {
	var length int64
	switch s.phase {
	case timeCurrent, timeOther:
		s.sample(call, bytes, clock())
		length = samples
	case rest:
		s.progress++
		length = tuning.StoreTrialPeriod.Value()
	default:
		s.progress += bytes
		length = tuning.RingBufferBytes.Value() + tuning.Depth.Value()*int64(bytes)
	}
	if int64(s.progress) >= length {
		s.phase = (s.phase + 1) % phases
		s.progress, s.last = 0, 0
		if s.phase == rest {
			s.decide()
		}
	}
	return s.stream != (s.phase == warmOther || s.phase == timeOther)
}

// sample uses the time since the last transfer only within one call, because a rank may be late for the next.
func (s *AdaptiveStores) sample(call uint64, bytes int, now time.Duration) {
	if call == s.call && s.last != 0 && bytes > 0 {
		s.nanosPerByte[s.phase/timeOther][s.progress] = float32(now-s.last) / float32(bytes)
		s.progress++
	}
	s.call, s.last = call, now
}

// decide favours ordinary stores, since non-temporal ones also cost the sender and the memory more.
func (s *AdaptiveStores) decide() {
	const margin = 1.25
	slices.Sort(s.nanosPerByte[0][:])
	slices.Sort(s.nanosPerByte[1][:])
	cached, streamed := s.nanosPerByte[0][samples/2], s.nanosPerByte[1][samples/2]
	if s.stream {
		cached, streamed = streamed, cached
	}
	s.stream = cached > margin*streamed
}
