package progress

import (
	"math/rand/v2"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
)

const (
	// spinsPerClock keeps reading the clock out of short waits.
	spinsPerClock = 128
	// yieldsPerAdvance is how often a driver that shares its core yields within the task's poll loop, before the task gives up.
	yieldsPerAdvance = 8
	// trialYields is how often a driver yields to a peer that it has found on its core, before it tries spinning again.
	trialYields = 128
	// yieldsPerMove is how often a driver that always yields makes sure that it is on its home core.
	yieldsPerMove = 128
)

// Home is the core that a rank would have if the ranks with its affinity were spread evenly over their cores.
// Ranks is the number of those ranks, or 0 if the rank has no home core.
type Home struct{ Core, Ranks int }

// scheduler is what a spinner needs of the operating system. Its methods are about the calling thread.
type scheduler interface {
	yield()
	// switches counts the times that the thread has had to leave its core to another.
	switches() int64
	// moveIfAnyIsIdle moves the thread to another core that it may use, if the machine seems to have an idle one. It reports whether it has.
	moveIfAnyIsIdle() bool
	// moveHome moves the thread to a home core if it may use that, and the machine has as many runnable threads as the home has ranks.
	moveHome(Home)
}

// spinner decides how the driver passes the time between two polls at the start of a wait.
//
// A driver spins if its peers have cores of their own, and otherwise yields:
//
//   - With more ranks than cores it always yields. The kernel is slow to balance threads that keep
//     yielding, and a call takes as long as its fullest core, so the driver also moves to its home core now and then.
//   - With enough cores, the kernel may still put two unbound ranks on one, and takes many milliseconds
//     to part them. A driver that notices this moves to another core, or yields for a while.
type spinner struct {
	cpu          scheduler
	alwaysYields bool
	home         Home
	epoch        time.Time // All times of a loop count from it.
	yields       uint32    // It counts those of a driver that always yields.
	// neverPolls makes Spins 0, so that the task returns to the driver after each poll.
	neverPolls bool
	// yieldsLeft is positive while a peer seems to be on this core.
	yieldsLeft int

	spins    int
	spinTime time.Duration
}

func (s *spinner) init(config *Config) {
	s.cpu, s.home = kernel{}, config.Home
	s.epoch = time.Now().Add(-1) // No reading is 0.
	s.alwaysYields = config.SharesCores || config.SharesThreads
	s.neverPolls = config.SharesThreads || config.TimeAllWaits
	s.setYieldsLeft(0)
}

func (s *spinner) setYieldsLeft(yields int) {
	s.yieldsLeft = yields
	s.spins, s.spinTime = spinsPerClock, tuning.SpinTime.Duration()
	if s.alwaysYields || yields > 0 {
		s.spins, s.spinTime = yieldsPerAdvance, 0
	}
	if s.neverPolls {
		s.spins = 0
	}
}

// Spins returns how often the task should poll a link that is not ready.
func (s *spinner) Spins() int { return s.spins }

// Relax is what the task calls between two of those polls. If it has kept the driver off its core for long, it returns
// for how long, and otherwise 0. The task must count that time as a wait, and give up after one more poll.
func (s *spinner) Relax() (away time.Duration) {
	if s.spinTime > 0 {
		memops.Relax()
		return 0
	}
	away = s.timeYield()
	switch {
	case s.alwaysYields:
		s.yields++
		if s.yields%yieldsPerMove == 0 && s.home.Ranks > 0 {
			s.cpu.moveHome(s.home)
		}
	case isBrief(away):
		s.setYieldsLeft(s.yieldsLeft - 1)
	default:
		s.setYieldsLeft(0)
	}
	if away < tuning.SpinTime.Duration() {
		return 0
	}
	return away
}

func (s *spinner) timeYield() time.Duration {
	began := time.Since(s.epoch)
	s.cpu.yield()
	return time.Since(s.epoch) - began
}

// isBrief reports false if a yield has given the core to something that computes, so that each further one would cost as much.
func isBrief(yield time.Duration) bool { return yield < tuning.YieldTime.Duration() }

// yieldAfterSpinning is the first yield of a wait in which the driver has spun in vain.
// If another thread takes a brief turn on the core, that is probably the peer.
func (s *spinner) yieldAfterSpinning() {
	before := s.cpu.switches()
	if !isBrief(s.timeYield()) || s.cpu.switches() == before {
		return
	}
	// The peer may be finding the same, and only one of the two should move.
	if rand.IntN(2) == 0 && s.cpu.moveIfAnyIsIdle() {
		return
	}
	s.setYieldsLeft(trialYields)
}
