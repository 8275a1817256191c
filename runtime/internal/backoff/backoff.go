// Package backoff computes the delays between the attempts of an operation that is retried.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is an exponential backoff: the delay starts at First and doubles after each attempt, up to Max.
type Policy struct {
	First, Max time.Duration
}

// Delay returns the delay after the given attempt. The first attempt is number 0.
// Delay reads no clock and draws no random number, so a deterministic state machine may call it.
func (p Policy) Delay(attempt int) time.Duration {
	if p.First > p.Max>>attempt {
		return p.Max
	}
	return p.First << attempt
}

// Jittered returns the delays after the first n attempts. Each is off by up to a quarter,
// at random, so that ranks which failed together do not retry together.
func (p Policy) Jittered(n int) []time.Duration {
	delays := make([]time.Duration, n)
	for attempt := range delays {
		delay := p.Delay(attempt)
		delays[attempt] = delay - delay/4 + rand.N(delay/2+1)
	}
	return delays
}

// Sleep waits for the given delay. It returns false if ctx ends first.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
