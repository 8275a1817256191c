package membership

import (
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// closeNotices holds back the messages that say that this rank has closed a group. Ranks mostly close a
// group together, and one that has closed it too needs no message. Its methods are safe from any goroutine.
type closeNotices struct {
	session *Session

	mu      sync.Mutex
	pending []closeNotice // oldest first
	timer   *time.Timer   // It is nil unless it is running.
}

type closeNotice struct {
	message   *groupMessage
	endpoints transport.Endpoints
	due       time.Duration
}

func (n *closeNotice) isNeeded() bool { return len(n.endpoints.MayBeOpen()) > 0 }

// add takes the notice of a group whose endpoints have agreed to close quietly, and have detached.
func (c *closeNotices) add(m *groupMessage, endpoints transport.Endpoints) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A notice keeps its group in memory, so those that are no longer needed do not wait for the timer.
	for len(c.pending) > 0 && !c.pending[len(c.pending)-1].isNeeded() {
		c.pending = slices.Delete(c.pending, len(c.pending)-1, len(c.pending))
	}
	c.pending = append(c.pending, closeNotice{m, endpoints, c.session.now() + tuning.CloseNoticeDelay.Duration()})
	if c.timer == nil {
		c.timer = time.AfterFunc(tuning.CloseNoticeDelay.Duration(), c.sendDue)
	}
}

// sendDue runs on the timer's goroutine.
func (c *closeNotices) sendDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.session.now()
	c.send(now)
	if len(c.pending) > 0 {
		c.timer.Reset(max(c.pending[0].due-now, time.Millisecond))
	} else {
		c.timer = nil
	}
}

// flush sends all notices now.
func (c *closeNotices) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send(c.session.now() + tuning.CloseNoticeDelay.Duration())
}

// send sends the notices that are due by some time. It needs c.mu.
func (c *closeNotices) send(by time.Duration) {
	sent := 0
	for ; sent < len(c.pending) && c.pending[sent].due <= by; sent++ {
		n := &c.pending[sent]
		if peers := n.endpoints.MayBeOpen(); len(peers) > 0 {
			c.session.tell(message{Group: n.message}, peers...)
		}
	}
	c.pending = slices.Delete(c.pending, 0, sent)
}
