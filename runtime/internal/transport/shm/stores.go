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

// Between cores that share no cache, a long message arrives sooner through memory, with non-temporal stores. Between others
// it arrives later. A virtual machine does not show which cores share a cache, and that may change. So now and then the sender
// uses the other kind of store for a few messages. Both ends time some messages of each kind, and the receiver asks for the faster.

// Each period of messages begins with a trial. These are the numbers of the messages with which its phases begin.
const (
	trialPeriod  = uint32(tuning.MessageTrialPeriod)
	trialSamples = 4
	// warmUp is how many messages it takes until a change of kind has settled.
	warmUp = 2 * uint32(tuning.Depth)

	timeUsual  = 6 * warmUp // A new link has touched all its pages by then.
	warmOther  = timeUsual + trialSamples
	timeOther  = warmOther + warmUp
	trialEnded = timeOther + trialSamples
	readWish   = trialEnded + 2*uint32(tuning.Depth)
)

// adaptsStores reports whether a message may get either kind of store. Only those in the ring buffer do:
// the sender holds the lines of a cell or a ping-pong buffer already, and a multicast has several readers.
func adaptsStores(m transport.Mode, at location, bytes int) bool {
	return bytes >= int(tuning.AdaptStoresFrom) && hasLocation(m) && at.part == ringPart
}

// storeChoice is the sender's state.
type storeChoice struct {
	message uint32 // The number of the next in its period.
	stream  bool
}

// next reports whether the next message gets non-temporal stores, and whether it is to be timed.
func (c *storeChoice) next() (streamed, timed bool) {
	switch {
	case c.message >= trialEnded || c.message < timeUsual:
		return c.stream, false
	case c.message < warmOther:
		return c.stream, true
	}
	return !c.stream, c.message >= timeOther
}

// needsRing reports whether the next long message should go round the ring buffer even if there is a cell for it.
// Non-temporal stores beat cells between distant cores, and a trial needs the ring's pages to be warm.
func (c *storeChoice) needsRing() bool {
	return c.stream || c.message >= timeUsual/2 && c.message < trialEnded
}

// count follows a message. It reads the receiver's wish once after each trial.
func (c *storeChoice) count(wish *uint32) {
	c.message = (c.message + 1) % trialPeriod
	if c.message == readWish {
		c.stream = atomic.LoadUint32(wish) != 0
	}
}

// cost is the picoseconds that each byte of a message has taken. It is at least 1.
type cost uint32

func costSince(began time.Duration, bytes int) cost {
	const most = 1 << 28
	return cost(min((observe.Now()-began)*1000/time.Duration(bytes)+1, most))
}

// costOfReading fetches a message's lines, and returns what that has cost.
func costOfReading(data unsafe.Pointer, bytes int) cost {
	began := observe.Now()
	for offset := 0; offset < bytes; offset += Line {
		atomic.LoadUint32((*uint32)(unsafe.Add(data, offset)))
	}
	return costSince(began, bytes)
}

// storeTrial is the receiver's state. Its arrays have ordinary stores first.
type storeTrial struct {
	samples [2]uint32
	lowest  [2]cost // An interruption can only raise a cost.
}

// record takes the costs of one message, and updates the wish at the end of a trial.
// It favours ordinary stores, since non-temporal ones also cost the memory's bandwidth, and rule out cells.
func (t *storeTrial) record(at location, reading cost, wish *uint32) {
	// An exchange takes the sum of the two, and a transfer one way takes the larger. Either may follow.
	c := at.writing + reading + max(at.writing, reading)
	kind := 0
	if at.streamed {
		kind = 1
	}
	if t.samples[kind] == 0 || c < t.lowest[kind] {
		t.lowest[kind] = c
	}
	t.samples[kind]++
	if min(t.samples[0], t.samples[1]) < trialSamples {
		return
	}
	var stream uint32
	if t.lowest[1]+t.lowest[1]/2 < t.lowest[0] {
		stream = 1
	}
	memops.StoreRelease(wish, stream)
	*t = storeTrial{}
}
