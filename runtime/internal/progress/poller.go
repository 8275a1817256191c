package progress

import (
	"runtime"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

const (
	// spinsPerClock keeps reading the clock out of short waits.
	spinsPerClock = 128
	// checkPeriod is how long a task may stay blocked without a Check while the driver has no cause to sleep.
	checkPeriod = 5 * time.Millisecond
	// pollsPerClock keeps reading the clock out of a Start whose work is blocked only briefly.
	pollsPerClock = 8
)

// Config says how a loop waits.
type Config struct {
	// SharesCores says that there are more ranks than cores.
	SharesCores bool
	// SharesThreads says that this process has more ranks than Go runs at once.
	SharesThreads bool
	// TimeAllWaits has even the shortest waits timed, for a profile.
	TimeAllWaits bool
	// WakeLinks calls Wake on all links that any task may be waiting on. It must be safe from any goroutine, even after Close.
	WakeLinks func()
	// Fail is told of an error while sleeping. It must make the tasks' pending operations fail.
	Fail func(error)
}

// poller is the driver's state: it advances the tasks in turn, and paces itself while all are blocked.
type poller struct {
	config   Config
	tasks    []taskState
	spinTime time.Duration
	spins    int
	epoch    time.Time
	sleeper  sleeper

	request *Request // What the driver is waiting for, or nil.
	pending int      // The tasks that were not idle at the last step.
	// These times count from epoch. clock is the last reading. stalled is when all tasks became blocked, or 0 if one has moved since.
	clock, stalled time.Duration
	pastSpinning   bool
}

// taskState is a task with how long it has been blocked. That outlasts a change of driver.
type taskState struct {
	Task
	status Status
	polls  int // How often in a row it has been Blocked.
	// accounted is the reading of the clock up to which it has been told of its wait, or 0 if there has been none.
	// unchecked is the part of that wait since its last Check.
	accounted, unchecked time.Duration
}

func (p *poller) init(config Config, tasks []Task) {
	p.config = config
	p.epoch = time.Now().Add(-1) // No reading is 0.
	for _, t := range tasks {
		p.tasks = append(p.tasks, taskState{Task: t})
	}
	if !config.SharesCores && !config.SharesThreads {
		p.spinTime = tuning.SpinTime.Duration()
	}
	if p.spinTime > 0 && !config.TimeAllWaits {
		p.spins = spinsPerClock
	}
	p.sleeper.init(config.SharesCores)
}

// Spins returns how often a task that has the loop to itself should poll a link that is not ready.
func (p *poller) Spins() int { return p.spins }

// Wake makes the driver poll the tasks again, if it is asleep.
func (p *poller) Wake() {
	p.sleeper.wake()
	p.config.WakeLinks()
}

// beginWait forgets earlier waits. It follows a change of driver, and the arrival of new work.
func (p *poller) beginWait(r *Request) {
	p.request = r
	p.stalled, p.pastSpinning = 0, false
}

// advance advances each task once. It returns the most urgent of their statuses, and whether any is Blocked.
func (p *poller) advance(spins int) (overall Status, anyBlocked bool) {
	anyMoved, anyNeedsCheck := false, false
	p.pending = 0
	for i := range p.tasks {
		t := &p.tasks[i]
		before := t.status
		t.status = t.Advance(spins)
		if t.status != Idle {
			p.pending++
		}
		if t.status == Blocked {
			t.polls++
		} else {
			t.polls, t.accounted, t.unchecked = 0, 0, 0
		}
		anyMoved = anyMoved || t.status == Moved || t.status == Idle && before != Idle
		anyBlocked = anyBlocked || t.status == Blocked
		anyNeedsCheck = anyNeedsCheck || t.status == NeedsCheck
	}
	switch {
	case p.pending == 0:
		return Idle, false
	case anyNeedsCheck:
		return NeedsCheck, anyBlocked
	case anyMoved:
		return Moved, anyBlocked
	}
	return Blocked, true
}

// advanceWithoutWaiting advances the tasks until none moves, and reports whether one needs a Check.
func (p *poller) advanceWithoutWaiting() (needsCheck bool) {
	status := Moved
	for status == Moved {
		status, _ = p.advance(0)
	}
	for i := range p.tasks {
		if p.tasks[i].polls >= pollsPerClock {
			return p.readClock() || status == NeedsCheck
		}
	}
	return status == NeedsCheck
}

// step advances the tasks once, and pauses if none could move. It reports whether all are idle.
func (p *poller) step() (idle bool) {
	spins := 0
	if p.pending <= 1 && !p.pastSpinning {
		spins = p.Spins()
	}
	status, anyBlocked := p.advance(spins)
	isCheckDue := anyBlocked && p.readClock()
	switch {
	case status == Blocked && (p.pastSpinning || !isCheckDue):
		p.pause() // Past spinning, it soon comes to a Check of its own.
	case status == NeedsCheck || isCheckDue:
		p.check()
	}
	if status != Blocked {
		p.stalled, p.pastSpinning = 0, false
	}
	return status == Idle
}

// readClock tells the blocked tasks how much longer they have waited, and reports whether one is due for a Check.
func (p *poller) readClock() (isCheckDue bool) {
	p.clock = time.Since(p.epoch)
	for i := range p.tasks {
		t := &p.tasks[i]
		if t.status != Blocked {
			continue
		}
		if t.accounted != 0 {
			t.AddWait(p.clock - t.accounted)
			t.unchecked += p.clock - t.accounted
		}
		t.accounted = p.clock
		isCheckDue = isCheckDue || t.unchecked > checkPeriod
	}
	return isCheckDue
}

// check checks the tasks that are blocked or have asked for it, and returns how long the driver may sleep.
func (p *poller) check() (limit time.Duration) {
	if p.request != nil {
		p.request.awaited.Store(true)
	}
	limit = stopwatch.Tick
	for i := range p.tasks {
		if t := &p.tasks[i]; t.status == Blocked || t.status == NeedsCheck {
			limit = min(limit, t.Check())
			t.unchecked = 0
		}
	}
	return limit
}

// pause passes some time between two polls of tasks that are all blocked. The clock has just been read.
func (p *poller) pause() {
	if p.stalled == 0 {
		p.stalled = p.clock
		p.sleeper.reset()
	}
	elapsed := p.clock - p.stalled
	if elapsed < p.spinTime {
		memops.Relax()
		return
	}
	if !p.pastSpinning {
		p.pastSpinning = true
		hurryUnattended()
	}
	if elapsed < p.spinTime+tuning.YieldTime.Duration() {
		p.yield()
	} else {
		p.sleep()
	}
	// This pause may be the last.
	p.readClock()
}

// yield lets other goroutines run if any of this process may be needed, and otherwise other processes.
func (p *poller) yield() {
	if p.config.SharesThreads || workers.count.Load() > 0 {
		runtime.Gosched()
	}
	if !p.config.SharesThreads {
		yieldCore()
	}
}

// sleep arms the links and has the tasks poll once more. If they are armed already, it checks the tasks and sleeps.
func (p *poller) sleep() {
	if p.sleeper.arm(p.tasks) {
		// A thread that sleeps in the kernel may keep its other goroutines waiting for milliseconds.
		runtime.Gosched()
		return
	}
	if limit := p.check(); limit > 0 {
		if err := p.sleeper.sleep(limit); err != nil {
			p.config.Fail(err)
		}
	}
}
