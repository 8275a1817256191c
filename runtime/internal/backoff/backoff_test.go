package backoff

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToTheMaximum(t *testing.T) {
	for _, p := range []Policy{{3, 100}, {4, 64}, {5, 5}, {9, 2}, {time.Second, math.MaxInt64 / 2}} {
		want := min(p.First, p.Max)
		for attempt := range 200 {
			if got := p.Delay(attempt); got != want {
				t.Fatalf("%+v: the delay after attempt %d is %v, want %v", p, attempt, got, want)
			}
			want = min(2*want, p.Max)
		}
	}
}

func TestJitterStaysWithinAQuarter(t *testing.T) {
	p := Policy{First: time.Second, Max: 8 * time.Second}
	distinct := map[time.Duration]bool{}
	for attempt, got := range p.Jittered(1000) {
		delay := p.Delay(attempt)
		if got < delay*3/4 || got > delay*5/4 {
			t.Fatalf("the delay after attempt %d is %v, want about %v", attempt, got, delay)
		}
		distinct[got] = true
	}
	if len(distinct) < 500 {
		t.Errorf("only %d of 1000 delays differ", len(distinct))
	}
}

func TestSleepEndsWithTheDelayOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		if !Sleep(ctx, 2*time.Second) || time.Since(start) != 2*time.Second {
			t.Errorf("the first sleep was interrupted, or ended after %v", time.Since(start))
		}
		if Sleep(ctx, 2*time.Second) || time.Since(start) != 3*time.Second {
			t.Errorf("the second sleep was not interrupted, or ended after %v", time.Since(start))
		}
	})
}
