package progress

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// idleTicks is how long a worker outlasts its work, so that a stream of started calls does not start a goroutine for each.
const idleTicks = 16

// longestTick is a multiple of the takeover time.
const longestTick = 4

// worker is a loop's background goroutine. It exists only while requests are pending, and shortly after.
//
// Started work must finish even if nobody waits for it, but a timer for each request would cost more than a small
// call. So the worker ticks, and takes over when a whole tick has passed in which no request has ended.
// Each tick takes the core from the program for a moment, so ticks grow longer while the program ends its requests itself.
type worker struct {
	loop    *Loop
	running atomic.Bool
	hurried signal // It makes the worker drive without waiting for a tick.
	// hurries counts the signals that the worker has yet to finish with.
	hurries atomic.Int32
	// busy is positive while the worker has a signal or is the driver.
	busy    atomic.Int32
	stopped atomic.Bool // It is written under workers.mu.
	exited  sync.WaitGroup
}

// workers lists the running workers of this process.
var workers struct {
	mu    sync.Mutex
	list  []*worker
	count atomic.Int32 // The length of list. It is written under mu.
	busy  atomic.Int32 // The sum of the workers' own counts.
}

func (w *worker) addBusy(delta int32) {
	w.busy.Add(delta)
	workers.busy.Add(delta)
}

// areOthersBusy reports whether the worker of another loop is driving, or about to.
func (w *worker) areOthersBusy() bool { return workers.busy.Load() > w.busy.Load() }

// start starts the goroutine unless it is running. It must follow the change of the loop's state that calls for it.
func (w *worker) start() {
	if w.running.Load() {
		return
	}
	workers.mu.Lock()
	defer workers.mu.Unlock()
	if !w.stopped.Load() && !w.running.Swap(true) {
		workers.list = append(workers.list, w)
		workers.count.Add(1)
		w.exited.Go(w.run)
	}
}

// hurry has the worker drive until no request is pending.
func (w *worker) hurry() {
	w.signal()
	w.start()
}

// isHurried reports whether the worker is driving, or about to, because of a signal.
func (w *worker) isHurried() bool { return w.hurries.Load() > 0 }

func (w *worker) signal() {
	w.addHurries(1)
	if !w.hurried.send() {
		w.addHurries(-1)
	}
}

func (w *worker) addHurries(delta int32) {
	w.hurries.Add(delta)
	w.addBusy(delta)
}

// drive follows the worker's becoming the driver.
func (w *worker) drive() (moved bool) {
	w.addBusy(1)
	defer w.addBusy(-1)
	w.loop.leader.InBackground = true
	return w.loop.drive(nil, never)
}

func (w *worker) run() {
	shortest := tuning.TakeoverTime.Duration()
	period := shortest
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	l := w.loop
	last, idle := l.state.Load(), 0
	for {
		select {
		case <-w.hurried.received():
			w.driveUntilIdle()
			w.addHurries(-1)
		case <-ticker.C:
		}
		s := l.state.Load()
		next := shortest
		if s/oneCompleted-last/oneCompleted > 1 {
			next = min(2*period, longestTick*shortest)
		}
		if next != period {
			period = next
			ticker.Reset(period)
		}
		switch {
		case w.stopped.Load() && w.exit():
			return
		case s/oneCompleted != last/oneCompleted:
			idle = 0
		case last&pendingMask != 0 && l.tryDrive():
			w.drive()
		case idle < idleTicks:
			idle++
		case w.exit():
			return
		}
		last = s
	}
}

// driveUntilIdle drives whenever nobody else does. It stops early if the program keeps taking the loop over while nothing
// moves, as beside a receive that stays open. Each of the program's calls would otherwise have to wake the worker.
func (w *worker) driveUntilIdle() {
	const mostIdleTurns = 2
	l := w.loop
	for idleTurns := 0; idleTurns < mostIdleTurns && l.sleepUntilDriver(nil, false, never); idleTurns++ {
		if w.drive() {
			idleTurns = -1
		}
	}
}

// exit reports whether the goroutine may end. A driver that leaves work behind starts it again.
func (w *worker) exit() bool {
	workers.mu.Lock()
	defer workers.mu.Unlock()
	// The flag falls before the state is read, and callers of start change the state before they read the flag.
	w.running.Store(false)
	if w.loop.isUnattended() || w.isHurried() {
		w.running.Store(true)
		return false
	}
	workers.list = slices.DeleteFunc(workers.list, func(other *worker) bool { return other == w })
	workers.count.Add(-1)
	return true
}

// stop ends the goroutine for good. The loop is idle.
func (w *worker) stop() {
	workers.mu.Lock()
	w.stopped.Store(true)
	workers.mu.Unlock()
	if w.running.Load() {
		w.signal()
	}
	w.exited.Wait()
	w.addBusy(-w.busy.Load()) // The goroutine may have ended before that signal.
}

// isUnattended reports whether requests are pending and nobody is driving.
func (l *Loop) isUnattended() bool {
	s := l.state.Load()
	return s&pendingMask != 0 && s&driving == 0
}

// hurryUnattended sets the workers going on all started work in this process that nobody is driving, except that of one owner.
// A rank that is kept waiting calls it, because its peer may be waiting for a call on another communicator.
func hurryUnattended(except any) {
	if workers.count.Load() == 0 {
		return
	}
	workers.mu.Lock()
	defer workers.mu.Unlock()
	for _, w := range workers.list {
		if w.loop.isUnattended() && (except == nil || w.loop.config.Owner != except) {
			w.signal()
		}
	}
}
