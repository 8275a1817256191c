package progress

import (
	"runtime"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/team"
)

const (
	// checkPeriod is how long a task may stay blocked without a Check while the driver has no cause to sleep.
	checkPeriod = 5 * time.Millisecond
	// pollsPerClock keeps reading the clock out of a Start whose work is blocked only briefly.
	pollsPerClock = 8
	// never is the deadline of a wait without limit.
	never time.Duration = 0
)

// Config says how a loop waits.
type Config struct {
	// SharesCores says that there are more ranks than cores. Home counts only then.
	SharesCores bool
	Home        Home
	// SharesThreads says that this process has more ranks than Go runs at once.
	SharesThreads bool
	// DefersLargeWork says that large work could only take a core from the program. The background worker then leaves it to Wait at first.
	DefersLargeWork bool
	// TimeAllWaits has even the shortest waits timed, for a profile.
	TimeAllWaits bool
	// Threads is the most that a large call may use.
	Threads int
	// Owner is the same for the two loops of a communicator.
	Owner any
	// Assist advances the communicator's other loop without waiting. The driver calls it while its own task is blocked.
	Assist func()
	// WakeLinks calls Wake on all links that the task may be waiting on. It must be safe from any goroutine, even after Close.
	WakeLinks func()
	// Fail is told of an error while sleeping. It must make the task's pending operations fail.
	Fail func(error)
}

// poller is the driver's state: it advances the task, and paces itself while that is blocked.
type poller struct {
	spinner
	config    Config
	task      Task
	sleeper   sleeper
	ownWorker *worker
	// leader is in the background while the driver is the background worker.
	leader team.Leader

	request *Request // What the driver is waiting for, or nil.
	moved   bool     // The task has moved since this goroutine became the driver.
	// These times count from epoch. clock is the last reading. stalled is when the driver found the task blocked, or 0 if that has moved since.
	clock, stalled time.Duration
	pastSpinning   bool
	deadline       time.Duration // When the driver gives up its wait.

	// The rest says how long the task has been blocked, and outlasts a change of driver.
	polls int // How often in a row it has been Blocked.
	// accounted is the reading of the clock up to which it has been told of its wait, or 0 if there has been none.
	// unchecked is the part of that wait since its last Check.
	accounted, unchecked time.Duration
}

func (p *poller) init(config Config, task Task) {
	p.config, p.task = config, task
	p.spinner.init(&config)
	p.sleeper.init(config.SharesCores)
	p.leader = team.Leader{Threads: config.Threads, From: int(tuning.ThreadsFrom)}
}

// Leader returns what divides the task's work among threads. Only the driver may use it.
func (p *poller) Leader() *team.Leader { return &p.leader }

// Wake makes the driver poll the task again, if it is asleep.
func (p *poller) Wake() {
	p.sleeper.woken.send()
	p.config.WakeLinks()
}

// beginWait forgets earlier waits. It follows a change of driver, and the arrival of new work.
func (p *poller) beginWait(r *Request) {
	p.request = r
	p.stalled, p.pastSpinning = 0, false
}

// advance advances the task once.
func (p *poller) advance(spins int) Status {
	status := p.task.Advance(spins)
	if status == Blocked {
		p.polls++
	} else {
		p.polls, p.accounted, p.unchecked = 0, 0, 0
	}
	return status
}

// advanceWithoutWaiting advances the task until it does not move, but at most so often. It reports whether the task needs a Check.
func (p *poller) advanceWithoutWaiting(times int) (needsCheck bool) {
	status := Moved
	for ; status == Moved && times > 0; times-- {
		status = p.advance(0)
	}
	return status == NeedsCheck || p.polls >= pollsPerClock && p.readClock()
}

// step advances the task once, and pauses if it could not move. It reports whether the task is idle.
func (p *poller) step() (idle bool) {
	spins := p.spins
	if p.pastSpinning {
		spins = 0
	}
	status := p.advance(spins)
	if status == Blocked {
		// Past spinning, pause soon comes to a Check of its own.
		if p.readClock() && !p.pastSpinning {
			p.check()
		} else {
			p.pause()
		}
		return false
	}
	if status == NeedsCheck {
		p.check()
	}
	p.moved = p.moved || status == Moved
	p.stalled, p.pastSpinning = 0, false
	return status == Idle
}

// readClock tells the blocked task how much longer it has waited, and reports whether it is due for a Check.
func (p *poller) readClock() (isCheckDue bool) {
	p.clock = time.Since(p.epoch)
	p.markAwaited()
	if p.accounted == 0 {
		p.accounted = p.clock
	}
	p.task.AddWait(p.clock - p.accounted)
	p.unchecked += p.clock - p.accounted
	p.accounted = p.clock
	return p.unchecked > checkPeriod
}

// check checks the task, and returns how long the driver may sleep.
func (p *poller) check() (limit time.Duration) {
	limit = stopwatch.Tick
	if p.deadline != never {
		limit = min(limit, p.deadline-p.clock)
	}
	p.markAwaited()
	p.unchecked = 0
	return min(p.task.Check(), limit)
}

// markAwaited records for good that the driver's request is awaited, unless the driver may give up its wait.
func (p *poller) markAwaited() {
	if p.request != nil && p.deadline == never {
		p.request.ShowInterest(Awaited)
	}
}

// isPast reports whether a time that counts from epoch has come. It is safe from any goroutine.
func (p *poller) isPast(deadline time.Duration) bool {
	return deadline != never && time.Since(p.epoch) >= deadline
}

// pause passes some time between two polls of a blocked task. The clock has just been read.
func (p *poller) pause() {
	if p.stalled == 0 {
		p.stalled = p.clock
		p.sleeper.reset()
	}
	p.config.Assist()
	elapsed := p.clock - p.stalled
	if elapsed < p.spinTime {
		memops.Relax()
		return
	}
	hasSpun := !p.pastSpinning && p.spinTime > 0
	if !p.pastSpinning {
		p.pastSpinning = true
		hurryUnattended(p.config.Owner)
	}
	if elapsed < p.spinTime+tuning.YieldTime.Duration() {
		p.yield(hasSpun)
	} else {
		p.sleep()
	}
	// This pause may be the last.
	p.readClock()
}

// yield lets other goroutines run if any of this process may be needed, and otherwise other processes.
// On a thread of a C program, letting goroutines run costs two context switches, so an idle worker is no reason to.
func (p *poller) yield(hasSpun bool) {
	if p.config.SharesThreads || p.leader.InBackground || p.ownWorker.areOthersBusy() {
		runtime.Gosched()
	}
	switch {
	case p.config.SharesThreads:
	case hasSpun:
		p.yieldAfterSpinning()
	default:
		p.cpu.yield()
	}
}

// sleep arms the links and has the task poll once more. If they are armed already, it checks the task and sleeps.
func (p *poller) sleep() {
	if p.sleeper.arm(p.task.Links()) {
		// A thread that sleeps in the kernel may keep its other goroutines waiting for milliseconds.
		runtime.Gosched()
		return
	}
	if limit := p.check(); limit > 0 {
		hurryUnattended(nil)
		if err := p.sleeper.sleep(limit); err != nil {
			p.config.Fail(err)
		}
	}
}
