package shm

import (
	"slices"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

const samples = 15 // of each kind

// Steering goes round these phases. Before it times a kind of store, that has had a lap of the ring.
const (
	settling = iota
	timing
	trying // the other kind, to settle it
	timingOther
	resting
	phases
)

// Steering finds out whether much data gets from one rank to another faster through the writer's
// cache or through memory. That depends on how far apart their cores are just now, which the
// system may not show and may change. It has no effect on any result.
type Steering struct {
	stream   bool // the kind that won
	phase    int
	progress int // bytes while a kind settles, else a count
	history  uint64
	last     time.Duration
	paces    [2][samples]float32 // nanoseconds per byte, of the kind that won and of the other
}

// Took notes a message or segment of the call with the given history, and returns whether the next should be streamed.
func (s *Steering) Took(history uint64, bytes int, clock func() time.Duration) (stream bool) {
	var length int64
	switch s.phase {
	case timing, timingOther:
		// The time since the last counts only within a call, where no rank is late.
		now := clock()
		if history == s.history && s.last != 0 && bytes > 0 {
			s.paces[s.phase/timingOther][s.progress] = float32(now-s.last) / float32(bytes)
			s.progress++
		}
		s.history, s.last, length = history, now, samples
	case resting:
		s.progress, length = s.progress+1, tuning.StoreTrialPeriod.Value()
	default:
		s.progress, length = s.progress+bytes, tuning.BulkBufferBytes.Value()+tuning.Depth.Value()*int64(bytes)
	}
	if int64(s.progress) >= length {
		if s.phase, s.progress, s.last = (s.phase+1)%phases, 0, 0; s.phase == resting {
			s.decide()
		}
	}
	return s.stream != (s.phase == trying || s.phase == timingOther)
}

// decide favours the cache, since streaming also costs the sender and the memory more.
func (s *Steering) decide() {
	const margin = 1.25
	slices.Sort(s.paces[0][:])
	slices.Sort(s.paces[1][:])
	cached, streamed := s.paces[0][samples/2], s.paces[1][samples/2]
	if s.stream {
		cached, streamed = streamed, cached
	}
	s.stream = cached > margin*streamed
}
