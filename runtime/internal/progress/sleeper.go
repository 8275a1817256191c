package progress

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/runtime/internal/transport"
)

const (
	// A sender checks for a sleeper without a memory barrier, so it can miss
	// one that is just going to sleep. The first sleep is therefore short.
	shortestSleep = 100 * time.Microsecond
	// sharedCoreGrowth makes sleeps grow faster where each wake-up takes a core from a rank that has work.
	sharedCoreGrowth = 32
)

// sleeper puts the driver to sleep on the links of a blocked task.
type sleeper struct {
	growth time.Duration // The factor from one sleep to the next.
	length time.Duration // Of the next sleep.
	armed  transport.Set
	// woken ends the sleep of a task that has no links.
	woken signal

	// These belong to sleepOnAll, and are kept so that it does not allocate. The slices are indexed like armed.
	helpers  []func()
	errs     []error
	helping  sync.WaitGroup
	anyAwake atomic.Bool
}

func (s *sleeper) init(sharesCores bool) {
	s.growth = 2
	if sharesCores {
		s.growth *= sharedCoreGrowth
	}
}

// reset begins a new wait.
func (s *sleeper) reset() { s.length = shortestSleep }

// arm arms the task's links, and reports whether those must be polled once more before sleep.
func (s *sleeper) arm(set transport.Set) (pollAgain bool) {
	s.armed = s.armed[:0]
	for _, links := range set {
		pollAgain = links.Arm() || pollAgain
		if links.Waiting() {
			s.armed = append(s.armed, links)
		}
	}
	// The task waits for an event on the control connection, which wakes all its links.
	if len(s.armed) == 0 && len(set) > 0 {
		s.armed = append(s.armed, set[0])
	}
	if pollAgain {
		s.reset()
	}
	return pollAgain
}

// sleep follows an arm that has reported false. It sleeps for at most about limit.
func (s *sleeper) sleep(limit time.Duration) error {
	length := min(s.length, max(limit, shortestSleep))
	s.length = length * s.growth
	switch len(s.armed) {
	case 0:
		select {
		case <-s.woken.received():
		case <-time.After(limit):
		}
		return nil
	case 1:
		return s.armed[0].Sleep(length)
	}
	return s.sleepOnAll(length)
}

// sleepOnAll gives all links but the first a goroutine, since no system call waits
// for every kind of link. Whichever of them wakes first wakes the others.
func (s *sleeper) sleepOnAll(length time.Duration) error {
	for len(s.helpers) < len(s.armed) {
		i := len(s.helpers)
		s.errs = append(s.errs, nil)
		s.helpers = append(s.helpers, func() {
			defer s.helping.Done()
			s.sleepOn(i, time.Hour)
		})
	}
	s.anyAwake.Store(false)
	for _, helper := range s.helpers[1:len(s.armed)] {
		s.helping.Add(1)
		go helper()
	}
	runtime.Gosched()
	began := time.Now()
	s.sleepOn(0, length)
	s.helping.Wait()
	if time.Since(began) >= length {
		// Nothing has happened. The links are armed again here, so that the sleeps go on growing.
		for _, links := range s.armed {
			links.Arm()
		}
	}
	return errors.Join(s.errs[:len(s.armed)]...)
}

func (s *sleeper) sleepOn(i int, length time.Duration) {
	s.errs[i] = s.armed[i].Sleep(length)
	if s.anyAwake.Swap(true) {
		return
	}
	for other, links := range s.armed {
		if other != i {
			links.Wake()
		}
	}
}
