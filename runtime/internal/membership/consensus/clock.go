package consensus

import (
	"time"

	"github.com/goccl/goccl/runtime/internal/backoff"
)

const (
	defaultResend = 20 * time.Millisecond
	maxDoublings  = 5 // how often the wait between two sendings doubles
	fetchTries    = 8
)

// clock is the caller's time, less every delay in waking the Node. A rank that
// was itself stopped must not take the others for silent, since their answers
// may be waiting in its queue.
type clock struct {
	now    time.Duration
	lost   time.Duration // the sum of the delays
	wake   time.Duration // 0 means never
	random uint64
}

func (c *clock) set(now time.Duration) {
	c.now = max(c.now, now-c.lost)
	if c.wake != 0 && c.now > c.wake {
		c.lost += c.now - c.wake
		c.now = c.wake
	}
	c.wake = 0
}

// wakeAt asks for an Advance at t, or at once if t has passed.
func (c *clock) wakeAt(t time.Duration) {
	if t = max(t, c.now+1); c.wake == 0 || t < c.wake {
		c.wake = t
	}
}

// nextWake returns the earliest wakeAt in the caller's time.
func (c *clock) nextWake() time.Duration {
	if c.wake == 0 {
		return 0
	}
	return c.wake + c.lost
}

// jitter stretches d by up to a half. The generator is SplitMix64.
func (c *clock) jitter(d time.Duration) time.Duration {
	c.random += 0x9e3779b97f4a7c15
	z := c.random
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return d + time.Duration((z^z>>31)%uint64(d/2+1))
}

// backoff returns the wait after a message has been sent again so many times.
// Several sendings fit into Timeout, so that one loss evicts nobody.
func (n *Node) backoff(times int) time.Duration {
	resend := backoff.Policy{First: n.cfg.Resend, Max: n.cfg.Resend << maxDoublings}
	if n.cfg.Timeout > 0 {
		resend.Max = min(resend.Max, max(n.cfg.Resend, n.cfg.Timeout/8))
	}
	return n.clock.jitter(resend.Delay(times))
}
