package observe

import (
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// maxQueuedEvents is the most events that wait for the writer. Further ones are dropped and counted.
	maxQueuedEvents = 1 << 15
	// burstEvents is how many events a rank may record at any rate before calls are merged.
	burstEvents = 10_000
	// maxMergedSpan bounds the time that one event of merged calls covers.
	maxMergedSpan = time.Duration(tuning.ProfileMergeLimit)
)

// mergePeriod is the average time between events below which calls are merged.
var mergePeriod = tuning.ProfileMergePeriod.Duration()

// An event is one item of a profile. If note is nil, it is a call, or several identical calls that have been merged.
type event struct {
	began, end time.Duration // by Now
	note       *note

	stats                 *CallStats
	entry                 Entry         // the first of the calls
	calls                 int           // how many there are
	took                  time.Duration // their total, which leaves out the gaps between them
	linkTotals                          // what they added to the totals of stats
	unfinished, cancelled bool
	// background is the part of took before the program began to wait for a batch of sends and receives.
	background time.Duration
	// awaited is the world rank that such a batch waited for last, or -1. Merged calls have that of their longest wait.
	awaited     int
	longestWait time.Duration
}

// A note is anything in a profile that is not a call.
type note struct {
	category, name string
	args           object
}

type object = map[string]any

func instant(category, name string, args object) event {
	now := Now()
	return event{note: &note{category, name, args}, began: now, end: now}
}

// eventQueue holds the events that wait to be written. Its user provides the locking.
//
// It limits their rate with a token bucket. Each event costs mergePeriod, and the bucket
// holds burstEvents. While the bucket is empty, a call that repeats the last is merged with it.
type eventQueue struct {
	events  []event
	dropped int
	// emptyUntil is the time at which the bucket stops being empty. It is in the past while there are tokens.
	emptyUntil time.Duration
}

// push queues an event that has just ended, merges it into the last one, or drops it if the queue is full.
func (q *eventQueue) push(e *event) {
	if q.emptyUntil >= e.began && len(q.events) > 0 {
		last := &q.events[len(q.events)-1]
		if last.canAbsorb(e) {
			last.end = e.end
			last.took += e.took
			last.calls++
			last.background += e.background
			if e.waited > last.longestWait {
				last.awaited, last.longestWait = e.awaited, e.waited
			}
			last.addGrowth(&linkTotals{}, &e.linkTotals)
			return
		}
	}
	if len(q.events) == maxQueuedEvents {
		q.dropped++
		return
	}
	q.events = append(q.events, *e)

	// Neither the tokens nor the debt may exceed one burst.
	burst := burstEvents * mergePeriod
	q.emptyUntil = max(q.emptyUntil, e.end-burst) + mergePeriod
	q.emptyUntil = min(q.emptyUntil, e.end+burst)
}

// canAbsorb reports whether call repeats e's calls, and follows them soon enough to be merged with them.
func (e *event) canAbsorb(call *event) bool {
	// The upper half of Call is the sequence number or the tag, which differs from call to call.
	same := call.note == nil && e.stats == call.stats && e.entry.Data == call.entry.Data && e.entry.Bytes == call.entry.Bytes &&
		uint32(e.entry.Call) == uint32(call.entry.Call)
	succeeded := !e.entry.failed && !call.entry.failed
	return same && succeeded && call.began >= e.end && call.began-e.began <= maxMergedSpan
}

// take empties the queue and returns its events, with a note at the end if some were
// dropped. The queue goes on with the memory of spare, which must be empty.
func (q *eventQueue) take(spare []event) []event {
	events := q.events
	if q.dropped > 0 {
		events = append(events, instant("dropped", "dropped", object{"events": q.dropped}))
	}
	q.events = spare
	q.dropped = 0
	return events
}
