package shm

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Between cores that share no cache, a long message arrives sooner through memory, with non-temporal stores. Between
// others it arrives later. A virtual machine does not show which cores share a cache, and that may change. So now and then
// the sender writes one message with the other kind of store, and the receiver times both kinds and asks for the faster.

// timedBytes is the most that the receiver times of a message. Much less would show the latency of memory, and not its bandwidth.
const timedBytes = 32 << 10

// adaptsStores reports whether a message may get either kind of store. The lines of a ping-pong message are in its sender's cache already.
func adaptsStores(m transport.Mode, bytes int) bool {
	return bytes >= int(tuning.AdaptStoresFrom) && hasPlacement(m) && !m.Multicast
}

// storeChoice is the sender's state.
type storeChoice struct {
	messages uint32
	stream   bool
}

// In each period of messages, one is the trial. The receiver has answered a few messages later.
const (
	trialPeriod  = uint32(tuning.MessageTrialPeriod)
	trialMessage = 2 * uint32(tuning.Depth)
	wishMessage  = 2 * trialMessage
)

// streamsNext reports whether the next message gets non-temporal stores.
func (c *storeChoice) streamsNext() bool {
	isTrial := c.messages%trialPeriod == trialMessage
	return c.stream != isTrial
}

// count follows a message. It reads the receiver's wish once after each trial.
func (c *storeChoice) count(wish *uint32) {
	c.messages++
	if c.messages%trialPeriod == wishMessage {
		c.stream = atomic.LoadUint32(wish) != 0
	}
}

// storeTrials is the receiver's state. It times each message whose kind differs from that of the last.
type storeTrials struct {
	wasStreamed bool
	// score rises with each trial that non-temporal stores win. Its bounds let two trials in a row change the wish.
	score int8
	// cached and streamed are the times of the present trial, or 0.
	cached, streamed time.Duration
}

// record favours ordinary stores, since non-temporal ones cost the memory more.
func (t *storeTrials) record(streamed bool, took time.Duration, wish *uint32) {
	t.wasStreamed = streamed
	if streamed {
		t.streamed = took
	} else {
		t.cached = took
	}
	if t.cached == 0 || t.streamed == 0 {
		return
	}
	if t.cached > t.streamed+t.streamed/4 {
		t.score = min(t.score+1, 2)
	} else {
		t.score = max(t.score-1, -1)
	}
	t.cached, t.streamed = 0, 0
	memops.StoreRelease(wish, uint32(max(t.score, 0)))
}

// timeReading returns how long this core takes to fetch timedBytes, at the rate at which it fetches a message.
func timeReading(data unsafe.Pointer, bytes int) time.Duration {
	bytes = min(bytes, timedBytes)
	began := observe.Now()
	for offset := 0; offset < bytes; offset += Line {
		atomic.LoadUint32((*uint32)(unsafe.Add(data, offset)))
	}
	return (observe.Now() - began) * timedBytes / time.Duration(bytes)
}
