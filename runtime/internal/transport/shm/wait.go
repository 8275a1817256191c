package shm

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
)

const (
	// spinsPerClock keeps reading the clock out of short waits.
	spinsPerClock = 128
	shortestNap   = 100 * time.Microsecond
	// crowdedNaps makes naps grow faster where each waking takes a core from a rank with work.
	crowdedNaps = 32
)

// A Watcher decides whether a call may go on waiting.
type Watcher interface {
	// Check is called before each nap, with the peer that is awaited, the length of
	// this wait, and the time that the call has waited in all. Neither counts time for which the
	// process was stopped. It returns the longest nap allowed, which must be at most stopwatch.Tick.
	// Whatever changes its answer sooner than that must ring the rank's bell.
	Check(peer int, stood, waited time.Duration) (time.Duration, error)
}

// Sockets are a rank's links to those that are not its neighbours, as a wait sees them.
type Sockets interface {
	// Flush works off what is waiting to be written, and reports whether any was.
	Flush() (moved bool, err error)
	// Only reports whether no neighbour can end a wait for this peer.
	Only(peer int) bool
	// Pending reports whether there is a socket to wait for.
	Pending() bool
	// Park sleeps until a socket is ready, Interrupt is called, or limit has passed.
	Park(limit time.Duration) error
	Interrupt()
}

// Crowding says what a waiting rank's peers may be short of.
type Crowding struct {
	Cores   bool // there are more ranks than cores
	Threads bool // this process has more ranks than Go runs at once
}

// Background counts this process's goroutines that work off started calls. While
// there are any, a rank that waits lets other goroutines run.
var Background atomic.Int32

// Waiter paces one rank's polling: it spins, then yields, then sleeps.
type Waiter struct {
	// Sockets is nil if all ranks are neighbours. It is set before the first Pause.
	Sockets Sockets
	// Tally takes the waits and the links' bytes. It may be replaced before the first use.
	Tally *observe.LinkCounters

	channel  transport.Channel
	bell     *Doorbell
	watcher  Watcher
	crowding Crowding
	spin     time.Duration
	epoch    time.Time

	waited      time.Duration // by this call
	began, last time.Duration // clock readings of this wait; began is 0 before the first
	spinning    bool
	nap         time.Duration
}

// NewWaiter returns a waiter for the rank that owns status.
func NewWaiter(status *Status, c transport.Channel, watcher Watcher, crowding Crowding) *Waiter {
	w := &Waiter{Tally: new(observe.LinkCounters), channel: c, bell: status.Doorbell(c), watcher: watcher, crowding: crowding, epoch: time.Now().Add(-1)}
	if crowding == (Crowding{}) {
		w.spin = time.Duration(tuning.SpinTime.Value())
	}
	return w
}

// Reset starts a new call.
func (w *Waiter) Reset() { w.waited = 0 }

// Spin is the start of Pause, for a caller that has another way to wait. It
// reports false when that is due.
func (w *Waiter) Spin(turn int) bool {
	if w.spin == 0 || turn >= spinsPerClock {
		return false
	}
	memops.Relax()
	return true
}

// Pause passes some time between two polls of a peer. turn counts the failed
// polls of this wait from 0.
func (w *Waiter) Pause(peer, turn int) error {
	if turn == 0 {
		w.began, w.spinning = 0, w.spin > 0
	}
	if w.Sockets != nil {
		if moved, err := w.Sockets.Flush(); moved || err != nil {
			return err
		}
	}
	if w.spinning && turn%spinsPerClock != spinsPerClock-1 && !w.Tally.TimeAllWaits {
		memops.Relax()
		return nil
	}

	now := time.Since(w.epoch)
	if w.began == 0 {
		w.began, w.last, w.nap = now, now, shortestNap
	}
	w.account(peer, now)
	var err error
	switch elapsed := now - w.began; {
	case elapsed < w.spin:
		return nil
	case elapsed < w.spin+time.Duration(tuning.YieldTime.Value()):
		w.spinning = false
		if w.crowding.Threads || Background.Load() > 0 {
			runtime.Gosched()
		}
		if !w.crowding.Threads {
			yieldCore()
		}
	default:
		w.spinning = false
		err = w.sleep(peer)
	}
	w.account(peer, time.Since(w.epoch)) // this pause may be the last
	return err
}

func (w *Waiter) account(peer int, now time.Duration) {
	gap := now - w.last
	w.Tally.AddWait(peer, gap)
	counted := stopwatch.Counted(gap)
	w.waited += counted
	w.began += gap - counted
	w.last = now
}

// sleep arms the bell and has the caller poll once more before it lies down.
func (w *Waiter) sleep(peer int) error {
	bell := &w.bell.armed
	if atomic.SwapUint32(bell, 1) == 0 {
		w.nap = shortestNap
		runtime.Gosched() // a thread that sleeps may keep other goroutines waiting for milliseconds
		return nil
	}
	limit, err := w.watcher.Check(peer, w.last-w.began, w.waited)
	if err != nil {
		return err
	}
	w.nap = min(w.nap, max(limit, shortestNap))
	switch {
	case w.Sockets != nil && w.Sockets.Only(peer):
		err = w.Sockets.Park(w.nap)
	case w.Sockets != nil && w.Sockets.Pending():
		err = w.sleepOnBoth()
	default:
		futexWait(bell, w.nap)
	}
	if w.nap *= 2; w.crowding.Cores {
		w.nap *= crowdedNaps
	}
	return err
}

// sleepOnBoth has a goroutine turn a ready socket into a ring of the bell, since no system call waits for both.
func (w *Waiter) sleepOnBoth() error {
	var over atomic.Bool
	parked := make(chan error)
	go func() {
		err := w.Sockets.Park(time.Hour)
		over.Store(true)
		w.bell.Wake()
		parked <- err
	}()
	runtime.Gosched()
	futexWait(&w.bell.armed, w.nap)
	rung := atomic.SwapUint32(&w.bell.armed, 0) == 0
	if !over.Load() {
		w.Sockets.Interrupt()
	}
	err := <-parked
	if !rung {
		atomic.StoreUint32(&w.bell.armed, 1) // so that naps go on growing
	}
	return err
}
