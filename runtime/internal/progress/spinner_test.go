package progress

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// fakeCore gives another thread a turn of some length at each yield.
type fakeCore struct {
	turn          time.Duration
	hasIdle       bool
	yields, moves int
	turns         int64
}

func (c *fakeCore) yield() {
	c.yields++
	if c.turn > 0 {
		c.turns++
		time.Sleep(c.turn)
	}
}

func (c *fakeCore) moveHome(Home) { c.moves++ }

func (c *fakeCore) switches() int64 { return c.turns }

func (c *fakeCore) moveIfAnyIsIdle() bool {
	if c.hasIdle {
		c.moves++
	}
	return c.hasIdle
}

func TestSpinnerYieldsOnlyToBriefTurnsAndOnlyForATrial(t *testing.T) {
	const brief = time.Microsecond
	long := 2 * tuning.YieldTime.Duration()
	for _, c := range []struct {
		first, later time.Duration
		yields       int
	}{{0, 0, 0}, {long, long, 0}, {brief, brief, trialYields}, {brief, long, 1}} {
		synctest.Test(t, func(t *testing.T) {
			var s spinner
			s.init(&Config{})
			core := &fakeCore{turn: c.first}
			s.cpu = core
			s.yieldAfterSpinning()
			core.turn, core.yields = c.later, 0
			for range 2 * trialYields {
				s.Relax()
			}
			if core.yields != c.yields || s.Spins() != spinsPerClock {
				t.Errorf("%+v: it yielded %d times, and then had %d spins", c, core.yields, s.Spins())
			}
		})
	}
}

func TestSpinnerSometimesMovesAwayFromAPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const meetings = 100
		core := &fakeCore{turn: time.Microsecond, hasIdle: true}
		for range meetings {
			var s spinner
			s.init(&Config{})
			s.cpu = core
			movesBefore := core.moves
			s.yieldAfterSpinning()
			if moved, spins := core.moves > movesBefore, s.spinTime > 0; moved != spins {
				t.Fatalf("moved: %t, but spins: %t", moved, spins)
			}
		}
		if core.moves == 0 || core.moves == meetings {
			t.Errorf("it moved in %d of %d meetings, so two ranks would never part", core.moves, meetings)
		}
	})
}

func TestOnlyARankThatSharesCoresGoesHome(t *testing.T) {
	for sharesCores, want := range map[bool]int{false: 0, true: 3} {
		var s spinner
		s.init(&Config{SharesCores: sharesCores, Home: Home{Ranks: 8}})
		core := new(fakeCore)
		s.cpu = core
		for range 3 * yieldsPerMove {
			s.Relax()
		}
		if core.moves != want {
			t.Errorf("sharing cores: %t; it went home %d times, want %d", sharesCores, core.moves, want)
		}
	}
}
