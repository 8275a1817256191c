package progress

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// mailbox is a task whose operations each wait for one message from rank 1, in order.
type mailbox struct {
	loop         *Loop
	links, peers *transporttest.Links
	pending      []*operation
	failure      atomic.Pointer[error] // Check ends all operations with it.
	checks       atomic.Int32
	waited       time.Duration
}

type operation struct {
	Request
	box     *mailbox
	started bool
	err     error
	// byWorker says that the background worker has ended it.
	byWorker bool
}

func (o *operation) Admit() { o.box.pending = append(o.box.pending, o) }

func (m *mailbox) end(err error) {
	o := m.pending[0]
	m.pending = m.pending[1:]
	stack := make([]byte, 8<<10)
	o.err, o.byWorker = err, strings.Contains(string(stack[:runtime.Stack(stack, false)]), "(*worker).run")
	if o.started {
		m.loop.Complete(&o.Request)
	}
}

func (m *mailbox) Advance(int) Status {
	if len(m.pending) == 0 {
		return Idle
	}
	link := m.links.To(1)
	if data, _ := link.Peek(new(plan.Signature), transport.Mode{}, 0); data == nil {
		return Blocked
	}
	link.Release(transport.Mode{})
	m.end(nil)
	if len(m.pending) == 0 {
		return Idle
	}
	return Moved
}

func (m *mailbox) Check() time.Duration {
	m.checks.Add(1)
	if err := m.failure.Load(); err != nil {
		m.end(*err)
		return 0
	}
	return time.Hour
}

func (m *mailbox) AddWait(d time.Duration) { m.waited += d }
func (m *mailbox) Links() transport.Set    { return transport.Set{m.links} }

// deliver is safe from one goroutine other than the driver.
func (m *mailbox) deliver() {
	_ = transporttest.To(m.peers, 0).Send(new(plan.Signature), transport.Mode{}, nil)
}

func (m *mailbox) start(large bool) *operation {
	o := &operation{box: m, started: true}
	m.loop.Start(o, large)
	return o
}

// newLoop returns a loop for each mailbox. Two assist each other, as those of a communicator do.
func newLoop(t *testing.T, loops int) (*Loop, []*mailbox) {
	boxes := make([]*mailbox, loops)
	for i := range boxes {
		fabric := transporttest.NewFabric(transporttest.Options{Capacity: 1, Depth: 1 << 20})
		m := &mailbox{links: fabric.Links(0), peers: fabric.Links(1)}
		m.loop = New(Config{
			Owner:     t,
			Assist:    func() { boxes[(i+1)%loops].loop.Assist() },
			WakeLinks: m.links.Wake,
			Fail:      func(err error) { t.Error(err) },
		}, m)
		boxes[i] = m
		t.Cleanup(m.loop.Close)
	}
	return boxes[0].loop, boxes
}

func (o *operation) isAwaited() bool { return o.Interest() == Awaited }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

func TestStartEndsWorkThatNeedsNoWaiting(t *testing.T) {
	l, boxes := newLoop(t, 1)
	boxes[0].deliver()
	if o := boxes[0].start(false); !o.Ended() || o.byWorker || !l.IsIdle() || l.worker.running.Load() {
		t.Errorf("ended: %t, by the worker: %t, idle: %t, worker running: %t", o.Ended(), o.byWorker, l.IsIdle(), l.worker.running.Load())
	}
}

func TestWaiterTakesOverFromTheWorker(t *testing.T) {
	l, boxes := newLoop(t, 1)
	m := boxes[0]
	o, open := m.start(true), m.start(true)
	eventually(t, "the worker sleeps", func() bool { return m.checks.Load() > 0 })
	go func() {
		eventually(t, "the waiter is the driver", func() bool { return o.isAwaited() && l.newcomers.Load() == 0 && l.sleepers.Load() == 1 })
		m.deliver()
	}()
	l.Wait(&o.Request)
	if o.byWorker || open.Ended() {
		t.Errorf("ended by the worker: %t; the other request has ended: %t", o.byWorker, open.Ended())
	}
	m.deliver()
	<-l.Done(&open.Request)
}

func TestClosedLoopRefusesWork(t *testing.T) {
	l, boxes := newLoop(t, 1)
	l.state.Or(closing)
	if l.Start(&operation{box: boxes[0]}, false) || l.TryAcquire() || !l.IsIdle() {
		t.Error("the loop has taken work")
	}
}

func TestWorkEndsWithoutItsCaller(t *testing.T) {
	for _, large := range []bool{false, true} {
		l, boxes := newLoop(t, 1)
		o := boxes[0].start(large)
		boxes[0].deliver()
		eventually(t, "the work ends", o.Ended)
		if !o.byWorker || o.isAwaited() {
			t.Errorf("ended by the worker: %t, awaited: %t", o.byWorker, o.isAwaited())
		}
		eventually(t, "the worker exits", func() bool { return !l.worker.running.Load() })
	}
}

