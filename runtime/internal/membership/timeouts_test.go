package membership

import (
	"context"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/param"
)

func TestRemainingIsTheNearestOfTheTimeoutsAndTheDeadline(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name     string
		timeouts param.Timeouts
		timer    Timer
		want     time.Duration
	}{
		{"all are off", param.Timeouts{}, Timer{Stalled: 9 * s, Waited: 9 * s}, time.Hour},
		{"op", param.Timeouts{Op: 5 * s, Job: 60 * s}, Timer{Stalled: 2 * s, Waited: 9 * s}, 3 * s},
		{"op after a warning", param.Timeouts{Op: 5 * s}, Timer{Stalled: 6 * s, opFrom: 5 * s}, 4 * s},
		{"op after a warning and progress", param.Timeouts{Op: 5 * s}, Timer{Stalled: 2 * s, opFrom: 5 * s}, 3 * s},
		{"job", param.Timeouts{Op: 5 * s, Job: 8 * s}, Timer{Stalled: 2 * s, Waited: 9 * s}, -s},
		{"job after KeepWaiting", param.Timeouts{Job: 8 * s}, Timer{Waited: 9 * s, jobFrom: 8 * s}, 7 * s},
	} {
		var timeouts Timeouts
		timeouts.init(nil, groupConfig{timing: Timing{Timeouts: c.timeouts}})
		if got := timeouts.Remaining(t.Context(), &c.timer); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), s)
		if got := timeouts.Remaining(ctx, &c.timer); got > s {
			t.Errorf("%s: got %v with a deadline in %v", c.name, got, s)
		}
		cancel()
		if got := timeouts.Remaining(ctx, &c.timer); got > 0 {
			t.Errorf("%s: got %v with a context that has ended", c.name, got)
		}
	}
}
