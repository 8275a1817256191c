// Package p2p runs sends and receives, apart from collectives.
//
// One driver at a time moves all of a communicator's pending transfers and
// never waits for just one of them, so transfers that are both pending cannot
// block each other. The driver is the caller of a blocking transfer if nothing
// else is pending, and otherwise a goroutine that ends with the last transfer.
package p2p

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// The wildcards of a receive. They are far from any rank that arithmetic might give by mistake.
const (
	AnySource = math.MinInt32
	AnyTag    = math.MinInt32 + 1
)

// Envelope says which message a receive took.
type Envelope struct{ Rank, Tag int }

// Op is a checked send or receive.
type Op struct {
	Send      bool
	Peer, Tag int
	Type      dtype.Type
	Data      unsafe.Pointer
	Count     int
	From      *Envelope // may be nil

	batch *Batch
	sent  int // bytes
	// flushing marks a send whose last piece the kernel has yet to take.
	flushing bool
	ended    bool
}

func (o *Op) bytes() int { return o.Count * o.Type.Size() }

func (o *Op) String() string {
	text := fmt.Sprint("recv from rank ", o.Peer)
	if o.Send {
		text = fmt.Sprint("send to rank ", o.Peer)
	} else if o.Peer == AnySource {
		text = "recv from any rank"
	}
	if o.Tag > 0 {
		text += fmt.Sprint(" with tag ", o.Tag)
	}
	return text
}

// Batch is ops that end together. The endpoint owns it until then.
type Batch struct {
	Context context.Context
	Ops     []Op
	// Awaited says whether anybody is waiting for a started batch. It is nil for a blocking one.
	Awaited *atomic.Bool

	span     observe.Span
	moved    bool            // since it was last looked at
	still    stopwatch.Watch // runs while the batch does not move
	stood    time.Duration
	patience membership.Patience
	left     int
	err      error
	done     func(error) // nil if the driver is waiting for it
}

// Endpoint is one rank's end of all transfers on a communicator. One goroutine
// at a time may call Run or Start.
type Endpoint struct {
	rank    int
	group   *membership.Group
	tuner   *tune.Tuner
	layout  *shm.Layout
	bell    *shm.Doorbell
	sockets *tcp.Links // the links that are not to neighbours; nil if none
	copier  kernels.Kernel
	meter   *observe.CallStats

	mu        sync.Mutex
	driving   atomic.Bool // a goroutine is the driver; written under mu
	submitted []*Batch
	news      atomic.Bool // submitted is not empty
	drivers   sync.WaitGroup
	result    chan error  // of a blocking batch that a goroutine drives
	report    func(error) // sends on result

	driver
}

// New links rank to the other members of an attached group.
func New(rank int, layout *shm.Layout, group *membership.Group, tuner *tune.Tuner, tier tuning.Tier, crowding shm.Crowding, meter *observe.CallStats) *Endpoint {
	segments := group.Segments()
	own := segments[rank].Status()
	e := &Endpoint{rank: rank, group: group, tuner: tuner, meter: meter, layout: layout, copier: kernels.Copy(tier), bell: own.Doorbell(transport.PointToPoint), result: make(chan error, 1)}
	e.report = func(err error) { e.result <- err }
	e.links, e.waiter = group.Join(transport.PointToPoint, layout, e, crowding, &meter.LinkCounters)
	e.sockets = group.Links(transport.PointToPoint)
	e.peers = make([]peer, len(segments))
	return e
}

// Run returns when all of a batch's ops have ended. An error fails the communicator.
func (e *Endpoint) Run(b *Batch) error {
	if e.driving.Load() {
		e.Start(b, e.report)
		return <-e.result
	}
	e.startSpan(b)
	done := e.quick(b)
	if done == len(b.Ops) {
		e.endSpan(b, false)
		return nil
	}
	b.done = nil
	e.admit(b, b.Ops[done:])
	e.drive()
	return b.err
}

// Start has done called, on another goroutine, when all of a batch's ops have ended.
func (e *Endpoint) Start(b *Batch, done func(error)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	b.done = done
	e.submitted = append(e.submitted, b)
	e.news.Store(true)
	e.bell.Wake()
	e.sockets.Interrupt()
	if !e.driving.Swap(true) {
		shm.Background.Add(1)
		e.drivers.Go(e.background)
	}
}

// Wait returns when no goroutine is the driver.
func (e *Endpoint) Wait() { e.drivers.Wait() }

func (e *Endpoint) background() {
	defer shm.Background.Add(-1)
	for {
		e.drive()
		e.mu.Lock()
		more := len(e.submitted) > 0
		e.driving.Store(more)
		e.mu.Unlock()
		if !more {
			return
		}
	}
}

// fetch admits what has been submitted, in order.
func (e *Endpoint) fetch() {
	e.mu.Lock()
	e.fetched, e.submitted = e.submitted, e.fetched[:0]
	e.news.Store(false)
	e.mu.Unlock()
	for _, b := range e.fetched {
		e.startSpan(b)
		e.admit(b, b.Ops)
	}
	clear(e.fetched)
}