func TestTimedWaitDrivesUnlessStepsAreLong(t *testing.T) {
	for _, areLong := range []bool{false, true} {
		l, boxes := newLoop(t, 1)
		if areLong {
			l.ExpectLongSteps()
		}
		// This is Start without the worker, which might otherwise take over before the wait.
		o := &operation{box: boxes[0], started: true}
		l.addRequest()
		o.Admit()
		l.state.And(^uint64(driving))
		boxes[0].deliver()
		l.WaitFor(&o.Request, time.Minute)
		if !o.Ended() || o.byWorker != areLong {
			t.Errorf("with long steps %t: ended: %t, by the worker: %t", areLong, o.Ended(), o.byWorker)
		}
	}
}

func TestPollingEndsWork(t *testing.T) {
	l, boxes := newLoop(t, 1)
	o := boxes[0].start(false)
	if l.Test(&o.Request) {
		t.Error("the work has ended before its message came")
	}
	boxes[0].deliver()
	eventually(t, "the work ends", func() bool { return l.Test(&o.Request) })
}

func TestOtherLoopGoesOnBesideAWaiter(t *testing.T) {
	l, boxes := newLoop(t, 2)
	awaited, other := boxes[0].start(false), boxes[1].start(false)
	go func() {
		eventually(t, "both loops sleep", func() bool { return awaited.isAwaited() && boxes[1].checks.Load() > 0 })
		boxes[1].deliver()
		eventually(t, "the other request ends", other.Ended)
		boxes[0].deliver()
	}()
	l.Wait(&awaited.Request)
}

func TestCheckEndsABlockedCall(t *testing.T) {
	l, boxes := newLoop(t, 1)
	m, cause := boxes[0], errors.New("a peer has died")
	o := &operation{box: m}
	o.Admit()
	go func() {
		eventually(t, "the driver sleeps", func() bool { return m.checks.Load() > 0 })
		m.failure.Store(&cause)
		l.Wake()
	}()
	l.RunAlone()
	if !errors.Is(o.err, cause) || m.waited == 0 {
		t.Errorf("the call ended with %v after waiting %v", o.err, m.waited)
	}
}

func TestAssistAdvancesWorkThatNobodyDrives(t *testing.T) {
	l, boxes := newLoop(t, 1)
	o := &operation{box: boxes[0], started: true}
	l.state.Add(onePending) // This is Start without its worker.
	o.Admit()
	boxes[0].deliver()
	if l.Assist(); !o.Ended() || !l.IsIdle() {
		t.Errorf("ended: %t, idle: %t", o.Ended(), l.IsIdle())
	}
}

func TestCrowdedRankDoesNotSpin(t *testing.T) {
	for _, config := range []Config{{}, {SharesCores: true}, {SharesThreads: true}} {
		if l := New(config, nil); l.spinTime == 0 != (config.SharesCores || config.SharesThreads) || l.Spins() == 0 != config.SharesThreads {
			t.Errorf("%+v: it spins for %v, and polls %d times", config, l.spinTime, l.Spins())
		}
	}
}

// Requests are started, awaited, polled and left alone in every mixture, and each must end exactly once.
func TestManyWaitersAndDrivers(t *testing.T) {
	const requests = 3000
	_, boxes := newLoop(t, 2)
	var goroutines sync.WaitGroup
	for _, m := range boxes {
		goroutines.Go(func() {
			for i := range requests / 2 {
				if i%100 == 0 {
					time.Sleep(time.Millisecond)
				}
				m.deliver()
			}
		})
	}
	var all []*operation
	for i := range requests {
		l, o := boxes[i%2].loop, boxes[i%2].start(i%11 == 0)
		all = append(all, o)
		switch i % 7 {
		case 0, 1:
			l.Wait(&o.Request)
		case 2, 3:
			goroutines.Go(func() { l.Wait(&o.Request) })
		case 4:
			goroutines.Go(func() { <-l.Done(&o.Request) })
		case 5:
			goroutines.Go(func() { l.Test(&o.Request) })
		}
	}
	goroutines.Wait()
	for _, m := range boxes {
		m.loop.Wait(nil)
	}
	for i, o := range all {
		if !o.Ended() {
			t.Fatalf("request %d has not ended", i)
		}
	}
	if completed := boxes[0].loop.state.Load()/oneCompleted + boxes[1].loop.state.Load()/oneCompleted; completed != requests {
		t.Errorf("%d requests were completed", completed)
	}
}

func TestBlockedTaskIsDueForACheckThoughNobodyWaits(t *testing.T) {
	l, boxes := newLoop(t, 1)
	(&operation{box: boxes[0]}).Admit()
	eventually(t, "a check is due", func() bool { return l.advanceWithoutWaiting(1) })
	if boxes[0].waited < checkPeriod {
		t.Errorf("the task has been told of a wait of %v", boxes[0].waited)
	}
}

func TestSmallStartLeavesLargeWorkToTheWorker(t *testing.T) {
	l, boxes := newLoop(t, 1)
	for range 200 {
		boxes[0].deliver()
		boxes[0].deliver()
		large := boxes[0].start(true)
		boxes[0].start(false)
		eventually(t, "all is idle", func() bool { return l.IsIdle() && !l.worker.isHurried() })
		if !large.byWorker {
			t.Fatal("Start has run the large work")
		}
	}
}
