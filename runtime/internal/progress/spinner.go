package progress

import (
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
)

const (
	// spinsPerClock keeps reading the clock out of short waits. yieldsPerClock does the same for a driver that shares its core.
	spinsPerClock  = 128
	yieldsPerClock = 2
	// trialYields is how often a driver yields to a peer that it has found on its core, before it tries spinning again.
	trialYields = 256
)

// spinner decides how the driver passes the time between two polls at the start of a wait.
//
// A driver spins if its peers are running, and yields if one may need its core. With more ranks than cores that is always so. With fewer,
// the kernel may still put two unbound ranks on one core. The sign of that is a yield that lasts about as long as the peer spins.
type spinner struct {
	alwaysYields bool
	// neverPolls has each poll of a task return to the driver.
	neverPolls bool
	// yieldsLeft is positive while a peer seems to be on this core.
	yieldsLeft int

	spins    int
	spinTime time.Duration
}

func (s *spinner) init(config *Config) {
	s.alwaysYields = config.SharesCores || config.SharesThreads
	s.neverPolls = config.SharesThreads || config.TimeAllWaits
	s.setYieldsLeft(0)
}

func (s *spinner) setYieldsLeft(yields int) {
	s.yieldsLeft = yields
	s.spins, s.spinTime = spinsPerClock, tuning.SpinTime.Duration()
	if s.alwaysYields || yields > 0 {
		s.spins, s.spinTime = yieldsPerClock, 0
	}
	if s.neverPolls {
		s.spins = 0
	}
}

// Spins returns how often the task should poll a link that is not ready.
func (s *spinner) Spins() int { return s.spins }

// Relax is what the task calls between two of those polls.
func (s *spinner) Relax() {
	switch {
	case s.alwaysYields:
		yieldCore()
	case s.yieldsLeft > 0:
		s.yieldAndObserve()
	default:
		memops.Relax()
	}
}

func (s *spinner) yieldAndObserve() {
	began := time.Now()
	yieldCore()
	s.observeYield(time.Since(began))
}

// observeYield is told how long a yield has lasted.
func (s *spinner) observeYield(took time.Duration) {
	switch {
	case took > tuning.YieldTime.Duration():
		// The core went to something that computes, and each further yield would cost as much.
		s.setYieldsLeft(0)
	case s.yieldsLeft > 0:
		s.setYieldsLeft(s.yieldsLeft - 1)
	case took >= tuning.SpinTime.Duration():
		s.setYieldsLeft(trialYields)
	}
}
